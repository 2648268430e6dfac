package rollout

import (
	"slices"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

// State is how far a rollout has got. Its exported parts are stored in status.
type State struct {
	Revision string
	v1alpha1.RolloutStatus
	Clusters map[string]Part
}

// Part is one cluster's part in a rollout.
type Part struct {
	Step v1alpha1.ClusterStep
	// Failure stays after the cluster recovers or rolls back.
	Failure cause.Cause

	// since is when the deadline began to run, and progress the most that the cluster has shown.
	since    time.Time
	progress int
}

func (p Part) begun() bool { return p.Step != "" && p.Step != v1alpha1.StepSkipped }

// Restore reads a State back from status.
func Restore(status v1alpha1.PropagationStatus) State {
	s := State{Revision: status.Revision, Clusters: map[string]Part{}}
	if status.Rollout != nil {
		s.RolloutStatus = *status.Rollout.DeepCopy()
	}
	for _, c := range status.Clusters {
		if c.Step == v1alpha1.StepFailed {
			s.Clusters[c.Name] = Part{Step: c.Step, Failure: cause.Cause{Reason: c.Reason, Message: c.Message}}
		} else if c.Step != "" {
			s.Clusters[c.Name] = Part{Step: c.Step}
		}
	}
	return s
}

// Stopped reports whether only a new revision or a retry moves the rollout on.
func (s State) Stopped() bool {
	return s.Phase == v1alpha1.PhaseHalted || s.Phase == v1alpha1.PhaseRolledBack
}

// OnTrial reports whether a cluster's health can still fail the rollout.
func (s State) OnTrial(cluster string) bool {
	part := s.Clusters[cluster]
	return part.begun() && part.Step != v1alpha1.StepFailed && !s.Stopped()
}

// next copies s for the clusters that are still placed, or starts afresh for a new revision.
func (s State) next(in Input) State {
	if s.Revision != in.Revision {
		return s.restarted(in.Revision)
	}
	previous := s.Clusters
	s.Clusters, s.Waves = make(map[string]Part, len(previous)), slices.Clone(s.Waves)
	for _, c := range in.Clusters {
		if part, ok := previous[c.Name]; ok {
			s.Clusters[c.Name] = part
		}
	}
	return s
}

func (s State) restarted(revision string) State {
	return State{Revision: revision, Clusters: map[string]Part{}, RolloutStatus: v1alpha1.RolloutStatus{
		Phase: v1alpha1.PhaseProgressing, HandledRequest: s.HandledRequest,
		LastGoodRevision: s.LastGoodRevision, PreviousGoodRevision: s.PreviousGoodRevision,
	}}
}

// markGood remembers the good revision before, since the one before in the history may have failed.
func (s *State) markGood(revision string) {
	if s.LastGoodRevision != revision {
		s.PreviousGoodRevision, s.LastGoodRevision = s.LastGoodRevision, revision
	}
}
