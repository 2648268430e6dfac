// Package status turns what the controller knows into a Propagation's status. It is pure.
package status

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"daemonfleet.io/daemonfleet/internal/phrase"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// Entry is one cluster's status, and how it counts.
type Entry struct {
	v1alpha1.ClusterStatus
	Placed bool
	// Synced is true if the cluster holds the newest revision.
	Synced bool
}

// Facts is everything that a status says.
type Facts struct {
	Now         time.Time
	Propagation *v1alpha1.Propagation
	// Cause keeps the Propagation as a whole from being sent, if there is one.
	Cause            cause.Cause
	SourceGeneration int64
	Sequence         int64
	Rollout          rollout.State
	Removals         v1alpha1.RemovalStatus
	// HoldCause says why the held clusters are leaving.
	HoldCause string
	// Entries are sorted by name.
	Entries []Entry
	// Room is how many bytes status.clusters may take.
	Room int
}

// Compose returns the status that follows the Propagation's present one.
func Compose(f Facts) v1alpha1.PropagationStatus {
	s := v1alpha1.PropagationStatus{
		ObservedGeneration: f.Propagation.Generation, ObservedUID: f.Propagation.UID,
		SourceGeneration: f.SourceGeneration, Revision: f.Rollout.Revision, Sequence: f.Sequence,
		Summary: summarize(f.Entries),
	}
	if f.Rollout.Phase != "" {
		s.Rollout = f.Rollout.DeepCopy()
		s.Rollout.Message = phrase.Line(s.Rollout.Message, maxConditionMessage)
	}
	if f.Removals.HoldID != "" || len(f.Removals.Recent) > 0 {
		s.Removals = f.Removals.DeepCopy()
	}
	s.Conditions = conditions(f, *s.Summary)
	s.Clusters, s.OmittedClusters = fit(f.Entries, f.Room)
	return s
}

func summarize(entries []Entry) *v1alpha1.Summary {
	var s v1alpha1.Summary
	for _, e := range entries {
		if !e.Placed {
			continue
		}
		s.Clusters++
		s.DesiredNodes += e.Desired
		s.ReadyNodes += e.Ready
		if e.Synced {
			s.Synced++
			s.UpdatedNodes += e.Updated
		}
		switch {
		case e.State == v1alpha1.StateReady && e.Synced:
			s.Ready++
		case e.State == v1alpha1.StateFailed:
			s.Failed++
		case e.State == v1alpha1.StateUnknown:
			s.Unknown++
		}
	}
	return &s
}

// Equal reports whether writing b over a would change nothing.
func Equal(a, b v1alpha1.PropagationStatus) bool {
	if !slices.Equal(a.Clusters, b.Clusters) {
		return false
	}
	a.Clusters, b.Clusters = nil, nil
	return equality.Semantic.DeepEqual(a, b)
}
