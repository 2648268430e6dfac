package worker

import (
	"slices"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
)

const (
	// freeRepairs is more than a person makes in a row, and fewer than a rival controller does in a second.
	freeRepairs = 10
	// contestQuiet is how long a repair must last for the count to start again.
	contestQuiet    = 30 * time.Second
	maxContestDelay = 5 * time.Minute
)

// contest slows repairs that something keeps undoing. Each repair succeeds, so
// the deliverer's backoff would never start.
type contest struct {
	repairs int
	last    time.Time
	// drifted is when the repair that waits became due, or zero.
	drifted time.Time
}

// wait returns how long a repair that is due must wait. At zero, it counts as made.
func (c *contest) wait(now time.Time) time.Duration {
	if c.drifted.IsZero() {
		if c.drifted = now; now.Sub(c.last) > contestQuiet {
			c.repairs = 0
		}
	}
	if c.repairs >= freeRepairs {
		delay := min(time.Second<<min(c.repairs-freeRepairs, 10), maxContestDelay)
		if left := c.last.Add(delay).Sub(now); left > 0 {
			return left
		}
	}
	c.repairs, c.last, c.drifted = c.repairs+1, now, time.Time{}
	return 0
}

// contested reports whether a plan that only repairs must wait.
func (a *attempt) contested(p plan.Plan) bool {
	if slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.Op != plan.Mark && !a.isRepair(s) }) ||
		!slices.ContainsFunc(p.Steps, a.isRepair) {
		return false
	}
	// An attempt that lost a race is still the same repair.
	if a.live && a.contest.drifted.IsZero() && time.Since(a.contest.last) < time.Second {
		return false
	}
	wait := a.contest.wait(time.Now())
	if wait > 0 {
		a.recheckIn(wait)
		a.report.Problem = cause.New(v1alpha1.ReasonContested,
			"something in this cluster keeps changing %s back, so repairs are slowed down; stop it, or list its fields in ignoreFields", p.Steps[0].Ref)
	}
	return wait > 0
}
