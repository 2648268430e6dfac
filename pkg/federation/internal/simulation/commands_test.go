package simulation

import (
	"strings"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// These actions write the annotations that the rollout commands write.

func approveWave(w *world, a *agent, _ *member) bool {
	p := w.propagation(a)
	if phaseOf(p) != v1alpha1.PhaseAwaitingApproval {
		return false
	}
	a.ledger.trial().approved.Insert(p.Status.Rollout.Wave)
	approvals := p.Annotations[v1alpha1.AnnotationApprovedWaves] + "," + p.Status.Revision + "/" + p.Status.Rollout.Wave
	return w.annotate(a, v1alpha1.AnnotationApprovedWaves, strings.TrimPrefix(approvals, ","))
}

func approveRemovals(w *world, a *agent, _ *member) bool {
	p := w.propagation(a)
	if p == nil || len(heldClusters(p.Status)) == 0 {
		return false
	}
	for _, name := range heldClusters(p.Status) {
		a.ledger.approveRemoval(name)
	}
	return w.annotate(a, v1alpha1.AnnotationApprovedRemovals, p.Status.Removals.HoldID)
}

func promote(w *world, a *agent, _ *member) bool {
	p := w.propagation(a)
	if phaseOf(p) == "" || stopped(p) || isReady(p) {
		return false
	}
	a.ledger.trial().promoted = true
	return w.annotate(a, v1alpha1.AnnotationPromoted, p.Status.Revision)
}

func approveLoss(w *world, a *agent, _ *member) bool {
	p := w.propagation(a)
	if p == nil || p.Status.CoverageLoss == nil {
		return false
	}
	for _, c := range p.Status.CoverageLoss.Clusters {
		a.ledger.trial().mayLose.Insert(c.Name)
	}
	return w.annotate(a, v1alpha1.AnnotationApprovedCoverageLoss, p.Status.CoverageLoss.HoldID)
}

func pauseRollout(w *world, a *agent, _ *member) bool {
	return w.annotate(a, v1alpha1.AnnotationRolloutPaused, "true") ||
		w.annotate(a, v1alpha1.AnnotationRolloutPaused, "")
}

// undo names the good revision before the newest if that has completed, as the command does.
func undo(w *world, a *agent, _ *member) bool {
	p := w.propagation(a)
	if phaseOf(p) == "" {
		return false
	}
	if p.Status.Rollout.LastGoodRevision == p.Status.Revision {
		return w.request(a, v1alpha1.ActionUndo, p.Status.Rollout.PreviousGoodRevision)
	}
	return w.request(a, v1alpha1.ActionUndo, "")
}

func retry(w *world, a *agent, _ *member) bool {
	p := w.propagation(a)
	due := p != nil && (stopped(p) || len(failedClusters(p.Status)) > 0 || p.Status.Withdrawn != nil)
	return due && w.request(a, v1alpha1.ActionRetry, "")
}

func (w *world) request(a *agent, action v1alpha1.RolloutAction, to string) bool {
	request := v1alpha1.RolloutRequest{
		ID: w.newValue(), Action: action, Revision: w.propagation(a).Status.Revision, To: to,
	}
	return w.annotate(a, v1alpha1.AnnotationRolloutRequest, string(encode(request)))
}
