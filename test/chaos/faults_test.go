package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

var faults = []action{
	{name: "kill the controller", weight: 1, do: func(r *run, _ *rand.Rand) error { return r.onLeader(r.restart) }},
	{name: "kill the controller in a write", weight: 2, do: (*run).killInWrite},
	{name: "freeze the controller", weight: 1,
		do:   func(r *run, _ *rand.Rand) error { return r.onLeader(func(c *harness.Controller) { c.Freeze() }) },
		undo: (*run).thaw},
	{name: "cut", weight: 2, do: func(r *run, dice *rand.Rand) error { r.target(dice).Proxy.Cut(); return nil }},
	proxyFault("hang", 2, func(p *fleet.Proxy, _ *rand.Rand) { p.Hang() }),
	proxyFault("refuse", 2, func(p *fleet.Proxy, _ *rand.Rand) { p.Refuse() }),
	proxyFault("429", 1, func(p *fleet.Proxy, dice *rand.Rand) { reply(p, dice, http.StatusTooManyRequests) }),
	proxyFault("500", 2, func(p *fleet.Proxy, dice *rand.Rand) { reply(p, dice, http.StatusInternalServerError) }),
	proxyFault("410", 1, func(p *fleet.Proxy, dice *rand.Rand) {
		p.Inject(fleet.Fault{Match: isWatch, Status: http.StatusGone, Times: 1 + dice.IntN(8)})
		p.Cut()
	}),
	proxyFault("lose replies", 2, func(p *fleet.Proxy, dice *rand.Rand) {
		p.Inject(fleet.Fault{Match: fleet.Request.IsWrite, LoseReply: true, Times: 1 + dice.IntN(4)})
	}),
	proxyFault("delay writes", 1, func(p *fleet.Proxy, _ *rand.Rand) {
		p.Inject(fleet.Fault{Match: fleet.Request.IsWrite, Delay: maxFault})
	}),
	proxyFault("stall one watch", 3, stallWatch),
	{name: "take back a removal unseen", weight: 2, do: (*run).takeBackUnseen,
		undo: func(r *run, _ *rand.Rand) error { return r.Host.Proxy.Heal() }},
	{name: "rotate a credential", weight: 1,
		do: func(r *run, dice *rand.Rand) error { return r.rotate(pick(dice, r.Members...), dice) }},
	{name: "let a credential expire", weight: 1, do: (*run).expire,
		undo: func(r *run, dice *rand.Rand) error { return r.rotate(pick(dice, r.Members...), dice) }},
}

func (r *run) target(dice *rand.Rand) *harness.Cluster {
	c := pick(dice, r.Host, r.Host, r.Members[0], r.Members[1], r.Members[2])
	r.note("  in %s", c.Name)
	return c
}

func proxyFault(name string, weight int, cause func(*fleet.Proxy, *rand.Rand)) action {
	return action{
		name: name, weight: weight,
		do:   func(r *run, dice *rand.Rand) error { cause(r.target(dice).Proxy, dice); return nil },
		undo: func(r *run, dice *rand.Rand) error { return r.target(dice).Proxy.Heal() },
	}
}

func isWatch(r fleet.Request) bool { return r.Verb == "watch" }

func reply(p *fleet.Proxy, dice *rand.Rand, status int) {
	isRead := func(r fleet.Request) bool { return r.Verb == "get" || r.Verb == "list" }
	match := pick(dice, nil, fleet.Request.IsWrite, isRead)
	p.Inject(fleet.Fault{Match: match, Status: status})
	if dice.IntN(2) == 0 {
		p.Cut()
	}
}

// stallWatch leaves the controller with one stale cache, and able to act on it.
func stallWatch(p *fleet.Proxy, dice *rand.Rand) {
	stall(p, pick(dice, "daemonsets", "configmaps", "propagations", "secrets", "kubefedclusters", "pods"))
}

func stall(p *fleet.Proxy, resource string) {
	match := func(r fleet.Request) bool { return isWatch(r) && r.Resource == resource }
	p.Inject(fleet.Fault{Match: match, Delay: maxFault})
	p.Cut()
}

// takeBackUnseen lets the controller see a reason to remove copies, but not its end.
func (r *run) takeBackUnseen(dice *rand.Rand) error {
	resource := pick(dice, "secrets", "kubefedclusters", "propagations", "daemonsets")
	hide := func() error {
		time.Sleep(grace / 4)
		stall(r.Host.Proxy, resource)
		return nil
	}
	switch resource {
	case "propagations":
		return errors.Join(r.setExcluded(flat, `["m2"]`), hide(), r.setExcluded(flat, "null"))
	case "daemonsets":
		return errors.Join(r.deleteBase(flat), hide(), r.setImage(flat, ""))
	}
	return errors.Join(r.setSelected(false), hide(), r.setSelected(true))
}

// killInWrite makes an edit, and kills the controller when the first write that follows has left it.
func (r *run) killInWrite(dice *rand.Rand) error {
	write := r.target(dice).Proxy.Inject(fleet.Fault{Match: fleet.Request.IsWrite, LoseReply: true, Times: 1})
	defer write.Remove()
	err := r.setConfig(anyApp(dice))
	for deadline := time.Now().Add(2 * meanGap); err == nil && write.Hits() == 0 && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	return errors.Join(err, r.onLeader(r.restart))
}

func (r *run) rotate(m *harness.Cluster, dice *rand.Rand) error {
	id := m.Identity
	if dice.IntN(2) == 0 {
		id = m.Certificate(id.User)
	}
	err := r.setCredential(m, id)
	r.expiring[m] = r.expiring[m] && err != nil
	return err
}

// expire leaves a member with a credential that only a rotation can save.
func (r *run) expire(dice *rand.Rand) error {
	m := pick(dice, r.Members...)
	r.expiring[m] = true
	return r.setCredential(m, m.CertificateUntil(time.Now().Add(2*time.Second), m.Identity.User))
}

func (r *run) setCredential(m *harness.Cluster, id fleet.Identity) error {
	r.note("  in %s", m.Name)
	return r.patchRegistration(m.Name, fmt.Sprintf(`{"stringData": {"kubeconfig": %q}}`, m.Proxy.Kubeconfig(id)))
}

// heal repeats the ends of faults that were lost while the host was down.
func (r *run) heal() (err error) {
	for m, expiring := range r.expiring {
		if expiring {
			err = errors.Join(err, r.rotate(m, newDice(r.seed)))
		}
	}
	return err
}

// breakServers hangs and restarts the host's API server and one member's, in the order that seed draws.
func breakServers(
	ctx context.Context, seed uint64, length time.Duration, e *harness.Env, note func(string, ...any),
) error {
	type outage struct {
		cluster *harness.Cluster
		restart bool
	}
	dice, start := newDice(seed), time.Now()
	outages := []outage{
		{e.Host, true}, {e.Host, false}, {pick(dice, e.Members...), true}, {pick(dice, e.Members...), false},
	}
	dice.Shuffle(len(outages), func(i, j int) { outages[i], outages[j] = outages[j], outages[i] })
	slot := length / time.Duration(len(outages)+1)
	for i, o := range outages {
		time.Sleep(time.Until(start.Add(time.Duration(i)*slot + upTo(dice, slot))))
		if o.restart {
			note("restart the API server of %s", o.cluster.Name)
			if err := o.cluster.RestartAPIServer(ctx); err != nil {
				return err
			}
		} else {
			note("hang the API server of %s", o.cluster.Name)
			o.cluster.APIServer().Freeze()
			time.Sleep(upTo(dice, maxFault))
			o.cluster.APIServer().Thaw()
		}
		note("the API server of %s is back", o.cluster.Name)
	}
	return nil
}
