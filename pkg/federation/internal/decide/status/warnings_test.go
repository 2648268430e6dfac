package status

import (
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

func TestWarnings(t *testing.T) {
	stalled := func(reason string) []metav1.Condition {
		return []metav1.Condition{{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Reason: reason}}
	}
	waves := func(clusters, inFirst int32) v1alpha1.PropagationStatus {
		return v1alpha1.PropagationStatus{
			Summary: &v1alpha1.Summary{Clusters: clusters},
			Rollout: &v1alpha1.RolloutStatus{Waves: []v1alpha1.WaveStatus{{Name: "canary", Clusters: inFirst}}},
		}
	}
	rejected := []v1alpha1.ClusterStatus{{Name: "a", State: v1alpha1.StateFailed, Reason: v1alpha1.ReasonRejected}}
	for name, c := range map[string]struct {
		status v1alpha1.PropagationStatus
		want   string
	}{
		"a wave with clusters":           {waves(2, 1), ""},
		"a wave that matches nothing":    {waves(2, 0), "EmptyWave"},
		"a fleet with no cluster":        {waves(0, 0), ""},
		"a hold":                         {v1alpha1.PropagationStatus{Conditions: stalled(v1alpha1.ReasonRemovalHeld)}, "RemovalHeld"},
		"a failure is told of just once": {v1alpha1.PropagationStatus{Conditions: stalled(v1alpha1.ReasonRejected), Clusters: rejected}, "UpdateInClusterFailed"},
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(warnings(&c.status))), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
