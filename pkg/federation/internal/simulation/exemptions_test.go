package simulation

import (
	"daemonfleet.io/daemonfleet/internal/kube"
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

// exemptUnrecordedDependency lets a dependency stay in a cluster that has no copy, and of which the host has no record.
// Status was lost in the middle of its removal; or someone took the copy over, and the revision that named the object
// is superseded; or it left the placement while the controller was down after
// a first write, which nothing records beforehand without a rollout.
func exemptUnrecordedDependency(a *agent, m *member, o *object) bool {
	s := a.sites[m]
	takenOver := a.copyIn(m) != nil && !a.copyIn(m).ours()
	return !isDaemonSet(o) && (!a.ledger.restored.IsZero() || takenOver || (s.given.Len() == 0 && s.wroteWithoutRollout))
}
