package member

import (
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
)

func TestRepairBackoff(t *testing.T) {
	for name, tc := range map[string]struct {
		repairs int
		since   time.Duration
		waiting bool
		// wait is zero if the repair is made, and counted is the number of repairs afterwards.
		wait    time.Duration
		counted int
	}{
		"the first ten repairs are free":          {repairs: 9, counted: 10},
		"the next waits a second":                 {repairs: 10, wait: time.Second, counted: 10},
		"the wait runs from the last repair":      {repairs: 13, since: 3 * time.Second, wait: 5 * time.Second, counted: 13},
		"once it is over the repair is made":      {repairs: 13, since: 8 * time.Second, waiting: true, counted: 14},
		"it grows to five minutes at most":        {repairs: 500, wait: 5 * time.Minute, counted: 500},
		"a repair that lasted starts a new count": {repairs: 20, since: 31 * time.Second, counted: 1},
		"time spent waiting does not count as lasting": {
			repairs: 20, since: time.Minute, waiting: true, wait: 4 * time.Minute, counted: 20,
		},
	} {
		t.Run(name, func(t *testing.T) {
			next, wait := repairBackoff{repairs: tc.repairs, last: now.Add(-tc.since), waiting: tc.waiting}.next(now)
			equal(t, "wait", wait, tc.wait)
			equal(t, "repairs", next.repairs, tc.counted)
			equal(t, "waiting", next.waiting, tc.wait > 0)
		})
	}
}

func TestWhichWritesAreSlowedAfterTenRepairs(t *testing.T) {
	repair, update, mark := plan.Step{Op: plan.Update, Repair: true}, plan.Step{Op: plan.Update}, plan.Step{Op: plan.Mark}
	waiting := func(s *scene) { s.state().backoff.waiting = true }
	for name, tc := range map[string]struct {
		changes []change
		steps   []plan.Step
		want    bool
	}{
		"a repair is":                         {nil, []plan.Step{repair}, true},
		"so is one that comes with marks":     {nil, []plan.Step{mark, repair}, true},
		"one that comes with a change is not": {nil, []plan.Step{repair, update}, false},
		"nor are marks alone":                 {nil, []plan.Step{mark}, false},
		"nor is the tenth, if it lost a race": {with(retry), []plan.Step{repair}, false},
		"a lost race does not end a wait":     {with(retry, waiting), []plan.Step{repair}, true},
	} {
		s := newScene(func(s *scene) { s.state().backoff = repairBackoff{repairs: 10, last: now} })
		for _, apply := range tc.changes {
			apply(s)
		}
		state := s.state()
		slowed := state.slowRepairs(s.read(), tc.steps)
		equal(t, name, slowed, tc.want)
		equal(t, name+": repairs counted", state.backoff.repairs, 10)
	}
}

func TestARivalControllerMakesTheCopyContested(t *testing.T) {
	s := newScene(synced)
	for range 10 {
		without(agentRef)(s)
		equal(t, "a free repair", orderOf(s.sync()), order{changes: "repair agent"})
		s.snapshot.DependencyChanged = true
	}
	drifted(s)
	equal(t, "the eleventh", orderOf(s.sync()), order{withheld: true})
	equal(t, "reason", s.state().Observation().Cause.Reason, v1alpha1.ReasonContested)
	equal(t, "wake", delay(s.state().Wake()), time.Second)
	s.snapshot.Now = s.state().Wake()
	equal(t, "after the wait", orderOf(s.sync()), order{changes: "repair agent"})
}
