package worker

import (
	"context"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// judge reports the health of the copy, and lets podOrder take its next step.
func (a *attempt) judge(ctx context.Context) {
	marks := a.marks()
	if marks.Fleet == "" {
		a.monitor.Forget(a.copyRef().Key())
		return
	}
	policy := health.Policy{OnTrial: a.OnTrial && marks.Record.Bundle == a.Digest(a.Newest, a.Cluster)}
	if excused := a.excused(marks); excused != nil {
		policy.HasBaseline, policy.Excused = true, excused.Nodes
	}
	onGood := a.onGood(marks)
	policy.Proven = onGood && !policy.HasBaseline
	if a.Rollout != nil {
		policy.MaxUnavailableNodes, policy.PodOrder = a.Rollout.MaxUnavailableNodes, a.Rollout.PodOrder
		policy.MayReplace = a.mayWrite() && a.report.Intact && (a.Move == rollout.Advance || a.Move == rollout.Revert || onGood)
	}
	a.report.Health = a.monitor.Check(ctx, a.copy, policy)
}

// excused returns the copy's excused nodes, unless a later revision has become the good one.
func (a *attempt) excused(marks drift.Marks) *drift.Excused {
	if excused := marks.Record.Excused; excused != nil && excused.Revision == a.Good && a.Rollout != nil {
		return excused
	}
	return nil
}

// observeBase reports on the host's own DaemonSet, which is never written.
func (a *attempt) observeBase(ctx context.Context) {
	a.memory = Memory{}
	a.report.Health = a.monitor.Check(ctx, a.Base, health.Policy{Proven: a.Good == a.Newest})
}
