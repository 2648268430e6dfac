package propagation

import (
	"cmp"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/status"
)

// entry describes one cluster.
func (p *pass) entry(s *seat) status.Entry {
	part := p.next.rollout.Clusters[s.cluster.Name]
	e := status.Entry{Placed: s.placed, Synced: s.synced(), ClusterStatus: v1alpha1.ClusterStatus{
		Name: s.cluster.Name, Revision: s.memory.Revision, Partial: s.memory.Partial, Step: part.Step,
	}}
	if s.report != nil {
		e.Desired, e.Updated, e.Ready = s.report.Health.Desired, s.report.Health.Updated, s.report.Health.Ready
	}
	if e.Synced {
		e.Revision = p.source.newest
	}
	var why cause.Cause
	switch {
	case s.leaving:
		e.Removal = p.next.leavers[e.Name]
		e.State, why = v1alpha1.StateRemoving, p.leavingCause(s, e.Removal)
	case part.Step == v1alpha1.StepFailed && p.next.rollout.Phase != v1alpha1.PhaseRolledBack && !p.recovered(s):
		e.State, why = v1alpha1.StateFailed, part.Failure
	case s.down():
		e.State, why = v1alpha1.StateUnknown, unreachable(s)
	case s.report == nil && p.storedStands(s):
		// A restart or a new credential is no news.
		e.State, why = s.stored.State, cause.Cause{Reason: s.stored.Reason, Message: s.stored.Message}
		e.Desired, e.Updated, e.Ready = s.stored.Desired, s.stored.Updated, s.stored.Ready
		e.Synced = s.current && (e.State == v1alpha1.StateReady || e.State == v1alpha1.StateProgressing)
	case s.report == nil:
		e.State, why = v1alpha1.StatePending, cause.New(v1alpha1.ReasonProgressing, "waiting for the cluster's first answer")
	case s.isBase && p.base != nil:
		e.Revision, e.Synced = p.source.newest, s.report.Order.Base != nil && sameSource(s.report.Order.Base, p.base)
		e.State, why = stateOf(s.report.Health), p.hostCause()
	default:
		e.State, why = p.observed(s, part)
	}
	e.Reason, e.Message = why.Reason, why.Message
	return e
}

// recovered reports whether a failure that the rollout tolerated is over.
func (p *pass) recovered(s *seat) bool {
	return p.next.rollout.Phase == v1alpha1.PhaseComplete && s.synced() && s.report.Health.Outcome == health.Passed
}

func (p *pass) storedStands(s *seat) bool {
	return s.stored != nil && s.stored.State != v1alpha1.StateRemoving && p.prop.Status.Revision == p.source.newest &&
		p.prop.Status.ObservedUID == p.prop.UID && p.prop.Status.ObservedGeneration == p.prop.Generation
}

func (p *pass) hostCause() cause.Cause {
	if render.IsTemplateOnly(p.base) {
		return cause.New(v1alpha1.ReasonHostCluster,
			"this is the host, where the base stands for its copy; the base is template-only, so it runs no pod here (set targetNamespace to run one)")
	}
	return cause.New(v1alpha1.ReasonHostCluster, "this is the host, where the base stands for its copy")
}

func (p *pass) leavingCause(s *seat, step v1alpha1.RemovalStep) cause.Cause {
	switch {
	case step == v1alpha1.RemovalHeld:
		return cause.New(v1alpha1.ReasonRemovalHeld, "%s, and the brake holds the deletion", p.removalCause())
	case p.prop.Spec.Suspend:
		return suspended
	case s.down():
		return unreachable(s)
	case s.paused():
		return pausedCause(s)
	case step == v1alpha1.RemovalPending:
		return cause.New(v1alpha1.ReasonRemovalPending, "%s; after a grace of %s the copy goes, unless the brake holds it", p.removalCause(), p.RemovalGrace)
	case !s.remove:
		return cause.New(v1alpha1.ReasonRemovalPending, "%s; the copy goes after a grace of %s", p.removalCause(), p.RemovalGrace)
	case s.report != nil && s.report.Order.Remove != "" && !s.report.Problem.None():
		return s.report.Problem
	}
	return cause.New(v1alpha1.ReasonRemoving, "%s", p.removalCause())
}

var suspended = cause.New(v1alpha1.ReasonSuspended, "the Propagation is suspended, so nothing is written")

func pausedCause(s *seat) cause.Cause {
	where := "the copy"
	if s.cluster.Annotations[v1alpha1.AnnotationPaused] == "true" {
		where = "the KubeFedCluster"
	}
	return cause.New(v1alpha1.ReasonPaused, "%s has the annotation %s, so nothing is written", where, v1alpha1.AnnotationPaused)
}

// observed describes a cluster that has reported.
func (p *pass) observed(s *seat, part rollout.Part) (v1alpha1.ClusterState, cause.Cause) {
	r, state := s.report, v1alpha1.StatePending
	if s.synced() {
		state = stateOf(r.Health)
	}
	// A problem that was met under an earlier spec may be the very one that the edit solves.
	upToDate := r.Order.Newest == p.source.newest && r.Order.Generation == p.prop.Generation
	switch {
	case p.frozen():
		return state, p.obstacle
	case s.paused():
		return state, pausedCause(s)
	case !s.invalid.None() && p.next.rollout.Phase != v1alpha1.PhaseRolledBack:
		return v1alpha1.StateFailed, s.invalid
	case upToDate && r.Problem.Final():
		return v1alpha1.StateFailed, r.Problem
	case upToDate && !r.Problem.None():
		return v1alpha1.StatePending, r.Problem
	case p.next.rollout.Phase == v1alpha1.PhaseRolledBack:
		return p.rolledBack(s, part)
	case s.synced() && r.Health.Reason != "" && (state != v1alpha1.StateReady || r.Note.None()):
		return state, withNote(causeOf(r.Health), r.Note)
	case s.synced():
		return state, cmp.Or(r.Note, causeOf(r.Health))
	case p.prop.Spec.Suspend:
		return state, suspended
	case upToDate && r.Warming:
		return v1alpha1.StateWarming, causeOf(r.Warmth)
	case s.move == rollout.Advance:
		return state, cause.New(v1alpha1.ReasonProgressing, "sending revision %s", p.source.newest)
	}
	return state, cmp.Or(s.waiting, cause.Cause{Reason: v1alpha1.ReasonWaitingForWave})
}

func withNote(why, note cause.Cause) cause.Cause {
	if !note.None() {
		why.Message += "; " + note.Message
	}
	return why
}

func (p *pass) rolledBack(s *seat, part rollout.Part) (v1alpha1.ClusterState, cause.Cause) {
	r, why := s.report, cause.Cause{Reason: v1alpha1.ReasonRolledBack, Message: part.Failure.Message}
	if part.Step == v1alpha1.StepFailed && part.Failure.Reason != why.Reason {
		why = cause.New(why.Reason, "revision %s failed here: %s: %s", p.source.newest, part.Failure.Reason, part.Failure.Message)
	}
	if r.Order.Move != rollout.Revert || !r.Intact {
		return v1alpha1.StatePending, why
	}
	why.Message = cmp.Or(why.Message, r.Health.Message)
	return stateOf(r.Health), why
}

func stateOf(v health.Verdict) v1alpha1.ClusterState {
	switch v.Outcome {
	case health.Passed, health.NoEvidence:
		return v1alpha1.StateReady
	case health.Failed:
		return v1alpha1.StateFailed
	case health.Progressing, health.Blocked:
	}
	return v1alpha1.StateProgressing
}
