package health

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/podorder"
)

const (
	// watchDelay is how long a DaemonSet's status may be incomplete before its pods are
	// watched. Changes that finish sooner need no watch.
	watchDelay = 2 * time.Second
	retryDelay = 2 * time.Second
)

// State is what one check of a DaemonSet hands to the next. Its maps are replaced, never changed.
type State struct {
	uid types.UID
	// Watching is true while the DaemonSet's pods and the nodes should be watched.
	Watching bool
	// watchAfter is when an incomplete status stops being enough, or zero if it is not incomplete.
	watchAfter time.Time
	// deleted holds the pods that were deleted, and that the cache may not show as terminating yet.
	deleted sets.Set[types.UID]
	// restartsBefore holds the restarts that pods had when the trial of generation began. It is nil outside a trial.
	restartsBefore map[types.UID]int32
	generation     int64
}

// Check is a DaemonSet's verdict as far as it is known.
type Check struct {
	State   State
	Verdict Verdict
	// NeedsPods is true if Verdict is provisional, and WithPods gives the real one.
	NeedsPods bool
	// Replace lists the pods that the rollout's podOrder wants deleted now.
	Replace   []*nodestate.Pod
	DaemonSet *appsv1.DaemonSet
	policy    Policy
}

// FromStatus judges a DaemonSet by its own status, and says whether that is enough.
func FromStatus(previous State, object *kube.Object, policy Policy, now time.Time) Check {
	known := previous.uid == object.UID
	if !known {
		previous = State{uid: object.UID}
	}
	if !policy.OnTrial {
		previous.restartsBefore = nil
	}
	ds, err := decodeEnough(object, policy)
	if err != nil {
		return Check{State: previous}.Retrying(err)
	}
	c := Check{State: previous, Verdict: judgeTotals(ds, policy), DaemonSet: ds, policy: policy}
	switch {
	case !observed(ds):
		c.State.watchAfter = time.Time{}
	case policy.Prewarm:
		// Progress counts pulled images here, of which the status says nothing.
		c.NeedsPods, c.Verdict.Progress = true, 0
	case policy.OnTrial:
		c.NeedsPods = true
	case c.Verdict.Outcome != Progressing:
		c.State.Watching, c.State.watchAfter = false, time.Time{}
	case c.State.Watching, policy.PodOrder != nil && !c.Verdict.NoOldPods:
		c.NeedsPods = true
	case !known && now.Sub(ds.CreationTimestamp.Time) > watchDelay:
		// After a restart, a copy that had passed with a dead node must not read as Progressing meanwhile.
		c.NeedsPods = true
	default:
		if c.State.watchAfter.IsZero() {
			c.State.watchAfter = now.Add(watchDelay)
		}
		c.Verdict.recheckIn(c.State.watchAfter.Sub(now))
		c.NeedsPods = c.Verdict.Recheck == 0
	}
	c.State.Watching = c.State.Watching || c.NeedsPods
	return c
}

// WithPods judges the DaemonSet node by node, and chooses the pods to replace if the policy allows that.
func (c Check) WithPods(seen nodestate.Snapshot, now time.Time) Check {
	seen.Pods, c.State.deleted = markDeleted(seen.Pods, c.State.deleted)
	if c.State.generation != c.DaemonSet.Generation {
		c.State.generation, c.State.restartsBefore = c.DaemonSet.Generation, nil
	}
	if c.policy.OnTrial && c.State.restartsBefore == nil {
		c.State.restartsBefore = restartCounts(seen.Pods)
	}
	s := snapshot{
		ds: c.DaemonSet, template: seen.Template, pairs: nodestate.Pair(c.DaemonSet, seen, now),
		policy: c.policy, restartsBefore: c.State.restartsBefore, now: now,
	}
	if c.policy.Prewarm {
		c.Verdict = judgeWarm(s)
		return c
	}
	if c.policy.PodOrder != nil {
		order, err := podorder.Parse(c.policy.PodOrder)
		if err != nil {
			c.Verdict = c.Verdict.with(Failed, v1alpha1.ReasonInvalidSpec, err.Error())
			return c
		}
		s.order = order
	}
	c.Verdict = judge(s)
	if s.order != nil && c.policy.MayReplace && onDelete(s.ds) {
		step := s.order.Next(s.pairs, now)
		c.Replace = step.Replace
		c.Verdict.recheckIn(step.Recheck)
	}
	return c
}

// Replaced records the pods that were deleted, so that no budget is spent twice while the cache lags.
func (c Check) Replaced(pods []types.UID) Check {
	c.State.deleted = c.State.deleted.Union(sets.New(pods...))
	return c
}

// Retrying records a read or a deletion that failed. That passes no template, and excuses none that has failed.
func (c Check) Retrying(err error) Check {
	c.Verdict.recheckIn(retryDelay)
	if c.Verdict.Outcome != Failed {
		c.Verdict = c.Verdict.with(Progressing, v1alpha1.ReasonRetrying, err.Error())
	}
	return c
}

// markDeleted shows the deleted pods as terminating, and returns those that the cache did not show so.
func markDeleted(cached []*nodestate.Pod, deleted sets.Set[types.UID]) ([]*nodestate.Pod, sets.Set[types.UID]) {
	pods, unseen := slices.Clone(cached), sets.New[types.UID]()
	for i, pod := range pods {
		if deleted.Has(pod.UID) && !pod.Terminating {
			pods[i] = new(*pod)
			pods[i].Terminating = true
			unseen.Insert(pod.UID)
		}
	}
	return pods, unseen
}

func restartCounts(pods []*nodestate.Pod) map[types.UID]int32 {
	counts := map[types.UID]int32{}
	for _, pod := range pods {
		if pod.Restarts > 0 {
			counts[pod.UID] = pod.Restarts
		}
	}
	return counts
}
