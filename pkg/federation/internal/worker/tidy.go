package worker

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// tidy removes what a finished change has left behind.
func (a *attempt) tidy(ctx context.Context) error {
	if !a.mayWrite() {
		return nil
	}
	verdict := a.report.Health
	if err := a.tidyPrewarm(ctx); err != nil {
		return err
	}
	if !a.report.Intact || a.report.Warming || !a.report.Problem.None() {
		return nil
	}
	if verdict.Outcome == health.Passed && !a.OnTrial && a.Move != rollout.Finish {
		if cleared, err := a.clearExcused(ctx); cleared || err != nil {
			return err
		}
	}
	if a.swept || !verdict.NoOldPods || (a.Move != rollout.Advance && a.Move != rollout.Revert) {
		return nil
	}
	return a.sweep(ctx)
}

// clearExcused gives the next change a clean slate, once the copy is back on the
// good revision with every blamed node alive. A verdict cannot tell that, since a
// lost node is tainted out of the DaemonSet's totals.
func (a *attempt) clearExcused(ctx context.Context) (bool, error) {
	marks := a.marks()
	excused := a.excused(marks)
	if excused == nil || !a.onGood(marks) {
		return false, nil
	}
	dead, err := a.monitor.DeadNodes(ctx)
	if err != nil || !sets.New(excused.Nodes...).HasAll(dead...) {
		return false, err
	}
	step, err := plan.ClearExcused(a.copy)
	if err != nil {
		return false, err
	}
	return true, a.do(ctx, step)
}

// tidyPrewarm keeps the pulled images held until the agent's own pods hold them.
func (a *attempt) tidyPrewarm(ctx context.Context) error {
	if _, ok := a.Connection.DaemonSets().Get(a.prewarmRef().Key()); !ok {
		return nil
	}
	arrived := a.report.Digest == a.Digest(a.Newest, a.Cluster)
	if a.Move == rollout.Advance && a.Rollout != nil && a.Rollout.Prewarm && (!arrived || a.report.Health.Outcome == health.Progressing) {
		return nil
	}
	live, err := a.read(ctx, a.prewarmRef(), a.live)
	if err != nil {
		return err
	}
	return a.dropPrewarm(ctx, live)
}

// sweep releases the dependencies that neither the cluster's revision nor the last good one needs.
func (a *attempt) sweep(ctx context.Context) error {
	unneeded, err := a.unneeded(ctx)
	if err != nil {
		return err
	}
	// A manifest is deleted or replaced one object at a time. Without the grace, the agent
	// would lose its bindings everywhere in the moment before the brake holds its DaemonSet.
	if left := a.RemovalGrace - time.Since(a.since); len(unneeded) > 0 && left > 0 {
		a.queue.DeliverAfter(a.key, left)
		return nil
	}
	slices.SortFunc(unneeded, func(x, y dependency.Ref) int { return dependency.Compare(y, x) })
	for _, ref := range unneeded {
		object, err := a.read(ctx, ref, true)
		if err == nil {
			err = a.release(ctx, object, false)
		}
		if err != nil {
			return err
		}
	}
	a.swept = true
	return nil
}

func (a *attempt) unneeded(ctx context.Context) ([]dependency.Ref, error) {
	var unneeded []dependency.Ref
	var needed []render.Dependency
	for _, revision := range []string{a.memory.Revision, a.Good, a.report.Adopted} {
		if revision == a.report.Adopted && a.onGood(a.marks()) && revision != a.memory.Revision {
			continue
		}
		if bundle, _ := a.Render(revision, a.Cluster); bundle != nil {
			needed = append(needed, bundle.Dependencies...)
		}
	}
	for _, kind := range a.Kinds {
		res, err := a.Connection.Client().Resolve(ctx, kind.APIVersion, kind.Kind)
		if meta.IsNoMatchError(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		watch, err := a.Connection.Managed(ctx, res)
		if err != nil {
			// An included kind that this cluster never got may be beyond its role. One that it needs has been read already.
			continue
		}
		for _, object := range watch.List() {
			ref := dependency.RefOf(object)
			if a.owner.Owns(object) && !slices.ContainsFunc(needed, func(d render.Dependency) bool { return sameObject(d.Ref, ref) }) {
				unneeded = append(unneeded, ref)
			}
		}
	}
	return unneeded, nil
}

// sameObject allows for one object being served under several API versions.
func sameObject(a, b dependency.Ref) bool {
	a.APIVersion = b.APIVersion
	return a == b
}

// release ends our use of an object, unless it is not ours or someone has paused it.
func (a *attempt) release(ctx context.Context, object *kube.Object, orphan bool) error {
	if !a.owner.Owns(object) || object.DeletionTimestamp != nil {
		return nil
	}
	marks := drift.Read(object)
	orphan = orphan || (drift.Paused(object) && len(marks.Owners) == 1)
	if !orphan && marks.Record.Inherited {
		var err error
		if orphan, err = a.usedByOthers(ctx, dependency.RefOf(object), marks); err != nil {
			return err
		}
	}
	step, err := plan.Release(a.owner, object, orphan)
	if err != nil {
		return err
	}
	return a.do(ctx, step)
}
