package member

import (
	"strings"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// goal returns the bundle that the directive moves the cluster to, or nil if it stays.
func goal(s *Snapshot) (*render.Bundle, plan.Mode, error) {
	directive, revisions := s.Assignment.Directive, s.Assignment.Inputs.Revisions
	switch directive.Move {
	case rollout.Advance:
		bundle, err := revisions.Bundle(directive.Newest, s.Assignment.Cluster)
		return bundle, plan.Advance, err
	case rollout.Finish:
		if s.onNewest() {
			return s.bundle(directive.Newest), plan.Advance, nil
		}
	case rollout.Revert:
		to, adopted := directive.Good, s.main().Marks.Record.Adopted
		if directive.PreferAdopted && revisions[adopted] != nil && !s.onGood() {
			to = adopted
		}
		if s.main().Ours() || s.State.Installed.Revision() != "" {
			bundle, err := revisions.Bundle(to, s.Assignment.Cluster)
			return bundle, plan.Revert, err
		}
	case rollout.Stay:
	}
	return nil, plan.Repair, nil
}

// Fallback returns the bundle to keep intact in a cluster that has no goal or did not reach
// it, or nil. err is how the way to the goal ended. A passing error is simply tried again.
func Fallback(s *Snapshot, goal *render.Bundle, err error) *render.Bundle {
	_, why := s.State.forbidden.classify(err, s.Now)
	// A DaemonSet that is not ours is no fallback: it waits for its wave, or is a conflict.
	foreign := s.main().Object != nil && !s.main().Ours()
	if s.holds(goal) || (err != nil && !why.Final()) || foreign {
		return nil
	}
	return ownBundle(s)
}

// ownBundle returns the bundle that the cluster has and should keep, or nil if that is unknown.
//
// The copy's revision mark is old where later revisions changed nothing, and State.Installed is
// old after a crash, so the one that renders to the copy's digest is right. If neither
// does, the cluster's labels have changed.
func ownBundle(s *Snapshot) *render.Bundle {
	installed, main := s.State.Installed.Revision(), s.main()
	remembered, marked := s.bundle(installed), s.bundle(main.Marks.Revision)
	switch {
	case !main.Ours() && installed == "" && s.Assignment.Directive.Install:
		return s.bundle(s.Assignment.Directive.Good)
	case s.holds(remembered) || main.Marks.Revision == "":
		return remembered
	case marked == nil || s.holds(marked) || s.Assignment.Inputs.Revisions[installed] == nil:
		return marked
	}
	return remembered
}

// Converged records the copies as the writes of a sync have left them.
func Converged(s *Snapshot) State {
	state, main := s.State, s.main()
	state.planned = s.Copies
	state.observed.Digest, state.observed.Adopted = main.Marks.Record.Bundle, main.Marks.Record.Adopted
	installed := state.Installed.Revision()
	// A revision that is not known cannot be compared with the installed one, so the mark is believed.
	unknown := s.Assignment.Inputs.Revisions[main.Marks.Revision] == nil && !s.holds(s.bundle(installed))
	switch {
	case main.Ours() && (installed == "" || unknown):
		state.Installed = state.Installed.After(assignment.CopyFound(main.Marks.Revision))
	case !main.Ours() && main.Object != nil && installed != "":
		state.Installed = state.Installed.After(assignment.CopyReleased)
	}
	for _, c := range s.Copies {
		if dropped := c.Marks.Record.Dropped; len(dropped) > 0 {
			note := cause.New(v1alpha1.ReasonFieldsDropped, "this cluster dropped %s", strings.Join(dropped, ", "))
			state.observed.Note = state.observed.Note.And(note)
		}
	}
	return state
}
