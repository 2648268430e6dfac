package health

import (
	"cmp"
	"time"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// nodeHistory is what has happened on one node, and its objects no longer show.
type nodeHistory struct {
	// node is the node at the last look, and pod the last current pod that it had.
	node *nodestate.Node
	pod  *nodestate.Pod
	// ready is true if pod was ready at the last look.
	ready bool
	// interruptedRun is the highest InterruptedRun that pod has had.
	interruptedRun int32
	incidents      incidents
}

// incidents count what befell a node under a current pod, since its trial began.
type incidents struct {
	// A reboot shows in the node's boot ID, and in its pod's containers. Either may be seen first, or missed.
	newBoots, interruptions int32
	// plannedBoots followed a cordon or a graceful shutdown.
	plannedBoots int32
	// setbacks are the times that a ready pod turned unready or was replaced by another of its template.
	setbacks int32
	// lastSetback is the member's latest explanation of one.
	lastSetback string
}

func (i incidents) reboots() int32 { return max(i.newBoots, i.interruptions) }

// recall brings each node's history up to date, and puts back into pairs what the member has overwritten.
// With restart, the incidents so far are dropped.
func recall(
	before map[string]nodeHistory, pairs []nodestate.NodePods, restart bool, now time.Time,
) map[string]nodeHistory {
	after := make(map[string]nodeHistory, len(pairs))
	for i := range pairs {
		h := before[pairs[i].Node.Name]
		h.restore(&pairs[i])
		if restart {
			h = nodeHistory{}
		}
		h.note(pairs[i], now)
		after[h.node.Name] = h
	}
	return after
}

func (h *nodeHistory) restore(pair *nodestate.NodePods) {
	// The node controller overwrites "node is shutting down" once the kubelet is silent.
	if h.node != nil && h.node.ShuttingDown && !pair.Node.Ready {
		pair.Node = new(*pair.Node)
		pair.Node.ShuttingDown, pair.Node.Leaving = true, true
	}
	if pod := pair.Current; h.had(pod) && pod.Pull == nodestate.CauseUnstated && h.pod.Fault == nodestate.CannotPull {
		pair.Current = new(*pod)
		pair.Current.Pull, pair.Current.Detail = h.pod.Pull, h.pod.Detail
	}
}

func (h *nodeHistory) had(pod *nodestate.Pod) bool {
	return pod != nil && h.pod != nil && pod.UID == h.pod.UID
}

func (h *nodeHistory) note(pair nodestate.NodePods, now time.Time) {
	node, pod, count := pair.Node, pair.Current, &h.incidents
	if h.pod != nil && h.pod.Started && node.BootID != h.node.BootID && node.Created.Equal(h.node.Created) {
		count.newBoots++
		if h.node.Leaving {
			count.plannedBoots++
		}
	}
	ready := pod != nil && pod.Ready && !pod.Terminating
	if h.ready && !node.Leaving && (!ready || !h.had(pod) || !pod.Since.Equal(h.pod.Since)) {
		count.setbacks++
	}
	h.node, h.ready = node, ready
	if pod == nil {
		return
	}
	if count.setbacks > 0 && pod.Started {
		count.lastSetback = cmp.Or(pod.Detail, count.lastSetback)
	}
	if !h.had(pod) {
		h.interruptedRun = 0
		if now.Sub(pod.Created) > ProbationPeriod {
			// What befell a pod this old may have been long before its trial.
			h.interruptedRun = pod.InterruptedRun
		}
	}
	if pod.InterruptedRun > h.interruptedRun {
		count.interruptions++
		h.interruptedRun = pod.InterruptedRun
	}
	h.pod = pod
}
