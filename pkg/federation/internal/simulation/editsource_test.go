package simulation

import (
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
)

// These actions change a base or its dependencies on the host.

func pushImage(w *world, a *agent, does behaviour) bool {
	m := a.manifest()
	m.image = w.newImage(does)
	w.apply(a, m)
	return true
}

func pushGoodImage(w *world, a *agent, _ *member) bool { return pushImage(w, a, works) }

func pushBadImage(w *world, a *agent, m *member) bool {
	does := pick(w.clock, crashes, crashes, crashesSoon, crashesSoon, unpullable, neverReady, denied, killsNode)
	if w.clock.chance(0.3) {
		does += behaviour("." + m.name)
	}
	return pushImage(w, a, does)
}

func applyEarlier(w *world, a *agent, _ *member) bool {
	earlier := pick(w.clock, a.applied...)
	if earlier == a.manifest() {
		return false
	}
	w.apply(a, earlier)
	return true
}

func editBase(w *world, a *agent, _ *member) bool {
	m := a.manifest()
	if w.clock.chance(0.5) {
		m.strategy = pick(w.clock, oneByOne, allAtOnce, onDelete)
	} else {
		m.whole = !m.whole
	}
	w.apply(a, m)
	return true
}

func editNodeSelector(w *world, a *agent, _ *member) bool {
	m := a.manifest()
	m.pool = pick(w.clock, "", "small", "large", "misspelt")
	w.apply(a, m)
	return true
}

func renameConfigMap(w *world, a *agent, _ *member) bool {
	m := a.manifest()
	m.configMap = "config-" + w.newValue()
	w.apply(a, m)
	return true
}

// pushCollision alternates between two numbers that a revision's name cannot tell apart.
// The host can keep the names apart only while it has all revisions, so that none may be lost.
func pushCollision(w *world, a *agent, _ *member) bool {
	if a.spec.Rollout == nil || w.topics.HasAny(specEdits, removals, restores, sharing) {
		return false
	}
	m := a.manifest()
	for range 2 {
		m.graceSeconds = 1<<53 + int64(count(m.graceSeconds == 1<<53))
		w.apply(a, m)
		w.runFor(w.pause())
	}
	return true
}

// replaceSource reports false if the host has no such object.
func (w *world) replaceSource(o *object) bool {
	if w.host.objects[o.ref()] == nil {
		return false
	}
	w.log("%s becomes %s", o.ref(), o.Rest)
	w.host.put(o)
	return true
}

func editConfigMap(w *world, a *agent, _ *member) bool {
	return w.replaceSource(dataObject(kube.ConfigMaps, hostNamespace, a.manifest().configMap, w.newValue()))
}

func rotateSecret(w *world, _ *agent, _ *member) bool {
	return w.replaceSource(dataObject(kube.Secrets, hostNamespace, pullSecret, w.newValue()))
}

func editRole(w *world, _ *agent, _ *member) bool { return w.replaceSource(role(w.newValue())) }

func (w *world) removeSource(ref dependency.Ref) bool {
	if w.host.objects[ref] == nil {
		return false
	}
	w.log("%s is deleted on the host", ref)
	w.host.remove(ref)
	return true
}

func deleteSource(w *world, a *agent, _ *member) bool {
	return w.removeSource(pick(w.clock,
		dependency.NewRef(kube.ConfigMaps, hostNamespace, a.manifest().configMap),
		dependency.NewRef(kube.Secrets, hostNamespace, pullSecret),
		dependency.NewRef(kube.ServiceAccounts, hostNamespace, a.name)))
}

func deleteBinding(w *world, a *agent, _ *member) bool {
	return w.removeSource(dependency.NewRef(kube.ClusterRoleBindings, "", a.name))
}

func deleteBase(w *world, a *agent, _ *member) bool {
	return w.removeSource(dependency.NewRef(kube.DaemonSets, hostNamespace, a.name))
}
