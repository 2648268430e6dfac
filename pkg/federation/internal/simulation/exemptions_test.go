package simulation

import (
	"slices"
	"strings"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
)

// This file holds all that the rules let pass because the controller cannot know better. To hold
// it to a promise, delete the exemption and follow the compiler to the places that use it.

// exemptRestoredBrake believes a restored host's brake, which forgets what it has held and counted since the backup.
func exemptRestoredBrake(atBackup ledger) ledger { return atBackup.clone() }

// exemptLostWhileAway lets a copy go without a repair or a return if the revision that it
// needs has been lost from the host, and no controller was there to read it from the member in time.
func (w *world) exemptLostWhileAway(a *agent, revision string) bool {
	return w.host.objects[dependency.NewRef(kube.ControllerRevisions, hostNamespace, a.name+"-fleet-"+revision)] == nil
}

// exemptCapturedDrift takes drift for what a cluster ran, if it came while the host had no revision to tell it by.
func (w *world) exemptCapturedDrift(a *agent) bool {
	return !a.ledger.restored.IsZero() || !a.ledger.revisionsLost.IsZero()
}

// exemptPodInARace lets a podOrder delete a pod just after its DaemonSet was paused or taken
// over. A deletion can depend on the version of the pod, and on that of no other object.
func (w *world) exemptPodInARace(x write) bool {
	changed := later(x.member.tampered[x.agent.copyRef], x.site.pauseChanged)
	return x.object().Kind == kube.Pods.Kind && changed.After(x.member.trouble.horizon(w.clock.now))
}

// exemptForgottenCopy lets a deleted copy wait for its wave, if a restore has left the host with no good revision.
func exemptForgottenCopy(a *agent, p *v1alpha1.Propagation) bool {
	return !a.ledger.restored.IsZero() && goodOf(p) == ""
}

// exemptLostRevisions lets a restart change the outcome after someone has deleted the revisions. They are
// stored again only before the next one, and may have been all that was left of a deleted ConfigMap.
func (w *world) exemptLostRevisions() bool {
	return slices.ContainsFunc(w.agents, func(a *agent) bool { return !a.ledger.revisionsLost.IsZero() })
}

// exemptLostLabels lets a cluster on trial go by its present labels once the grant with its earlier ones is deleted.
func (w *world) exemptLostLabels(x write) bool {
	t := x.agent.ledger.trial()
	started := t.startedWith[x.member.name]
	relabelled := started != nil && started != w.present().clusters[x.member.name]
	return relabelled && !t.completed && !x.agent.ledger.revisionsLost.IsZero()
}

// exemptLateCleanUp lets two clean-ups come after the world seems at rest. The nodes that were down before a trial stay
// on the copy for all of its probation. And a DaemonSet's status cannot tell whether the pod on a dead node is an old
// one, so a dependency that is no longer needed stays until the next look at the pods.
func exemptLateCleanUp(x write) bool {
	if !x.isCopy() {
		return x.before.ownedBy(x.agent) && !x.after.ownedBy(x.agent) && x.member.hasDeadNode()
	}
	listsNodes := func(o *object) bool { return strings.Contains(o.annotation(v1alpha1.AnnotationRecord), `"nodes":`) }
	return x.setsCopy() && !x.changesContent() && listsNodes(x.before) && !listsNodes(x.after)
}

// exemptUnrecordedDependency lets a dependency stay in a cluster that has no copy, and of which the host has no record.
func (w *world) exemptUnrecordedDependency(a *agent, m *member, o *object) bool {
	s := a.sites[m]
	// Either may come in the middle of a removal.
	statusLost := !a.ledger.restored.IsZero()
	sinceFirstRegistrations := states(w.timeline[len(w.members):])
	unregistered := sinceFirstRegistrations.ever(func(h *hostState) bool { return h.clusters[m.name] == nil })
	// The revision that named the object may be superseded by now.
	takenOver := a.copyIn(m) != nil && !a.copyIn(m).ours()
	// Without a rollout, nothing records a first write beforehand, and the controller may have stopped after it.
	unrecordedWrite := s.given.Len() == 0 && s.wroteWithoutRollout
	return !isDaemonSet(o) && (statusLost || unregistered || takenOver || unrecordedWrite)
}
