// Package worker carries out the planner's orders in one member.
//
// A Member lives as long as its connection and shares no queue, worker or lock
// with another, so one that hangs delays only itself. It keeps each order in
// force until the next: drift is repaired without the planner.
package worker

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/deliverer"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/metrics"
)

// workers returns how many DaemonSets one member works on at once. A large fleet
// keeps the process busy by its breadth, and each request in flight costs memory.
// Two still let a DaemonSet pass one that is stuck.
func workers(fleetSize int) int { return min(max(1000/max(fleetSize, 1), 2), 8) }

// Planner is what a Member needs of the rest of the controller. Keys name Propagations.
type Planner interface {
	Report(key types.NamespacedName, cluster string, report *Report)
	// Wrote tells of a successful write that users should hear of.
	Wrote(key types.NamespacedName, cluster string, op plan.Op)
	Exists(key types.NamespacedName) bool
	StoreAdopted(ctx context.Context, key types.NamespacedName, content revision.Content) error
	PodSecurityLabels(ctx context.Context, hostNamespace string) (map[string]string, error)
}

// Config holds a Member's settings.
type Config struct {
	Fleet     string
	HoldImage string
	Planner   Planner
	Metrics   *metrics.Metrics
	// RemovalGrace is how long a revision must stand before a dependency that it lacks is removed.
	RemovalGrace time.Duration
	// FleetSize is how many clusters are registered when the Member starts.
	FleetSize int
}

// Member works in one cluster.
type Member struct {
	Config
	Connection *clusters.Connection
	name       string
	queue      *deliverer.Deliverer[types.NamespacedName]
	monitor    *health.Monitor
	vacancies  vacancies

	mu   sync.Mutex
	jobs map[types.NamespacedName]*job
	// written holds our writes that the watch may not have shown yet.
	written map[dependency.Ref]version
}

// Start begins work in a connected cluster. It ends with the connection.
func Start(cluster *clusters.Cluster, config Config) *Member {
	m := &Member{
		Config: config, Connection: cluster.Connection, name: cluster.Name,
		queue: deliverer.New[types.NamespacedName](deliverer.Options{Workers: workers(config.FleetSize), MaxDelay: 20 * time.Second}),
		jobs:  map[types.NamespacedName]*job{}, written: map[dependency.Ref]version{},
	}
	m.monitor = health.NewMonitor(m.Connection, m.healthChanged)
	m.Connection.Go(func(ctx context.Context) { m.queue.Run(ctx, m.deliver) })
	return m
}

// Order replaces the order for a Propagation. memory counts only with the first.
func (m *Member) Order(key types.NamespacedName, order Order, memory Memory) {
	m.mu.Lock()
	j := m.jobs[key]
	if j == nil {
		j = &job{Member: m, key: key, owner: plan.Owner{Fleet: m.Fleet, Name: key.String()}, memory: memory, last: &Report{}}
		m.jobs[key] = j
	}
	if j.next.order.Shared == nil || j.next.order.Newest != order.Newest || j.next.order.Move != order.Move {
		j.next.since = time.Now()
	}
	j.next.order, j.next.dirty, j.next.forget = order, true, false
	m.mu.Unlock()
	m.queue.DeliverFresh(key)
}

// Forget ends the order for a Propagation, and leaves its objects as they are.
func (m *Member) Forget(key types.NamespacedName) {
	m.mu.Lock()
	if j := m.jobs[key]; j != nil {
		j.next.forget = true
	}
	m.mu.Unlock()
	m.queue.DeliverFresh(key)
}

// HasCopy reports whether the watch shows a copy of a Propagation's base.
func (m *Member) HasCopy(key types.NamespacedName, namespace string) bool {
	object, _ := m.Connection.DaemonSets().Get(types.NamespacedName{Namespace: namespace, Name: key.Name})
	return object != nil && plan.Owner{Fleet: m.Fleet, Name: key.String()}.Owns(object)
}

// QueueDepth counts the Propagations that wait or run.
func (m *Member) QueueDepth() int { return m.queue.Len() }

// Changed takes a watch event. It returns the owners that have no order here, for the planner to look at.
func (m *Member) Changed(res kube.Resource, before, after *kube.Object) (unordered []types.NamespacedName) {
	statusOnly := res == kube.DaemonSets && before != nil && after != nil && before.UID == after.UID &&
		before.Generation == after.Generation && maps.Equal(before.Annotations, after.Annotations) && maps.Equal(before.Labels, after.Labels)
	var note func(*inbox)
	if !statusOnly {
		note = func(i *inbox) { i.changed(res, after) }
	}
	owners := slices.Compact(append(drift.Owners(before, m.Fleet), drift.Owners(after, m.Fleet)...))
	for _, owner := range owners {
		if key := parseKey(owner); !m.wake(key, note) && after != nil && !statusOnly {
			unordered = append(unordered, key)
		}
	}
	return unordered
}

func (m *Member) healthChanged(daemonSet types.NamespacedName) {
	object, _ := m.Connection.DaemonSets().Get(daemonSet)
	if owners := drift.Owners(object, m.Fleet); len(owners) > 0 {
		m.wake(parseKey(owners[0]), nil)
		return
	}
	// A base on the host has no marks, and has its Propagation's name.
	m.wake(daemonSet, nil)
}

// wake reports whether there is such a job. note may be nil.
func (m *Member) wake(key types.NamespacedName, note func(*inbox)) bool {
	m.mu.Lock()
	j := m.jobs[key]
	if j != nil && note != nil {
		note(&j.next)
	}
	m.mu.Unlock()
	if j != nil {
		m.queue.Deliver(key)
	}
	return j != nil
}

func parseKey(owner string) types.NamespacedName {
	namespace, name, _ := strings.Cut(owner, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func (m *Member) deliver(ctx context.Context, key types.NamespacedName) error {
	m.mu.Lock()
	j := m.jobs[key]
	if j == nil {
		m.mu.Unlock()
		return nil
	}
	next := j.next
	if j.next.dirty, j.next.changedTo = false, ""; next.forget {
		delete(m.jobs, key)
	}
	m.mu.Unlock()
	if next.forget {
		j.forgetHealth()
		return nil
	}
	return j.run(ctx, next)
}
