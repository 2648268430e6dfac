package member

import (
	"slices"
	"time"

	"daemonfleet.io/daemonfleet/internal/deadline"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
)

const (
	// freeRepairs is more than a person makes in a row, and fewer than a rival controller does in a second.
	freeRepairs = 10
	// repairLasts is how long a repair must last for the count to start again.
	repairLasts    = 30 * time.Second
	maxRepairDelay = 5 * time.Minute
)

// repairBackoff slows repairs that something keeps undoing. Each repair
// succeeds, so the work queue's backoff would never start.
type repairBackoff struct {
	repairs int
	last    time.Time
	// waiting is true while a repair that is due is being delayed.
	waiting bool
}

// next returns how long a repair that is due must wait. At zero, it counts as made.
func (b repairBackoff) next(now time.Time) (repairBackoff, time.Duration) {
	if !b.waiting && now.Sub(b.last) > repairLasts {
		b.repairs = 0
	}
	if b.repairs >= freeRepairs {
		delay := min(time.Second<<min(b.repairs-freeRepairs, 10), maxRepairDelay)
		if left := b.last.Add(delay).Sub(now); left > 0 {
			return repairBackoff{repairs: b.repairs, last: b.last, waiting: true}, left
		}
	}
	return repairBackoff{repairs: b.repairs + 1, last: now}, 0
}

// slowRepairs reports whether steps that only repair must wait, and records that.
func (s *State) slowRepairs(in *Snapshot, steps []plan.Step) bool {
	repairs := slices.ContainsFunc(steps, func(step plan.Step) bool { return step.Repair })
	changes := slices.ContainsFunc(steps, func(step plan.Step) bool { return !step.Repair && step.Op != plan.Mark })
	// An attempt that lost a race is still the same repair.
	sameRepair := in.Retry && !s.backoff.waiting && in.Now.Sub(s.backoff.last) < time.Second
	if !repairs || changes || sameRepair {
		return false
	}
	var wait time.Duration
	s.backoff, wait = s.backoff.next(in.Now)
	if wait > 0 {
		s.replanAt = deadline.Earliest(s.replanAt, in.Now.Add(wait))
		s.observed.Cause = cause.New(v1alpha1.ReasonContested, "something in this cluster keeps changing %s back, "+
			"so repairs are slowed down; stop it, or list its fields in ignoreFields", steps[0].Ref)
	}
	return wait > 0
}
