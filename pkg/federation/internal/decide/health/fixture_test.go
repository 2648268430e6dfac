package health

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/podorder"
)

var (
	now     = time.Unix(1e9, 0)
	arrived = ago(time.Minute)
)

func ago(d time.Duration) time.Time { return now.Add(-d) }

// host is a node and its pod. It starts out healthy and current.
type host struct {
	node *nodestate.Node
	pod  *nodestate.Pod
}

type trait func(*host)

func all(traits ...trait) trait {
	return func(h *host) {
		for _, apply := range traits {
			apply(h)
		}
	}
}

func healthy(*host)       {}
func podless(h *host)     { h.pod = nil }
func unready(h *host)     { h.pod.Ready = false }
func terminating(h *host) { h.pod.Terminating = true }
func draining(h *host)    { h.node.Leaving = true }
func joined(h *host)      { h.node.Created = ago(10 * time.Second) }

func old(h *host) {
	h.pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], h.pod.Created = "old", ago(time.Hour)
}

func crashing(h *host) {
	h.pod.Ready, h.pod.Fault, h.pod.Detail = false, nodestate.Crashing, "exit code 1"
}

func cannotPull(cause string) trait {
	return func(h *host) {
		h.pod.Ready, h.pod.Fault, h.pod.Detail = false, nodestate.CannotPull, cause
		h.pod.Pull = nodestate.CauseOfPull(cause)
	}
}

func restarted(times int32, last time.Duration) trait {
	return func(h *host) { h.pod.Restarts, h.pod.CrashedAt, h.pod.LastCrash = times, ago(last), "exit code 2" }
}

func tainted(key string) trait {
	return func(h *host) {
		h.node.Taints = append(h.node.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func notReady(since time.Duration) trait {
	return func(h *host) {
		h.node.Ready, h.node.Since = false, ago(since)
		if h.pod != nil {
			h.pod.Ready = false
		}
	}
}

// dead is a node as the node controller leaves it: tainted out of the totals.
func dead(since time.Duration) trait {
	return all(notReady(since), tainted(corev1.TaintNodeUnreachable), func(h *host) { h.node.Silent = true })
}

// cluster builds nodes n0, n1, ... and a DaemonSet whose totals agree with them.
func cluster(policy Policy, traits ...trait) snapshot {
	var nodes []*nodestate.Node
	var pods []*nodestate.Pod
	for i, apply := range traits {
		name := fmt.Sprint("n", i)
		h := host{
			&nodestate.Node{Name: name, Ready: true, Created: ago(24 * time.Hour), Since: ago(24 * time.Hour)},
			&nodestate.Pod{
				Name: "p-" + name, UID: types.UID(name), Node: name, Ready: true, Started: true,
				Created: ago(50 * time.Second), Labels: map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: "new"},
			},
		}
		apply(&h)
		if nodes = append(nodes, h.node); h.pod != nil {
			pods = append(pods, h.pod)
		}
	}
	s := snapshot{ds: &appsv1.DaemonSet{}, template: nodestate.Template{Hash: "new", Arrived: arrived}, policy: policy, now: now}
	s.pairs = nodestate.Pair(s.ds, nodestate.Snapshot{Template: s.template, Nodes: nodes, Pods: pods}, now)
	if policy.PodOrder != nil {
		s.ds.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
		s.order, _ = podorder.Parse(policy.PodOrder)
	}
	status := &s.ds.Status
	for _, pair := range s.pairs {
		pod := pair.Pod()
		if pair.Fit != nodestate.Eligible {
			status.NumberMisscheduled += one(pod != nil)
			continue
		}
		status.DesiredNumberScheduled++
		status.CurrentNumberScheduled += one(pod != nil)
		status.UpdatedNumberScheduled += one(pair.Current != nil && pair.Old == nil)
		status.NumberReady += one(pod != nil && pod.Ready)
		status.NumberAvailable = status.NumberReady
	}
	return s
}

func one(holds bool) int32 {
	if holds {
		return 1
	}
	return 0
}
