package simulation

import (
	"fmt"
	"slices"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// noteWithdrawals remembers which clusters owe a return, since that outlasts the rollout.
func (w *world) noteWithdrawals(a *agent, next *v1alpha1.Propagation) {
	t := a.ledger.trial()
	for _, m := range w.members {
		s := a.sites[m]
		switch {
		case rolledBack(next) && w.holdsFailed(a, m, next) && w.since(t.began).alwaysHad(a, hasRollout):
			s.withdrawn = s.revision
		case !rolledBack(next) && next.Status.Revision == s.withdrawn, !hasRollout(next):
			s.withdrawn = ""
		}
	}
}

// holdsFailed reports whether the trial has replaced what a cluster ran with something else, which it still has.
func (w *world) holdsFailed(a *agent, m *member, p *v1alpha1.Propagation) bool {
	t, s := a.ledger.trial(), a.sites[m]
	if !t.advanced.Has(m.name) || s.revision != p.Status.Revision || s.previous == "" || !a.copyIn(m).ours() {
		return false
	}
	stayed := w.since(t.began).always(func(h *hostState) bool { return h.wanted(a, m) })
	// The way back may give it the very same objects.
	same := func(labels map[string]string) bool {
		for revision := range s.given {
			if revision != s.revision && a.alike(revision, s.revision, labels) {
				return true
			}
		}
		return a.alike(goodOf(p), s.revision, labels)
	}
	// A cluster that has never run anything else has no way back.
	hasWayBack := goodOf(p) != "" || (a.revisions[s.previous] != nil && a.revisions[s.previous].adopted)
	differs := goodOf(p) != s.revision && !states(w.timeline).everLabelled(m, same)
	return stayed && hasWayBack && differs && !t.began.Before(a.ledger.restored)
}

// rolledBackIsTrue lets status say RolledBack only when no cluster has the failed revision any more.
func rolledBackIsTrue(w *world, a *agent, next *v1alpha1.Propagation) error {
	if phaseOf(next) != v1alpha1.PhaseRolledBack || !w.since(a.ledger.trial().began).alwaysHad(a, hasRollout) {
		return nil
	}
	for _, m := range w.members {
		if w.holdsFailed(a, m, next) {
			return fmt.Errorf("%s is RolledBack, and %s has revision %s", a.name, m.name, next.Status.Revision)
		}
	}
	return nil
}

// failureReturns requires that a cluster which can be written is back, after a rollback or a failed catch-up.
func failureReturns(w *world, a *agent, p *v1alpha1.Propagation) error {
	t := a.ledger.trial()
	for _, m := range w.members {
		s := a.sites[m]
		if !w.writable(a, m) || !a.copyIn(m).ours() || !a.ledger.revisionsLost.IsZero() {
			continue
		}
		if rolledBack(p) && t.advanced.Has(m.name) && s.revision != p.Status.Revision {
			w.saw("a cluster that was rolled back")
		}
		stayed := w.since(s.wroteAt).always(func(h *hostState) bool { return h.wanted(a, m) })
		if s.withdrawn != "" && stayed && !w.admits(a, m, t.revision) && w.canTake(a, m, s.previous) ||
			rolledBack(p) && w.holdsFailed(a, m, p) && w.canTake(a, m, s.previous) {
			return fmt.Errorf("%s still has revision %s, which was rolled back", m.name, s.revision)
		}
		if err := w.caughtUpOrBack(a, m, p); err != nil {
			return err
		}
	}
	return nil
}

// caughtUpOrBack forbids, under Rollback, that a cluster which ran well stays on a crashing image that it caught up to.
func (w *world) caughtUpOrBack(a *agent, m *member, p *v1alpha1.Propagation) error {
	t, s := a.ledger.trial(), a.sites[m]
	image := s.values[imageValue]
	caughtUp := phaseOf(p) == v1alpha1.PhaseComplete && slices.Contains(t.takers[image], m) &&
		!t.lateStarters.Has(m.name)
	stayed := w.since(s.wroteAt).always(func(h *hostState) bool { return h.wanted(a, m) })
	if !caughtUp || !stayed || !w.since(t.began).alwaysHad(a, rollsBack) || s.failing || m.hasDeadNode() ||
		t.began.Before(a.ledger.restored) {
		return nil
	}
	// Without a soak, an image that works at first passes.
	if w.allPodsFail(a, m) && s.valueRan[image].IsZero() && p.Annotations[v1alpha1.AnnotationRolloutPaused] == "" {
		return fmt.Errorf("%s has caught up to %s, which fails there, and has not returned", m.name, image.text)
	}
	return nil
}

// allPodsFail reports whether a copy has pods, and each is of its template and crashes or cannot pull.
func (w *world) allPodsFail(a *agent, m *member) bool {
	o := a.copyIn(m)
	pods := m.daemonSet(o.Metadata.UID).pods
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(p *pod) bool {
		return p.seen.Fault == 0 || p.spec.hash != w.specOf(o).hash
	})
}

// readyHasRun lets status say Ready only of clusters that have been given the newest revision, and have run it.
func readyHasRun(w *world, a *agent, next *v1alpha1.Propagation) error {
	if !isReady(next) {
		return nil
	}
	for _, m := range w.members {
		s, recent := a.sites[m], w.recent()
		// While a member has not answered a new controller, its entry stands as it was stored or restored.
		unseen := m.trouble.covers(w.clock.now) || w.hostTrouble.covers(w.clock.now)
		if unseen || !recent.always(func(h *hostState) bool { return h.wanted(a, m) }) {
			continue
		}
		hasRun := func(labels map[string]string) bool {
			for revision := range s.given {
				ran := !s.ran[revision].IsZero() || s.doubtful.Has(revision)
				if ran && a.alike(revision, next.Status.Revision, labels) {
					return true
				}
			}
			return false
		}
		// An earlier revision may have given it the same by earlier labels.
		runsIt := func() bool { return s.running != "" && w.base(a) != nil && w.holdsHostContent(a, m) == nil }
		if !recent.everLabelled(m, hasRun) && !runsIt() {
			return fmt.Errorf("%s is Ready, and %s has not run revision %s", a.name, m.name, next.Status.Revision)
		}
	}
	return nil
}
