package member

import (
	"errors"
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

func TestDecide(t *testing.T) {
	base := func(s *scene) { s.snapshot.Assignment.Base = daemonSet("agent", "agent:2", "config") }
	type outcome struct {
		action Action
		goal   string
		paused bool
		ahead  int64
	}
	for name, tc := range map[string]struct {
		changes []change
		want    outcome
	}{
		"an empty cluster converges on the newest revision": {nil, outcome{action: Converge, goal: rev2}},
		"the base on the host is only judged":               {with(base, removing), outcome{action: JudgeBase}},
		"a removal overrides the move":                      {with(synced, removing), outcome{action: Remove}},
		"a read-only cluster has no goal":                   {with(running(rev1), readOnly), outcome{action: Converge}},
		"nor has one whose registration is paused":          {with(clusterPaused), outcome{action: Converge, paused: true}},
		"nor one whose copy is paused": {
			with(running(rev1), copyPaused), outcome{action: Converge, paused: true},
		},
		"nor one that a later leader has written": {
			with(running(rev1), ahead), outcome{action: Converge, ahead: 5},
		},
		"a paused cluster that has its goal is still compared with it": {
			with(running(rev2), copyPaused), outcome{action: Converge, goal: rev2, paused: true},
		},
		"the annotation on someone else's DaemonSet pauses nothing": {
			with(foreign, copyPaused), outcome{action: Converge, goal: rev2},
		},
	} {
		d := Decide(newScene(tc.changes...).read())
		equal(t, name, outcome{d.Action, revisionOf(d.Goal), d.State.observed.Paused, d.State.observed.Ahead}, tc.want)
	}
	equal(t, "what the host holds", Decide(newScene(remembering(partial), base).read()).State.Installed, nothing)
}

func TestAPlanStandsWhileOnlyStatusChanges(t *testing.T) {
	replanIn := func(d time.Duration) change { return func(s *scene) { s.state().replanAt = now.Add(d) } }
	for name, tc := range map[string]struct {
		change change
		want   Action
	}{
		"the copy's status has changed": {edited(agentRef, int64(3), "status", "numberReady"), Judge},
		"a poll is not due yet":         {replanIn(time.Second), Judge},
		"a poll is due":                 {replanIn(0), Converge},
		"the copy's spec has changed":   {edited(agentRef, int64(2), "metadata", "generation"), Converge},
		"its labels have changed":       {edited(agentRef, "ops", "metadata", "labels", "team"), Converge},
		"its annotations have changed":  {copyPaused, Converge},
		"it has been made again":        {edited(agentRef, "other", "metadata", "uid"), Converge},
		"it has been deleted":           {without(agentRef), Converge},
		"a dependency has changed":      {func(s *scene) { s.snapshot.DependencyChanged = true }, Converge},
		"there is a new assignment":     {func(s *scene) { s.directive().Serial++ }, Converge},
		"the sync has lost a race":      {retry, Converge},
		"the last sync failed":          {func(s *scene) { *s.state() = s.state().Finish(rejected, now) }, Converge},
		"it left the bundle incomplete": {func(s *scene) { s.state().reported.Intact = false }, Converge},
		"it left images being pulled":   {func(s *scene) { s.state().reported.Warming = true }, Converge},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(synced, tc.change)
			*s.state() = s.state().Begin(*s.directive())
			d := Decide(s.read())
			equal(t, "action", d.Action, tc.want)
			equal(t, "the last observation is carried over", d.State.observed.Intact, tc.want == Judge)
		})
	}
}

func TestFinish(t *testing.T) {
	s := newScene()
	equal(t, "unchecked at first", s.state().Unchecked(), true)
	equal(t, "unchecked with something installed", State{Installed: partial}.Unchecked(), false)
	equal(t, "unchecked after a sync", s.state().Begin(*s.directive()).Finish(nil, now).Unchecked(), false)

	s.sync()
	want := assignment.Observation{
		Directive: *s.directive(), Installed: copyOf(rev2), Digest: bundleOf(rev2).Digest, Intact: true,
		Copy: assignment.Ours, Marked: rev2,
	}
	equal(t, "the observation", *s.state().Observation(), want)
	equal(t, "the next sync", s.state().Wake(), time.Time{})

	failed := s.state().Begin(*s.directive()).Finish(errors.New("timeout"), now)
	equal(t, "the observation after an error", *failed.Observation(), assignment.Observation{
		Directive: *s.directive(), Installed: copyOf(rev2), Cause: cause.New(v1alpha1.ReasonRetrying, "timeout"),
	})
}

func TestAFailedSyncLeavesNoWakeUpInThePast(t *testing.T) {
	base := func(s *scene) { s.snapshot.Assignment.Base = daemonSet("agent", "agent:2", "config") }
	for name, changes := range map[string][]change{
		"the base appears on the host": with(base),
		"the removal is paused":        with(removing, clusterPaused),
		"the cluster converges":        nil,
	} {
		s := newScene(changes...)
		*s.state() = s.state().Finish(errors.New("timeout"), now.Add(-time.Hour)).Begin(*s.directive())
		equal(t, name, Decide(s.read()).State.Finish(nil, now).Wake(), time.Time{})
	}
}
