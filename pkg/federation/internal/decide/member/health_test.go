package member

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

func TestHealthPolicy(t *testing.T) {
	base := func(s *scene) { s.snapshot.Assignment.Base = daemonSet("agent", "agent:2", "config") }
	spec := &v1alpha1.Rollout{MaxUnavailableNodes: new(intstr.FromInt32(2)), PodOrder: &v1alpha1.PodOrder{}}
	for name, tc := range map[string]struct {
		changes []change
		want    health.Policy
	}{
		"the newest revision can be on trial": {with(running(rev2), onTrial), health.Policy{OnTrial: true}},
		"no other can":                        {with(running(rev3), onTrial), health.Policy{}},
		"the last good revision is proven":    {with(running(rev1)), health.Policy{Proven: true}},
		"after a rollback it answers for the nodes that were lost": {
			with(running(rev1), inRollout, excusing(rev1, "n1")), health.Policy{HasBaseline: true, Excused: []string{"n1"}},
		},
		"a list ends when a later revision is good": {
			with(running(rev2), inRollout, excusing(rev1, "n1"), good(rev2)), health.Policy{Proven: true},
		},
		"it ends with the rollout's spec":         {with(running(rev1), excusing(rev1, "n1")), health.Policy{Proven: true}},
		"the base is proven once it is good":      {with(base, good(rev2)), health.Policy{Proven: true}},
		"its pods are never on trial or replaced": {with(base, onTrial, inRollout, intact), health.Policy{}},
		"a copy that was granted under a podOrder keeps one after the spec has lost it": {
			with(running(rev2), inPodOrder), health.Policy{PodOrder: &v1alpha1.PodOrder{}},
		},
		"a podOrder that has not reached the copy replaces no pod": {
			with(running(rev2), intact, func(s *scene) { s.snapshot.Assignment.Inputs.Rollout = spec }),
			health.Policy{MaxUnavailableNodes: spec.MaxUnavailableNodes},
		},
		"a probation is passed on": {
			with(running(rev2), func(s *scene) { s.directive().Probation = true }), health.Policy{Probation: true},
		},
		"the rollout's settings are passed on": {
			with(inPodOrder, func(s *scene) { s.snapshot.Assignment.Inputs.Rollout = spec }),
			health.Policy{MaxUnavailableNodes: spec.MaxUnavailableNodes, PodOrder: spec.PodOrder},
		},
	} {
		equal(t, name, HealthPolicy(newScene(tc.changes...).read()), tc.want)
	}
}

func TestWhenPodsMayBeReplaced(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []change
		want    bool
	}{
		"while advancing":                        {nil, true},
		"while reverting":                        {with(move(rollout.Revert)), true},
		"on the last good revision":              {with(move(rollout.Stay), good(rev2)), true},
		"not after a halt":                       {with(move(rollout.Finish)), false},
		"not on an unproven revision that stays": {with(move(rollout.Stay)), false},
		"not while read-only":                    {with(readOnly), false},
		"not while paused":                       {with(func(s *scene) { s.state().observed.Paused = true }), false},
		"not under a later leader":               {with(func(s *scene) { s.state().observed.Ahead = 5 }), false},
		"not while a dependency is missing":      {with(func(s *scene) { s.state().observed.Intact = false }), false},
	} {
		s := newScene(append(with(running(rev2), inRollout, inPodOrder, intact), tc.changes...)...)
		equal(t, name, HealthPolicy(s.read()).MayReplace, tc.want)
	}
}

func TestAnObservationDoesNotChangeWithTheClock(t *testing.T) {
	state := Judged(newScene().read(), []health.Verdict{{Ready: 1, Recheck: time.Second}})
	equal(t, "verdict", state.observed.Health, health.Verdict{Ready: 1})
	equal(t, "wake", delay(state.Wake()), time.Second)
}
