package health

import (
	"context"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/podorder"
)

const (
	// patience is how long totals may be incomplete before pods are watched. It
	// spares the changes that finish at once.
	patience   = 2 * time.Second
	retryDelay = 2 * time.Second
)

// Connection is the part of a connection to a member that a Monitor uses.
type Connection interface {
	Client() *kube.Client
	// Go runs a goroutine whose context ends with the connection.
	Go(func(context.Context))
}

// Monitor judges the DaemonSets of one member. It reads nothing until a verdict
// needs it. Calls about different DaemonSets may be concurrent.
type Monitor struct {
	conn    Connection
	changed func(daemonSet types.NamespacedName)

	mu       sync.Mutex
	subjects map[types.NamespacedName]*subject
	// nodes runs exactly while watchers has an entry.
	nodes    *running[*nodestate.Node]
	watchers map[types.NamespacedName]struct{}
}

// subject is what is remembered of one DaemonSet. Only calls about that DaemonSet touch it.
type subject struct {
	key types.NamespacedName
	uid types.UID
	// watchAfter is when incomplete totals stop being enough, or zero if they are not incomplete.
	watchAfter time.Time
	pods       *running[*nodestate.Pod]
	nodes      *running[*nodestate.Node]
	// deleted holds the pods that were deleted and that pods may not show as such yet.
	deleted map[types.UID]struct{}
	// template is that of generation. restartsBefore is nil outside a trial of it.
	template       nodestate.Template
	generation     int64
	restartsBefore map[types.UID]int32
}

// NewMonitor returns a Monitor that calls changed when the verdict on a
// DaemonSet may have changed for a reason other than the DaemonSet itself.
// changed must not block.
func NewMonitor(conn Connection, changed func(daemonSet types.NamespacedName)) *Monitor {
	return &Monitor{
		conn:     conn,
		changed:  changed,
		subjects: map[types.NamespacedName]*subject{},
		watchers: map[types.NamespacedName]struct{}{},
	}
}

// DeadNodes reads the NotReady nodes from the server, and sorts them.
func (m *Monitor) DeadNodes(ctx context.Context) ([]string, error) {
	nodes, err := nodestate.ReadNodes(ctx, m.conn.Client())
	if err != nil {
		return nil, err
	}
	var dead []string
	for _, node := range nodes {
		if !node.Ready {
			dead = append(dead, node.Name)
		}
	}
	slices.Sort(dead)
	return dead, nil
}

// Check judges a copy as the member has it and, if the policy allows, replaces
// its next pods. A failure to read is a Progressing verdict.
func (m *Monitor) Check(ctx context.Context, object *kube.Object, policy Policy) Verdict {
	ds, err := decodeEnough(object, policy)
	if err != nil {
		return retrying(Verdict{}, err)
	}
	now := time.Now()
	sub, known := m.subject(object)
	if !policy.OnTrial {
		sub.restartsBefore = nil
	}
	totals := judgeTotals(ds, policy)
	switch {
	case !observed(ds):
		sub.watchAfter = time.Time{}
		return totals
	case policy.OnTrial:
	case totals.Outcome != Progressing:
		m.unwatch(sub)
		sub.watchAfter = time.Time{}
		return totals
	case sub.pods != nil, policy.PodOrder != nil && !totals.NoOldPods:
	case !known && now.Sub(ds.CreationTimestamp.Time) > patience:
		// After a restart, a copy that had passed with a dead node must not read as Progressing meanwhile.
	default:
		if sub.watchAfter.IsZero() {
			sub.watchAfter = now.Add(patience)
		}
		if totals.recheckIn(sub.watchAfter.Sub(now)); totals.Recheck > 0 {
			return totals
		}
	}

	s, err := m.snapshot(ctx, sub, ds, policy)
	if err != nil {
		return retrying(totals, err)
	}
	if policy.PodOrder != nil {
		if s.order, err = podorder.Parse(policy.PodOrder); err != nil {
			return totals.with(Failed, v1alpha1.ReasonInvalidSpec, err.Error())
		}
	}
	verdict := judge(s)
	if s.order == nil || !policy.MayReplace || !onDelete(ds) {
		return verdict
	}
	step := s.order.Next(s.slots, s.now)
	verdict.recheckIn(step.Recheck)
	if err := m.replace(ctx, sub, ds, step.Replace); err != nil && verdict.Outcome != Failed {
		return retrying(verdict, err)
	} else if err != nil {
		verdict.recheckIn(retryDelay)
	}
	return verdict
}

// CheckWarm judges a prewarm DaemonSet. It passes where there is no node to warm.
func (m *Monitor) CheckWarm(ctx context.Context, object *kube.Object, policy Policy) Verdict {
	ds, err := kube.As[appsv1.DaemonSet](object)
	if err != nil {
		return retrying(Verdict{}, err)
	}
	if !observed(ds) {
		return judgeTotals(ds, policy)
	}
	sub, _ := m.subject(object)
	s, err := m.snapshot(ctx, sub, ds, policy)
	if err != nil {
		return retrying(Verdict{}, err)
	}
	return judgeWarm(s)
}

// Forget ends the watches that only this DaemonSet needed.
func (m *Monitor) Forget(daemonSet types.NamespacedName) {
	m.mu.Lock()
	sub := m.subjects[daemonSet]
	delete(m.subjects, daemonSet)
	m.mu.Unlock()
	if sub != nil {
		m.unwatch(sub)
	}
}

// subject also reports whether the DaemonSet was seen before.
func (m *Monitor) subject(ds *kube.Object) (*subject, bool) {
	m.mu.Lock()
	previous := m.subjects[ds.Key()]
	if previous != nil && previous.uid == ds.UID {
		m.mu.Unlock()
		return previous, true
	}
	sub := &subject{key: ds.Key(), uid: ds.UID}
	m.subjects[sub.key] = sub
	m.mu.Unlock()
	if previous != nil {
		m.unwatch(previous)
	}
	return sub, false
}

func retrying(v Verdict, err error) Verdict {
	v.recheckIn(retryDelay)
	return v.with(Progressing, v1alpha1.ReasonRetrying, err.Error())
}
