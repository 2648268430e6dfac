package simulation

import (
	"cmp"
	"fmt"
	"slices"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
)

// writable reports whether the host wants a copy in a member, and no user has asked that it be left alone.
func (w *world) writable(a *agent, m *member) bool {
	now, p := w.present(), w.propagation(a)
	paused := func(sharer *agent) bool { return sharer.copyIn(m).paused() }
	return now.wanted(a, m) && !now.paused(m) && !p.Spec.Suspend && !invalid(p) &&
		!slices.ContainsFunc(w.agents, paused)
}

// canTake reports whether a revision can be written to a member as things stand.
func (w *world) canTake(a *agent, m *member, revision string) bool {
	stored := a.revisions[revision]
	if stored == nil || w.exemptLostWhileAway(a, revision) {
		return false
	}
	want := stored.source.render(w.present().clusters[m.name].labels)
	return !want.unrenderable && want.config != "" && behaviourOf(want.image, m) != denied
}

func driftRepaired(w *world, a *agent, p *v1alpha1.Propagation) error {
	for _, m := range w.members {
		o, revision := a.copyIn(m), a.sites[m].revision
		if !w.writable(a, m) || !w.canTake(a, m, revision) || (o != nil && !o.ours()) {
			continue
		}
		if o == nil && exemptForgottenCopy(a, p) {
			continue
		}
		if o == nil {
			return fmt.Errorf("the copy in %s was deleted, and is not made again", m.name)
		}
		config := m.server.objects[a.copiedRef(kube.ConfigMaps, w.specOf(o).configMap())]
		drifted := w.specOf(o).image() == driftedImage && !states(w.timeline).everHad(a, ignoresImage)
		// A cluster that is back on what it ran before an adoption has that as it was found.
		asFound := func(o *object) bool {
			earlier := m.tampered[o.ref()].Before(a.sites[m].wroteAt)
			return w.exemptCapturedDrift(a) || (a.revisions[revision].adopted && earlier)
		}
		switch {
		case !o.managed(), drifted && !asFound(o):
			return fmt.Errorf("%s in %s is not repaired", w.describe(o), m.name)
		case config == nil:
			return fmt.Errorf("the ConfigMap in %s was deleted, and is not made again", m.name)
		case config.ownedBy(a) && (!config.managed() || config.value() == driftedValue) && len(w.agents) == 1 &&
			!asFound(config):
			return fmt.Errorf("%s in %s is not repaired", w.describe(config), m.name)
		}
	}
	return nil
}

// statusCurrent requires that status is about the present spec, and names the revision of the host's objects.
func statusCurrent(w *world, a *agent, p *v1alpha1.Propagation) error {
	if p.Status.ObservedGeneration != p.Generation {
		return fmt.Errorf("the status of %s is about generation %d, not %d",
			a.name, p.Status.ObservedGeneration, p.Generation)
	}
	if w.base(a) == nil || p.DeletionTimestamp != nil || invalid(p) {
		return nil
	}
	newest, want := a.revisions[p.Status.Revision], w.hostSource(a).base
	if newest == nil {
		return fmt.Errorf("the newest revision of %s, %q, is not stored", a.name, p.Status.Revision)
	}
	// A ConfigMap that the host has lost keeps its last content.
	want.config = cmp.Or(want.config, newest.source.base.config)
	// While the base is withdrawn, the newest revision has only its Secrets.
	if newest.source.base != want && p.Status.Withdrawn == nil {
		return fmt.Errorf("the newest revision of %s has %+v, and the host has %+v", a.name, newest.source.base, want)
	}
	return nil
}

func readyIsTrue(w *world, a *agent, p *v1alpha1.Propagation) error {
	if !isReady(p) {
		return nil
	}
	w.saw("Ready at rest")
	if w.base(a) == nil {
		return fmt.Errorf("%s is Ready without a base", a.name)
	}
	for _, m := range w.members {
		if !w.present().wanted(a, m) {
			continue
		}
		if !a.copyIn(m).ownedBy(a) {
			return fmt.Errorf("%s is Ready, and %s has no copy", a.name, m.name)
		}
		if err := cmp.Or(w.holdsHostContent(a, m), w.runsEverywhere(a, m)); err != nil {
			return fmt.Errorf("%s is Ready, but in %s %w", a.name, m.name, err)
		}
	}
	return nil
}

func (w *world) holdsHostContent(a *agent, m *member) error {
	p, spec := w.propagation(a), w.specOf(a.copyIn(m))
	got, want := contentOf(spec.pod), w.hostSource(a).render(w.present().clusters[m.name].labels)
	got.config = want.config
	config := m.server.objects[a.copiedRef(kube.ConfigMaps, got.configMap)]
	// A member's own ConfigMap is used as it is.
	if want.config != "" && config.ours() {
		got.config = config.value()
	}
	if ignoresImage(p) {
		got.image = want.image
	}
	if got != want {
		return fmt.Errorf("it has %+v, not %+v", got, want)
	}
	if !discovers(p) {
		return nil
	}
	for _, ref := range spec.needs(a.copyRef.Namespace) {
		if m.server.objects[ref] == nil {
			return fmt.Errorf("%s is missing", ref)
		}
	}
	own := m.server.objects[a.copiedRef(kube.Secrets, credentials)]
	hosts := w.host.objects[dependency.NewRef(kube.Secrets, hostNamespace, credentials)]
	// A shared Secret waits for each owner that stages it, and status says so.
	stagedByOther := slices.ContainsFunc(w.agents, func(other *agent) bool {
		return other != a && own.ownedBy(other) && states(w.timeline).ever(other.stagesSecrets)
	})
	reason := reasonOf(p.Status, m)
	waits := stagedByOther && (reason == v1alpha1.ReasonDependencyShared || reason == v1alpha1.ReasonPaused)
	if own.ownedBy(a) && a.manifest().secretive && own.value() != hosts.value() && !waits {
		return fmt.Errorf("the credentials are %q, not %q", own.value(), hosts.value())
	}
	secret := w.host.objects[dependency.NewRef(kube.Secrets, hostNamespace, pullSecret)]
	copied := m.server.objects[a.copiedRef(kube.Secrets, pullSecret)]
	sent := len(spec.pod.ImagePullSecrets) > 0 &&
		(p.Spec.Dependencies == nil || p.Spec.Dependencies.Secrets != v1alpha1.SecretsNone)
	if sent && secret != nil && copied.value() != secret.value() && (copied == nil || copied.ours()) {
		return fmt.Errorf("the pull secret is %q, not %q", copied.value(), secret.value())
	}
	return nil
}

func (w *world) runsEverywhere(a *agent, m *member) error {
	o, rollout := a.copyIn(m), w.propagation(a).Spec.Rollout
	spec, d := w.specOf(o), m.daemonSet(o.Metadata.UID)
	var lacking []string
	for _, node := range m.nodes {
		p := d.podOn(node)
		if node.Ready && spec.selects(node) && (p == nil || !p.available() || p.spec.hash != spec.hash) {
			lacking = append(lacking, node.Name)
		}
	}
	if len(lacking) > 0 && (rollout == nil || len(lacking) > scaled(rollout.MaxUnavailableNodes, len(m.nodes), false)) {
		return fmt.Errorf("%v have no ready, current pod", lacking)
	}
	return nil
}
