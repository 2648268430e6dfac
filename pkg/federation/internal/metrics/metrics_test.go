package metrics

import (
	"fmt"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

type snapshot []*v1alpha1.Propagation

func (s snapshot) Propagations() []*v1alpha1.Propagation { return s }
func (snapshot) QueueDepths() (planner, members int)     { return 4, 7 }

func TestGaugesCountWhatStatusSays(t *testing.T) {
	p := &v1alpha1.Propagation{}
	p.Namespace, p.Name = "logging", "agent"
	p.Status.Rollout = &v1alpha1.RolloutStatus{Phase: v1alpha1.PhaseHalted}
	p.Status.Clusters = []v1alpha1.ClusterStatus{
		{State: v1alpha1.StateRemoving, Removal: v1alpha1.RemovalHeld},
		{State: v1alpha1.StateRemoving, Removal: v1alpha1.RemovalHeld},
		{State: v1alpha1.StateRemoving, Removal: v1alpha1.RemovalReleased},
		{State: v1alpha1.StateReady, Reason: v1alpha1.ReasonPaused},
	}
	got := scrape(t, p)
	want := []string{
		"daemonfleet_held_removals[agent logging] 2",
		"daemonfleet_paused_copies[agent logging] 1",
		"daemonfleet_propagation_clusters[agent logging Ready] 1",
		"daemonfleet_propagation_clusters[agent logging Removing] 3",
		"daemonfleet_propagation_ready[agent logging] 0",
		"daemonfleet_queue_depth[members] 7",
		"daemonfleet_queue_depth[planner] 4",
		"daemonfleet_rollout_phase[agent logging Halted] 1",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestAnUnfinishedRollbackHasBothSeries(t *testing.T) {
	p := &v1alpha1.Propagation{}
	p.Namespace, p.Name = "logging", "agent"
	p.Status.Rollout = &v1alpha1.RolloutStatus{Phase: v1alpha1.PhaseRollingBack}
	p.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonRollingBack}}
	got := scrape(t, p)
	for _, want := range []string{
		"daemonfleet_rollout_phase[agent logging RollingBack] 1",
		"daemonfleet_rollout_phase[agent logging RolledBack] 1",
		"daemonfleet_propagation_ready_reason[agent logging RollingBack] 1",
	} {
		if !slices.Contains(got, want) {
			t.Errorf("%q lacks %s", got, want)
		}
	}
}

func scrape(t *testing.T, p *v1alpha1.Propagation) []string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(gauges{snapshot{p}})
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			var labels []string
			for _, label := range metric.GetLabel() {
				labels = append(labels, label.GetValue())
			}
			got = append(got, fmt.Sprintf("%s%s %g", family.GetName(), labels, metric.GetGauge().GetValue()))
		}
	}
	return got
}
