package rollout

import (
	"slices"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// obey carries out an undo or a retry, once.
func (d *decider) obey(request v1alpha1.RolloutRequest) {
	if request.ID == "" || request.ID == d.State.HandledRequest {
		return
	}
	d.State.HandledRequest, d.Commit = request.ID, true
	switch {
	case request.Revision != d.Revision:
	case request.Action == v1alpha1.ActionUndo:
		d.undo(request.To)
	case request.Action == v1alpha1.ActionRetry:
		d.retry()
	}
}

func (d *decider) undo(to string) {
	s := &d.State
	good := s.LastGoodRevision
	if to != "" || good == d.Revision {
		good = to
	}
	if good == "" && !d.anyAdopted() {
		if s.Phase != v1alpha1.PhaseComplete {
			d.stop(v1alpha1.PhaseHalted, "undone by hand, but there is no earlier revision to return to")
		}
		return
	}
	if good != s.LastGoodRevision {
		// What was undone is no longer good, and what was good before the target is not known.
		s.LastGoodRevision, s.PreviousGoodRevision = good, ""
	}
	d.stop(v1alpha1.PhaseRolledBack, "undone by hand")
}

func (d *decider) anyAdopted() bool {
	return slices.ContainsFunc(d.Clusters, func(c Cluster) bool { return c.Adopted })
}

func (d *decider) stop(phase v1alpha1.RolloutPhase, message string) {
	d.State.Phase, d.State.Message, d.Commit = phase, message, true
}

// retry keeps the waves that passed, unless a rollback has undone them.
func (d *decider) retry() {
	s := &d.State
	switch s.Phase {
	case v1alpha1.PhaseRolledBack:
		*s = s.restarted(d.Revision)
		return
	case v1alpha1.PhaseHalted:
		s.Phase = v1alpha1.PhaseProgressing
	}
	for _, c := range d.Clusters {
		part := s.Clusters[c.Name]
		if part.Step != v1alpha1.StepFailed {
			s.Clusters[c.Name] = Part{Step: part.Step}
			continue
		}
		delete(s.Clusters, c.Name)
		for i := range s.Waves {
			if c.Wave < len(d.Policy.Waves) && s.Waves[i].Name == d.Policy.Waves[c.Wave].Name {
				s.Waves[i].SoakStarted, s.Waves[i].Soaked = nil, false
			}
		}
	}
}
