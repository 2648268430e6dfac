package health

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// look is one check, some time after now, of nodes with these traits.
type look struct {
	after  time.Duration
	policy Policy
	nodes  []trait
}

func at(after time.Duration, policy Policy, nodes ...trait) look { return look{after, policy, nodes} }

// follow makes the checks as a worker does, and returns the last.
func follow(t *testing.T, looks ...look) (c Check) {
	t.Helper()
	for _, l := range looks {
		object, seen := observe(t, l.policy, time.Hour, l.nodes...)
		then := now.Add(l.after)
		c = FromStatus(c.State, object, l.policy, then)
		if c.NeedsNodes {
			c = c.WithNotReadyNodes(notReadyOf(seen), then)
		}
		if c.NeedsPods {
			c = c.WithPods(seen, then)
		}
	}
	return c
}

func notReadyOf(seen nodestate.Snapshot) (nodes []*nodestate.Node) {
	for _, node := range seen.Nodes {
		if !node.Ready {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func booted(times int32) trait {
	return func(h *host) {
		h.node.BootID, h.pod.Restarts, h.pod.InterruptedRun = fmt.Sprint(times), times, times
	}
}

func shuttingDown(h *host) {
	notReady(0)(h)
	h.node.ShuttingDown, h.node.Leaving = true, true
}

func readyAt(after time.Duration) trait { return func(h *host) { h.pod.Since = now.Add(after) } }

func replaced(uid types.UID) trait { return func(h *host) { h.pod.UID = uid } }

const second, minute = time.Second, time.Minute

var probation = Policy{Probation: true, Proven: true}

func TestVerdictsOverTime(t *testing.T) {
	tolerant := probation
	tolerant.MaxUnavailableNodes = new(intstr.FromInt32(1))
	start, proven := at(0, trial(), healthy, healthy), Policy{Proven: true}
	bootID := func(h *host) { h.node.BootID = "next" }
	const limited, bare = "ErrImagePull: 429 Too Many Requests", `ImagePullBackOff: Back-off pulling image "a:2"`
	for name, tc := range map[string]struct {
		looks []look
		want  string
	}{
		"a node dies after the pass": {
			[]look{start, at(second, probation, healthy, healthy), at(minute, probation, healthy, dead(-55*second))},
			"Failed/NodesLost: node n1",
		},
		"every node does": {
			[]look{start, at(minute, probation, dead(-55*second), dead(-55*second))}, "Failed/NodesLost",
		},
		"one does while no controller runs": {
			[]look{at(minute, probation, healthy, dead(-55*second))}, "Failed/NodesLost",
		},
		"it dies too late to be blamed": {
			[]look{start, at(3*minute, probation, healthy, dead(-170*second))}, "Passed/: 1 node is excused",
		},
		"but not if its pod was slow to start": {
			[]look{
				at(3*minute, probation, healthy,
					all(dead(-170*second), func(h *host) { h.pod.Began = now.Add(minute) })),
			},
			"Failed/NodesLost",
		},
		"it dies within the tolerance": {
			[]look{start, at(minute, tolerant, healthy, dead(-55*second))}, "Passed/: within maxUnavailableNodes",
		},
		"a crash elsewhere does not make it count": {
			[]look{at(minute, tolerant, dead(-55*second), crashing, healthy)}, "Failed/CrashLooping",
		},
		"a crash elsewhere does not hide it": {
			[]look{at(minute, probation, crashing, dead(-55*second))}, "Failed/NodesLost",
		},
		"it was dead before its pod":  {[]look{at(0, probation, healthy, dead(time.Hour))}, "Passed/"},
		"it dies after the probation": {[]look{start, at(minute, proven, healthy, dead(-55*second))}, "Passed/"},

		"one reboot": {[]look{start, at(second, trial(), healthy, booted(1))}, "Passed/: "},
		"two reboots": {
			[]look{start, at(second, trial(), healthy, booted(1)), at(minute, trial(), healthy, booted(2))},
			"Failed/NodesLost: node n1 keeps rebooting",
		},
		"the second is after the pass": {
			[]look{
				start,
				at(second, trial(), healthy, booted(1)),
				at(minute, probation, healthy, all(booted(2), unready)),
			},
			"Failed/NodesLost: node n1 keeps rebooting",
		},
		"reboots of two nodes": {
			[]look{start, at(second, trial(), bootID, bootID)}, "Failed/NodesLost: node n0 rebooted",
		},
		"that only their pods show": {[]look{at(0, probation, booted(1), booted(1))}, "Failed/NodesLost"},
		"that were long ago":        {[]look{at(time.Hour, trial(), booted(1), booted(1))}, "Passed/"},
		"that were not updated": {
			[]look{at(0, trial(), old, old), at(second, trial(), all(old, booted(1)), all(old, booted(1)))},
			"Progressing/",
		},
		"that were drained first": {
			[]look{start, at(second, trial(), draining, draining), at(minute, trial(), booted(1), booted(1))},
			"Passed/",
		},
		"a pod stumbles once after a reboot": {
			[]look{start, at(second, trial(), healthy, all(booted(1), crashing, restarted(2, 0)))}, "Progressing/",
		},
		"a node is down long after its pod came": {
			[]look{start, at(time.Hour, trial(), healthy, dead(5*second-time.Hour))}, "Progressing/PodsUnavailable",
		},
		"and for longer than a reboot takes": {
			[]look{start, at(time.Hour, trial(), healthy, dead(6*minute-time.Hour))}, "Failed/NodesLost",
		},
		"a node shuts down": {[]look{start, at(minute, trial(), healthy, shuttingDown)}, "Passed/: 1 node is excused"},
		"and then goes silent": {
			[]look{start, at(second, trial(), healthy, shuttingDown), at(minute, trial(), healthy, dead(-50*second))},
			"Passed/: 1 node is excused",
		},

		"a rate limit lasts":   {[]look{at(time.Hour, trial(), cannotPull(limited))}, "Progressing/PodsUnavailable"},
		"a timeout gets time":  {[]look{at(0, trial(), cannotPull("i/o timeout"))}, "Progressing/PodsUnavailable"},
		"a timeout that lasts": {[]look{at(time.Hour, trial(), cannotPull("i/o timeout"))}, "Failed/ImagePullFailed"},
		"a back-off hides the rate limit": {
			[]look{at(0, trial(), cannotPull(limited)), at(time.Hour, trial(), cannotPull(bare))},
			"Progressing/PodsUnavailable: 0 of 1 nodes run a ready, current pod; node n0, pod p-n0: " + limited,
		},
		"or that the image is missing": {
			[]look{at(0, trial(), cannotPull("not found")), at(second, trial(), cannotPull(bare))},
			"Failed/ImagePullFailed",
		},

		"a pod crashes after its rollout": {
			[]look{
				at(0, proven, healthy),
				at(second, proven, all(unready, restarted(0, 0))),
				at(minute, proven, restarted(1, 0)),
			},
			"Passed/Restarting: node n0, pod p-n0: 1 restart; exit code 2",
		},
		"every node is dead": {[]look{at(0, proven, dead(time.Hour))}, "Blocked/AllNodesNotReady"},
		"and never had a pod": {
			[]look{at(0, proven, all(dead(time.Hour), podless))}, "Blocked/AllNodesNotReady",
		},
		"and is not meant to have one": {
			[]look{at(0, proven, all(dead(time.Hour), podless, tainted("gpu")))}, "NoEvidence/",
		},

		"a slow clock hides no crash": {
			[]look{at(0, trial(), healthy), at(minute, trial(), restarted(3, time.Hour))}, "Failed/CrashLooping",
		},
		"nor a lost node": {
			[]look{
				start,
				at(second, trial(), healthy, notReady(time.Hour)),
				at(minute, trial(), healthy, notReady(time.Hour)),
			},
			"Failed/NodesLost",
		},
		"a fast clock delays no loss": {
			[]look{at(0, trial(), healthy, notReady(-time.Hour)), at(minute, trial(), healthy, notReady(-time.Hour))},
			"Failed/NodesLost",
		},
	} {
		t.Run(name, func(t *testing.T) { check(t, follow(t, tc.looks...).Verdict, tc.want) })
	}
}

func TestAPodThatKeepsComingAndGoingFails(t *testing.T) {
	for name, cycle := range map[string]func(round int) []trait{
		"its probe flaps": func(int) []trait { return []trait{healthy, unready} },
		"between looks":   func(round int) []trait { return []trait{readyAt(time.Duration(round) * minute)} },
		"it is evicted":   func(round int) []trait { return []trait{replaced(types.UID(fmt.Sprint(round)))} },
	} {
		var looks []look
		for round := range repeatedSetbacks + 1 {
			if round == repeatedSetbacks-1 && follow(t, looks...).Verdict.Outcome == Failed {
				t.Errorf("%s: failed early", name)
			}
			for _, node := range cycle(round) {
				looks = append(looks, at(time.Duration(round)*minute, trial(), node))
			}
		}
		check(t, follow(t, looks...).Verdict, "Failed/PodsUnavailable: node n0 keeps losing its ready pod")
	}
}

func TestSteadySinceIsByTheControllersClock(t *testing.T) {
	for name, tc := range map[string]struct {
		looks []look
		want  time.Duration
	}{
		"a time in the future stays at when it was first seen": {
			[]look{at(0, trial(), readyAt(time.Hour)), at(minute, trial(), readyAt(time.Hour))}, 0,
		},
		"an ancient one that is new has just happened": {
			[]look{at(0, trial(), readyAt(-2*time.Hour)), at(minute, trial(), readyAt(-time.Hour))}, minute,
		},
		"a reboot does not start the soak again": {
			[]look{
				at(0, trial(), readyAt(-second), readyAt(-second)),
				at(minute, trial(), readyAt(-second), all(booted(1), readyAt(minute))),
			}, -second,
		},
	} {
		if got := follow(t, tc.looks...).Verdict.SteadySince.Sub(now); got != tc.want {
			t.Errorf("%s: steady since %s, want %s", name, got, tc.want)
		}
	}
}

func TestWhenAWatchEnds(t *testing.T) {
	proven, passed := Policy{Proven: true}, at(0, trial(), healthy)
	crashed := []look{at(0, proven, healthy), at(second, proven, all(unready, restarted(1, 0)))}
	for name, tc := range map[string]struct {
		looks    []look
		watching bool
	}{
		"a probation needs none while the totals stand": {[]look{passed, at(second, probation, healthy)}, false},
		"it keeps one once they have changed": {
			[]look{passed, at(second, probation, unready), at(minute, probation, healthy)}, true,
		},
		"until it is over": {
			[]look{passed, at(second, probation, unready), at(minute, proven, healthy)}, false,
		},
		"a pod that crashed is watched": {append(crashed, at(minute, proven, restarted(1, 0))), true},
		"until it has run stably": {
			append(crashed, at(11*minute, proven, restarted(1, 0))), false,
		},
		"a pod left on a tainted node is looked at once": {[]look{at(0, proven, tainted("gpu"))}, false},
	} {
		c := follow(t, tc.looks...)
		if c.State.Watching != tc.watching || (!tc.watching && c.Verdict.Recheck != 0) {
			t.Errorf("%s: watching is %t, with %+v", name, c.State.Watching, c.Verdict)
		}
	}
	if c := follow(t, at(0, proven), at(minute, proven)); c.NeedsNodes || c.NeedsPods {
		t.Error("a cluster without nodes is read again")
	}
}

func TestNodesThatJoinAreNoProgress(t *testing.T) {
	stuck, grown := judge(cluster(trial(), old, unready)), judge(cluster(trial(), old, unready, joined, joined))
	if grown.Progress != stuck.Progress || judge(cluster(trial(), old, healthy)).Progress <= stuck.Progress {
		t.Errorf("progress is %d, and %d with more nodes", stuck.Progress, grown.Progress)
	}
}

func surging(s snapshot) snapshot {
	s.ds.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.FromInt32(1))}
	return s
}

func TestASurge(t *testing.T) {
	check(t, judge(surging(cluster(trial("n0"), all(old, terminating, dead(time.Hour)), old))), "Progressing/")
	held := surging(cluster(trial(), all(draining, crashing), old))
	held.pairs[0].Old = &nodestate.Pod{Ready: true}
	check(t, judge(held), "Blocked/BlockedByDeadNodes")
	if held.awaitsPod() || !surging(cluster(trial(), old)).awaitsPod() || cluster(trial(), old).awaitsPod() {
		t.Error("want an old pod to await a new one only under a surge that has room")
	}
}

func TestRefusedPods(t *testing.T) {
	first := at(0, trial(), podless, old)
	if c := follow(t, first); c.NeedsRefusal || c.Verdict.Recheck != refusalDelay {
		t.Errorf("a pod that has just gone: got %+v", c.Verdict)
	}
	if follow(t, first, at(minute, trial(), healthy, podless)).NeedsRefusal {
		t.Error("asks about an update that advances")
	}
	c, then := follow(t, first, at(minute, trial(), podless, old)), now.Add(minute)
	if !c.NeedsRefusal {
		t.Fatal("does not ask about an overdue pod")
	}
	check(t, c.WithRefusal("", errors.New("forbidden"), then).Verdict,
		"Progressing/Progressing: 0 of 2 nodes run a ready, current pod; node n0: it has no pod; forbidden")
	c = c.WithRefusal("exceeded quota", nil, then)
	object, seen := observe(t, trial(), time.Hour, podless, old)
	if c = FromStatus(c.State, object, trial(), then).WithPods(seen, then); c.NeedsRefusal {
		t.Error("asks again at once")
	}
	check(t, c.Verdict, "Progressing/PodsRefused: the cluster refuses the pods: exceeded quota")
}
