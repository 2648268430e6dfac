package simulation

import (
	"fmt"
	"slices"
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// These rules judge what a cluster is given, whichever input it came from.

// value is one thing that can break an agent, such as an image.
type value struct {
	kind valueKind
	text string
}

type valueKind string

const (
	imageValue  valueKind = "image"
	configValue valueKind = "config"
	secretValue valueKind = "credentials"
	// absenceValue is the lack of a binding, and has its name for its text.
	absenceValue valueKind = "lack of a binding"
)

// valueOf returns what a write gives a cluster, or false if it is none of the values that the rules follow.
func (w *world) valueOf(x write) (value, bool) {
	switch {
	case x.setsCopy() && x.changesSpec():
		return value{imageValue, w.specOf(x.after).image()}, true
	case x.after != nil && x.after.Kind == kube.ConfigMaps.Kind && x.after.value() != x.before.value():
		return value{configValue, x.after.value()}, true
	case x.after != nil && x.after.Metadata.Name == credentials && x.after.value() != x.before.value():
		return value{secretValue, x.after.value()}, true
	case x.after == nil && x.before.Kind == kube.ClusterRoleBindings.Kind && x.site.revision != "":
		return value{absenceValue, x.before.Metadata.Name}, true
	}
	return value{}, false
}

// leftToMember reports whether a write may have kept an image that the member had set, or has made a copy again whose
// image is ignored. Such a copy starts with the base's, as a new one does.
func (w *world) leftToMember(x write) bool {
	if !x.setsCopy() {
		return false
	}
	if x.before != nil {
		return w.specOf(x.before).image() == w.specOf(x.after).image()
	}
	return states(w.timeline).everHad(x.agent, ignoresImage)
}

// takes reports whether a write replaces what a running agent has with a value, and is no repair or return.
func (w *world) takes(x write) (value, bool) {
	v, gives := w.valueOf(x)
	s := x.site
	switch {
	case !gives, s.values[v.kind] == v, w.leftToMember(x), x.agent.copyIn(x.member) == nil:
		return v, false
	case v.text == driftedImage, v.text == driftedValue:
		return v, false
	}
	// A cluster has lacked every binding that it was given.
	hadBefore := s.had.Has(v) || v.kind == absenceValue
	return v, !hadBefore || !w.mayGoBack(x)
}

// mayGoBack reports whether a cluster may be returning, or losing a ConfigMap that a revoked advance had written.
func (w *world) mayGoBack(x write) bool {
	return w.owesReturn(x) || (!x.isCopy() && x.site.configAhead)
}

func (w *world) noteValue(x write) {
	s, t := x.site, x.agent.ledger.trial()
	s.wroteWithoutRollout = s.wroteWithoutRollout || !w.recent().alwaysHad(x.agent, hasRollout)
	v, taken := w.takes(x)
	if taken {
		w.saw("an advance of kind " + string(v.kind))
		t.takers[v] = append(t.takers[v], x.member)
	}
	if x.before != nil && !x.before.ours() {
		// What adoption replaces is what the cluster ran.
		s.had.Insert(value{configValue, x.before.value()})
		if isDaemonSet(x.before) {
			s.had.Insert(value{imageValue, w.specOf(x.before).image()})
		}
	}
	if x.before == nil && x.after.Kind == kube.ClusterRoleBindings.Kind {
		delete(s.values, absenceValue)
	}
	if v.kind != "" {
		s.values[v.kind] = v
		s.had.Insert(v)
	}
	s.configAhead = (s.configAhead || (taken && (v.kind == configValue || v.kind == secretValue))) && !x.isCopy()
}

// oneGoesFirst keeps a value that no cluster has tried from a second one, outside the first wave.
func oneGoesFirst(w *world, x write) error {
	a, t := x.agent, x.agent.ledger.trial()
	v, taken := w.takes(x)
	during := w.since(t.began)
	// A shared ConfigMap also moves with the other agent's rollout.
	if !taken || !during.alwaysHad(a, hasRollout) || (v.kind != imageValue && len(w.agents) > 1) {
		return nil
	}
	if v.kind == secretValue && !states(w.timeline).always(a.stagesSecrets) {
		return nil
	}
	if (!t.completed && w.inFirstWave(a, x.member, during)) || w.tried(a, v, during) {
		return nil
	}
	for _, other := range t.takers[v] {
		if other != x.member && !w.yielded(a, other, v) {
			return fmt.Errorf("%s got the %s %s, which %s is still trying", x.member.name, v.kind, v.text, other.name)
		}
	}
	w.saw("a cluster that goes first outside the first wave")
	return w.canaryBefore(x, v)
}

func (w *world) inFirstWave(a *agent, m *member, during states) bool {
	return during.ever(func(s *hostState) bool {
		p, r := s.propagations[a.name], s.clusters[m.name]
		return p != nil && r != nil && hasWaves(p) && matches(p.Spec.Rollout.Waves[0].ClusterSelector, r.labels)
	})
}

// tried reports whether some cluster has run a value for the first wave's soak.
// Once a revision has completed, those that catch up must find that out among themselves.
func (w *world) tried(a *agent, v value, during states) bool {
	t, soak := a.ledger.trial(), time.Duration(1<<62)
	for _, s := range during {
		r := s.propagations[a.name].Spec.Rollout
		if t.promoted || len(r.Waves) == 0 || r.Waves[0].Soak == nil {
			soak = 0
		} else {
			soak = min(soak, r.Waves[0].Soak.Duration)
		}
	}
	return slices.ContainsFunc(w.members, func(m *member) bool {
		ran := a.sites[m].valueRan[v]
		// A cluster that was started before the completion may be written after it.
		counts := !t.completed || t.catchingUp.Has(m.name) || t.lateStarters.Len() > 0
		rewritten := a.ledger.restored.IsZero() || a.sites[m].values[v.kind] == v || ran.After(a.ledger.restored)
		return counts && rewritten && !ran.IsZero() && w.clock.Since(ran) >= soak
	})
}

// yielded reports whether a cluster that was given a value has lost its turn at trying it.
func (w *world) yielded(a *agent, m *member, v value) bool {
	t, s := a.ledger.trial(), a.sites[m]
	away := w.since(t.began).ever(func(h *hostState) bool { return !h.wanted(a, m) || h.paused(m) })
	// Its labels may ask for something else by now.
	relabelled := t.completed && w.since(s.wroteAt.Add(-notice)).ever(func(h *hostState) bool {
		return h.clusters[m.name] != w.present().clusters[m.name]
	})
	return away || relabelled || a.pausedSince(m, t.began) || t.failed.Has(m.name) || s.values[v.kind] != v ||
		s.doubtful.Has(s.revision) || !a.copyIn(m).ours() || s.failing
}

// canaryBefore keeps a restored host from changing a later wave while the first has yet to change.
func (w *world) canaryBefore(x write, v value) error {
	a := x.agent
	waves := w.steadyWaves(a)
	if a.ledger.restored.IsZero() || len(waves) == 0 || v.kind != imageValue || a.ledger.trial().completed {
		return nil
	}
	for _, m := range waves[0].members {
		wants := w.hostSource(a).render(w.present().clusters[m.name].labels).image
		if wants == v.text && a.copyIn(m).ours() && !a.sites[m].had.Has(v) && w.undisturbed(a, m) &&
			!a.ledger.trial().skipped.Has(m.name) && !a.ledger.trial().failed.Has(m.name) {
			return fmt.Errorf("%s got the image %s before %s, which is in the first wave",
				x.member.name, v.text, m.name)
		}
	}
	return nil
}

// nodesKept requires an approval for a node selector that takes the pod from more nodes than the waves allow.
func nodesKept(w *world, x write) error {
	a, m, t := x.agent, x.member, x.agent.ledger.trial()
	if !x.setsCopy() || x.before == nil || x.site.pools.Has(contentOf(w.specOf(x.after).pod).pool) {
		return nil
	}
	before, after := w.specOf(x.before), w.specOf(x.after)
	nodes, lost := 0, 0
	for _, node := range m.nodes {
		nodes += count(before.selects(node))
		lost += count(before.selects(node) && !after.selects(node))
	}
	approved := slices.ContainsFunc(a.ledger.trials, func(t *trial) bool { return t.mayLose.Has(m.name) })
	// Nodes are counted before a cluster starts, and only now and then while it waits.
	miscounted := m.nodesChanged.After(t.began) || m.tampered[a.copyRef].After(t.began)
	if lost == 0 || approved || miscounted || w.owesReturn(x) {
		return nil
	}
	allowed := w.since(t.began).everHad(a, func(p *v1alpha1.Propagation) bool {
		limit := percent(100)
		if hasWaves(p) {
			limit = percent(10)
		}
		if hasRollout(p) && p.Spec.Rollout.MaxCoverageLoss != nil {
			limit = p.Spec.Rollout.MaxCoverageLoss
		}
		mayLoseAll := scaled(p.Spec.MaxRemovals, len(w.members), false) > 0
		return lost <= scaled(limit, nodes, false) && (lost < nodes || mayLoseAll)
	})
	if !allowed {
		return fmt.Errorf("%d of %d nodes in %s lost their pod without an approval", lost, nodes, m.name)
	}
	w.saw("a loss of nodes within the limits")
	return nil
}
