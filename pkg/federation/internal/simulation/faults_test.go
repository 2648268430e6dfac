package simulation

import (
	"maps"
	"strings"
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
)

// These actions are faults of the controller, the host and the network.

// toggleMember leaves most members down for long, and brings some back before a probe notices.
func toggleMember(w *world, _ *agent, m *member) bool {
	m.setDown(!m.server.down)
	if m.server.down && w.clock.chance(0.3) {
		w.clock.after(w.pause(), func() { m.setDown(false) })
	}
	return true
}

// makeFlaky lets requests fail and replies get lost for a while. The queue's backoff outlasts that.
func (w *world) makeFlaky(s *server, trouble *period, backoff time.Duration) bool {
	length := w.clock.between(3*time.Second, 20*time.Second)
	w.log("%s is flaky for %s", s.name, length)
	s.flakyUntil = w.clock.now.Add(length)
	trouble.begin(w.clock.now)
	trouble.end(s.flakyUntil.Add(backoff))
	w.stir(length + quietPeriod)
	return true
}

func makeMemberFlaky(w *world, _ *agent, m *member) bool {
	return w.makeFlaky(m.server, &m.trouble, memberBackoff)
}

func makeHostFlaky(w *world, _ *agent, _ *member) bool {
	return w.makeFlaky(w.host, &w.hostTrouble, hostBackoff)
}

func restartController(w *world, _ *agent, _ *member) bool {
	w.stopProcess(w.pause() / 2)
	return true
}

func crashSoon(w *world, _ *agent, _ *member) bool {
	if w.process == nil || w.process.writesLeft > 0 {
		return false
	}
	w.process.writesLeft = 1 + w.clock.random.IntN(8)
	return true
}

func restartWorker(w *world, _ *agent, m *member) bool {
	if m.connection() == nil {
		return false
	}
	w.log("%s gets a new worker", m.name)
	w.process.reconnect(m)
	return true
}

// backup is a snapshot of the host's etcd, and of what the rules knew when it was taken.
type backup struct {
	state   *hostState
	objects map[dependency.Ref]*object
	ledgers []ledger
}

func backUp(w *world, _ *agent, _ *member) bool {
	if w.backup != nil {
		return false
	}
	w.backup = &backup{state: w.present(), objects: maps.Clone(w.host.objects)}
	for _, a := range w.agents {
		w.backup.ledgers = append(w.backup.ledgers, a.ledger.clone())
	}
	return true
}

// restore puts back the host's etcd, under a running controller or not.
func restore(w *world, _ *agent, _ *member) bool {
	if w.backup == nil || w.backup.state == w.present() {
		return false
	}
	running := w.process != nil && w.clock.chance(0.4)
	if !running {
		w.stopProcess(w.clock.between(0, 5*time.Second))
	}
	w.host.objects = maps.Clone(w.backup.objects)
	for i, a := range w.agents {
		a.ledger = exemptRestoredBrake(w.backup.ledgers[i])
		w.noteRestore(a)
	}
	w.changeHost(func(s *hostState) { *s = *w.backup.state })
	if running {
		w.process.relist()
	}
	for _, a := range w.agents {
		w.startGarbageCollector(a)
	}
	return true
}

// restoreWithoutStatus makes the Propagation again from its manifest, as a backup tool does on a new host.
func restoreWithoutStatus(w *world, a *agent, _ *member) bool {
	p := w.propagation(a)
	if p == nil || p.DeletionTimestamp != nil {
		return false
	}
	w.stopProcess(w.clock.between(0, 5*time.Second))
	if w.clock.chance(0.5) {
		deleteRevisions(w, a, nil)
	}
	w.storePropagation(a, nil)
	w.createPropagation(a, p.Spec)
	w.noteRestore(a)
	return true
}

func deleteRevisions(w *world, a *agent, _ *member) bool {
	deleted := false
	for _, o := range w.host.list(kube.ControllerRevisions) {
		if strings.HasPrefix(o.Metadata.Name, a.name+"-fleet-") {
			w.host.remove(o.ref())
			deleted, a.ledger.revisionsLost = true, w.clock.now
		}
	}
	return deleted
}

// noteRestore takes what each cluster runs for what it ran well, since the host knows no better now.
func (w *world) noteRestore(a *agent) {
	a.ledger.restored = w.clock.now
	w.stir(0)
	for _, s := range a.sites {
		s.withdrawn = ""
	}
}
