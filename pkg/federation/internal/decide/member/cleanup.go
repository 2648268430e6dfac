package member

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// CleanUp says which leftovers of a change are worth looking for now.
type CleanUp struct {
	// Pullers is true once the agent's own pods hold the pulled images, or never will.
	Pullers bool
	// Excused is true if the copy is healthy on the good revision, and still lists excused nodes.
	Excused bool
	// Dependencies is true if no old pod can need those of an earlier revision.
	Dependencies bool
}

// DecideCleanUp follows the verdict on the copies.
func DecideCleanUp(s Snapshot) CleanUp {
	if !s.mayWrite() {
		return CleanUp{}
	}
	directive, seen := s.Assignment.Directive, s.State.observed
	pulling := directive.Move == rollout.Advance && s.prewarms() &&
		(!s.onNewest() || seen.Health.Outcome == health.Progressing)
	if !seen.Intact || seen.Warming || !seen.Cause.None() {
		return CleanUp{Pullers: !pulling}
	}
	healthy := seen.Health.Outcome == health.Passed && !directive.OnTrial && directive.Move != rollout.Finish
	moved := directive.Move == rollout.Advance || directive.Move == rollout.Revert
	return CleanUp{
		Pullers:      !pulling,
		Excused:      healthy && s.excused() != nil && s.onGood(),
		Dependencies: moved && seen.Health.NoOldPods && !s.State.swept,
	}
}

// ClearExcused gives the next change a clean slate, once every node that the last one was blamed for
// is Ready again. A verdict cannot tell that, since a lost node is tainted out of the DaemonSet's status.
func ClearExcused(s Snapshot, nodes []*nodestate.Node) (steps []plan.Step, err error) {
	if !sets.New(s.excused().Nodes...).HasAll(notReady(nodes)...) {
		return nil, nil
	}
	for _, c := range s.Copies {
		if c.Marks.Record.Excused == nil {
			continue
		}
		step, err := plan.ClearExcused(c.Object)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// Unneeded returns those of the owned dependencies that no revision which the
// cluster has, or may return to, needs. They are in the order to release them.
func Unneeded(s Snapshot, owned []*kube.Object, grace time.Duration) (State, []*kube.Object) {
	state := s.State
	revisions := []string{state.Installed.Revision(), s.Assignment.Directive.Good}
	if !s.onGood() {
		revisions = append(revisions, state.observed.Adopted)
	}
	unneeded := ReleaseOrder(owned)
	for _, name := range revisions {
		if bundle := s.bundle(name); bundle != nil {
			unneeded = slices.DeleteFunc(unneeded, func(o *kube.Object) bool { return needs(bundle, o) })
		}
	}
	// A manifest is deleted or replaced one object at a time. Without the grace, the agent
	// would lose its bindings everywhere in the moment before the brake holds its DaemonSet.
	if due := s.Assignment.Since.Add(grace); len(unneeded) > 0 && s.Now.Before(due) {
		state.wakeAt = sooner(state.wakeAt, due)
		return state, nil
	}
	state.swept = true
	return state, unneeded
}

// needs ignores the API version, since one object may be served under several.
func needs(bundle *render.Bundle, o *kube.Object) bool {
	return slices.ContainsFunc(bundle.Dependencies, func(d render.Dependency) bool {
		return d.Ref.Kind == o.Kind && d.Ref.Key() == o.Key()
	})
}
