package worker

import (
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// goal returns the bundle that the order moves the cluster to, or nil if it
// stays. marks are the copy's, and empty if it has none of ours.
func (o Order) goal(marks drift.Marks, memory Memory) (*render.Bundle, plan.Mode, error) {
	switch o.Move {
	case rollout.Advance:
		bundle, err := o.Render(o.Newest, o.Cluster)
		return bundle, plan.Advance, err
	case rollout.Finish:
		if bundle, _ := o.Render(o.Newest, o.Cluster); bundle != nil && bundle.Digest == marks.Record.Bundle {
			return bundle, plan.Advance, nil
		}
	case rollout.Revert:
		to := o.Good
		if adopted := marks.Record.Adopted; o.PreferAdopted && o.Library[adopted] != nil && !o.onGood(marks) {
			to = adopted
		}
		if marks.Fleet != "" || memory.Revision != "" {
			bundle, err := o.Render(to, o.Cluster)
			return bundle, plan.Revert, err
		}
	case rollout.Stay:
	}
	return nil, plan.Repair, nil
}

func (o Order) onGood(marks drift.Marks) bool {
	return marks.Record.Bundle != "" && marks.Record.Bundle == o.Digest(o.Good, o.Cluster)
}

// own returns the bundle that the cluster has and should keep, or nil if that is unknown.
//
// The copy's revision mark is old where later revisions changed nothing, and
// memory is old after a crash, so the one that renders to the copy's digest is
// right. If neither does, the cluster's labels have changed.
func (o Order) own(marks drift.Marks, memory Memory) *render.Bundle {
	remembered, _ := o.Render(memory.Revision, o.Cluster)
	if marks.Fleet == "" {
		if memory.Revision == "" && o.Install {
			remembered, _ = o.Render(o.Good, o.Cluster)
		}
		return remembered
	}
	if remembered != nil && remembered.Digest == marks.Record.Bundle {
		return remembered
	}
	marked, _ := o.Render(marks.Revision, o.Cluster)
	switch {
	case marks.Revision == "":
		return remembered
	case marked == nil || marked.Digest == marks.Record.Bundle || o.Library[memory.Revision] == nil:
		return marked
	}
	return remembered
}
