package simulation

import (
	"slices"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
)

// This file holds every known fault that the rules let pass. To hold the controller
// to a promise, delete its exemption and follow the compiler to the one place that uses it.

// exemptWaveWithoutChanges lets the next wave start with no evidence, and all at once,
// after a wave that is empty or in which an override masks the change.
const exemptWaveWithoutChanges = true

// exemptInputOutsideRevision lets a cluster's labels and ignoreFields change what it runs, past waves and pauses.
func (w *world) exemptInputOutsideRevision(x write) bool {
	during, m := w.since(x.site.wroteAt.Add(-notice)), x.member
	relabelled := during.ever(func(s *hostState) bool { return s.clusters[m.name] != w.present().clusters[m.name] })
	return relabelled || during.everHad(x.agent, ignoresImage)
}

// exemptRestoredLedger believes a restored host. A revision that had completed at the time
// of the backup goes to every cluster at once, and the brake forgets what it has held and counted since.
func exemptRestoredLedger(atBackup ledger) ledger { return atBackup.clone() }

// exemptLostRevision lets a copy go without repair or rollback if the host has lost the revision that it needs.
func (w *world) exemptLostRevision(a *agent, revision string) bool {
	return w.host.objects[dependency.NewRef(kube.ControllerRevisions, hostNamespace, a.name+"-fleet-"+revision)] == nil
}

// exemptForgottenDrain lets dependencies go before the pods of a deleted copy have shut down,
// if another worker has taken over. Only the worker that deleted the copy waits for them.
func exemptForgottenDrain(a *agent, d *daemonSet) bool {
	return d.object == nil && a.sites[d.member].deletedBy != d.member.connection()
}

// exemptSharedRollback lets a cluster keep a revision that was rolled back, while another Propagation wants other
// content in a shared ConfigMap. A rollback takes a shared object back only if the failed revision had changed it.
func (w *world) exemptSharedRollback(a *agent, m *member, good string) bool {
	want := a.revisions[good].source.base
	config := m.server.objects[a.copiedRef(kube.ConfigMaps, want.configMap)]
	shares := func(other *agent) bool { return other != a && config.ownedBy(other) }
	return slices.ContainsFunc(w.agents, shares) && config.value() != want.config
}

// exemptUnlabelledObject lets an object stay in a cluster that has left, if someone has
// stripped its managed label while nothing repairs it. A removal lists by that label.
func exemptUnlabelledObject(o *object) bool { return !o.managed() }

// exemptUnwatchedResume puts the managed label back on a copy that is resumed. A copy
// that has lost it during its pause is not watched, so that its resumption would go unnoticed.
func exemptUnwatchedResume(resumed *object) {
	resumed.Metadata.Labels = with(resumed.Metadata.Labels, v1alpha1.LabelManaged, "true")
}

// exemptDriftUnderSharedPause lets a Propagation be Ready with a ConfigMap that has
// drifted, and cannot be repaired because the copy of another that shares it is paused.
func (w *world) exemptDriftUnderSharedPause(a *agent, m *member, config *object) bool {
	pauses := func(other *agent) bool { return other != a && config.ownedBy(other) && other.copyIn(m).paused() }
	return config.value() == driftedValue && slices.ContainsFunc(w.agents, pauses)
}

// exemptStaleClaim lets a restart correct the marks of a shared object. A cluster that
// gets its first copy during a rollback keeps its claim to the content that was rolled back.
func (w *world) exemptStaleClaim(x write) bool {
	shares := func(other *agent) bool { return other != x.agent && x.before.ownedBy(other) }
	return rolledBack(w.propagation(x.agent)) && slices.ContainsFunc(w.agents, shares) && !x.changesContent()
}
