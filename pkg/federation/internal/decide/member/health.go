package member

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/deadline"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// HealthPolicy says how strictly to judge the copies, or the base on the host.
func HealthPolicy(s *Snapshot) health.Policy {
	directive := s.Assignment.Directive
	if s.Assignment.Base != nil {
		return health.Policy{Proven: directive.Good == directive.Newest}
	}
	policy := health.Policy{OnTrial: directive.OnTrial && s.onGoal(), Probation: directive.Probation}
	if excused := s.excused(); excused != nil {
		policy.HasBaseline, policy.Excused = true, excused.Nodes
	}
	policy.Proven = s.onGood() && !policy.HasBaseline
	if excused := s.main().Marks.Record.Excused; excused != nil && directive.Probation {
		// The trial's baseline still holds, though its revision has become the good one.
		policy.Excused = excused.Nodes
	}
	spec := ptr.Deref(s.Assignment.Inputs.Rollout, v1alpha1.Rollout{})
	policy.MaxUnavailableNodes = spec.MaxUnavailableNodes
	// A copy that was granted under a podOrder depends on the controller, whatever the spec says by now.
	if s.installed().PolicyOr(s.Assignment.Inputs.Policy).OnDelete {
		policy.PodOrder = cmp.Or(spec.PodOrder, &v1alpha1.PodOrder{})
		moving := directive.Move == rollout.Advance || directive.Move == rollout.Revert
		policy.MayReplace = s.mayWrite() && s.State.observed.Intact && (moving || s.onGood())
	}
	return policy
}

// excused returns the copy's excused nodes, unless a later revision has become the good one.
func (s *Snapshot) excused() *drift.Excused {
	excused := s.main().Marks.Record.Excused
	if excused == nil || excused.Revision != s.Assignment.Directive.Good || s.Assignment.Inputs.Rollout == nil {
		return nil
	}
	return excused
}

// Judged records the verdicts on the DaemonSets that are ours.
func Judged(s *Snapshot, verdicts []health.Verdict) State {
	state := s.State
	state.observed.Health, state.wakeAt = combine(s, verdicts)
	state.observed.Dropping = false
	return state
}

// combine moves the time to recheck out of the verdict, so that an observation does not change with the clock.
func combine(s *Snapshot, verdicts []health.Verdict) (health.Verdict, time.Time) {
	verdict, wakeAt := health.Combine(verdicts), s.State.wakeAt
	if verdict.Recheck > 0 {
		wakeAt, verdict.Recheck = deadline.Earliest(wakeAt, s.Now.Add(verdict.Recheck)), 0
	}
	return verdict, wakeAt
}
