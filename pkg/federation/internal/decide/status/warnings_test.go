package status

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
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
		"a wave with clusters":        {waves(2, 1), ""},
		"a wave that matches nothing": {waves(2, 0), "EmptyWave"},
		"a fleet with no cluster":     {waves(0, 0), ""},
		"a hold": {
			v1alpha1.PropagationStatus{Conditions: stalled(v1alpha1.ReasonRemovalHeld)}, "RemovalHeld",
		},
		"a failure is told of just once": {
			v1alpha1.PropagationStatus{Conditions: stalled(v1alpha1.ReasonRejected), Clusters: rejected},
			"UpdateInClusterFailed",
		},
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(warnings(&c.status))), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestNewWarnings(t *testing.T) {
	type status = v1alpha1.PropagationStatus
	in := func(state v1alpha1.ClusterState, reason string) status {
		return status{Clusters: []v1alpha1.ClusterStatus{{Name: "a", State: state, Reason: reason}}}
	}
	rejected := in(v1alpha1.StateFailed, v1alpha1.ReasonRejected)
	live, errLive := kube.Parse([]byte(`{"spec": {}}`))
	templateOnly, errTemplate := kube.Parse(fmt.Appendf(nil,
		`{"spec": {"template": {"spec": {"nodeSelector": {%q: "true"}}}}}`, v1alpha1.LabelTemplateOnly))
	if err := errors.Join(errLive, errTemplate); err != nil {
		t.Fatal(err)
	}
	waves := &v1alpha1.Rollout{Waves: []v1alpha1.Wave{{Name: "canary"}}}
	const failed, liveBase = v1alpha1.EventUpdateInClusterFailed, v1alpha1.EventLiveBase
	for name, tc := range map[string]struct {
		before, after status
		rollout       *v1alpha1.Rollout
		base          *kube.Object
		want          string
	}{
		"a new failure is told of":  {after: rejected, want: failed},
		"one that stands is not":    {before: rejected, after: rejected},
		"nor is one that has ended": {before: rejected},
		"one with a new cause is": {
			before: in(v1alpha1.StateFailed, v1alpha1.ReasonConflict), after: rejected, want: failed,
		},
		"so is a missing dependency": {after: in(v1alpha1.StatePending, v1alpha1.ReasonDependencyMissing), want: failed},
		"an optional one is not":     {after: in(v1alpha1.StateReady, v1alpha1.ReasonDependencyMissing)},

		"a base that runs is told of with each revision": {
			after: status{Revision: "b"}, rollout: waves, base: live, want: liveBase,
		},
		"and with each edit of the spec": {
			after: status{ObservedGeneration: 2}, rollout: waves, base: live, want: liveBase,
		},
		"and of the base": {
			after: status{SourceGeneration: 2}, rollout: waves, base: live, want: liveBase,
		},
		"not with any other status": {after: status{Sequence: 2}, rollout: waves, base: live},
		"not without a rollout":     {after: status{Revision: "b"}, base: live},
		"not without waves": {
			after: status{Revision: "b"}, rollout: &v1alpha1.Rollout{}, base: live,
		},
		"not if it is template-only": {after: status{Revision: "b"}, rollout: waves, base: templateOnly},
		"not if it is gone":          {after: status{Revision: "b"}, rollout: waves},
	} {
		p := &v1alpha1.Propagation{Spec: v1alpha1.PropagationSpec{Rollout: tc.rollout}, Status: tc.after}
		if got := strings.Join(slices.Sorted(maps.Keys(NewWarnings(tc.before, p, tc.base))), " "); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
