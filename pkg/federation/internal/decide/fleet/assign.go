package fleet

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// assign returns the assignments that have changed, for the clusters that are connected.
func assign(p *facts, state State, clusters []*cluster) (changed []assignment.Assignment) {
	object, request := p.in.Propagation, p.controls().Request
	inputs := assignment.Inputs{
		Revisions: p.history.Revisions, Secrets: p.in.Source.Secrets, Policy: p.spec.policy,
		Rollout: object.Spec.Rollout, DaemonSets: []dependency.Ref{MainCopy(object)}, Kinds: dependencyKinds(p),
	}
	for _, c := range clusters {
		if c.snapshot.Connection != Connected {
			continue
		}
		next := assignment.Assignment{
			Directive: directiveFor(p, state, request, c), Inputs: inputs, Cluster: c.snapshot.Metadata,
			Since: p.in.Now, Installed: c.state.installed,
		}
		if base := p.in.Base; c.isBase && base != nil {
			next.Base, next.Directive.BaseUID, next.Directive.BaseGeneration = base, base.UID, base.Generation
		}
		if previous := c.snapshot.Assigned; previous != nil {
			if next.Repeats(*previous) {
				continue
			}
			next.Directive.Serial = previous.Directive.Serial + 1
			if next.Directive.Newest == previous.Directive.Newest && next.Directive.Move == previous.Directive.Move {
				next.Since = previous.Since
			}
		}
		if next.Directive.Move == rollout.Advance || next.Directive.Install {
			// From here on the cluster may hold something, even if it is never heard from again.
			c.state.installed = c.state.installed.After(assignment.MayHoldObjects)
		}
		changed, c.reassigned = append(changed, next), true
	}
	return changed
}

// directiveFor says what one cluster should do, once the rollout and the removals are decided.
func directiveFor(p *facts, state State, request v1alpha1.RolloutRequest, c *cluster) assignment.Directive {
	d := assignment.Directive{
		Generation: p.in.Propagation.Generation, Sequence: state.sequence,
		Newest: p.source.newest, Good: state.rollout.LastGoodRevision, Attempt: request.ID,
		PreferAdopted: request.To == "" || request.Revision != p.source.newest,
	}
	switch {
	case c.remove:
		d.Remove = cmp.Or(p.in.Propagation.Spec.DeletionPolicy, v1alpha1.DeletionDelete)
	case c.isBase || c.leaving || !c.placed || p.frozen() || p.suspended():
		d.ReadOnly = true
	default:
		complete := state.rollout.Phase == v1alpha1.PhaseComplete
		d.Move, d.OnTrial, d.CatchUp = c.move, state.rollout.OnTrial(c.name()), complete && p.staged()
		// Only a cluster that has been seen, and passed over, waits on the last good revision.
		passedOver := c.move != rollout.Advance && c.snapshot.Observed != nil && c.waiting.None()
		d.Install = passedOver && !complete && (p.staged() || state.rollout.Stopped())
	}
	return d
}

// dependencyKinds lists the kinds of dependency that some revision may have left in a member.
func dependencyKinds(p *facts) []dependency.Ref {
	kinds := sets.New[dependency.Ref]()
	for _, renderer := range p.history.Revisions {
		for _, ref := range slices.Concat(renderer.Refs(), renderer.Revision.Content.Secrets) {
			kinds.Insert(dependency.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind})
		}
	}
	dependencies := p.in.Propagation.Spec.Dependencies
	if dependencies != nil && p.deleting() && len(p.history.Revisions) == 0 {
		// The revisions went first, as they do with their namespace.
		for _, include := range dependencies.Include {
			kinds.Insert(dependency.Ref{APIVersion: include.APIVersion, Kind: include.Kind})
		}
	}
	return slices.SortedFunc(maps.Keys(kinds), dependency.Compare)
}

// unassign names the clusters that have an assignment and are not among kept, which is in the same order.
func unassign(registered []Cluster, kept []*cluster) (names []string) {
	for _, c := range registered {
		if len(kept) > 0 && kept[0].name() == c.Metadata.Name {
			kept = kept[1:]
		} else if c.Assigned != nil {
			names = append(names, c.Metadata.Name)
		}
	}
	return names
}
