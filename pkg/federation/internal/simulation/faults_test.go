package simulation

import (
	"maps"
	"time"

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

// restore stops the controller meanwhile, since a watch that is ahead of its server stays silent.
func restore(w *world, _ *agent, _ *member) bool {
	if w.backup == nil || w.backup.state == w.present() {
		return false
	}
	w.stopProcess(w.clock.between(0, 5*time.Second))
	w.host.objects = maps.Clone(w.backup.objects)
	for i, a := range w.agents {
		a.ledger = exemptRestoredLedger(w.backup.ledgers[i])
	}
	w.changeHost(func(s *hostState) { *s = *w.backup.state })
	return true
}
