package health

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// reportDelay is how late a change may be reported before its timestamp is put down to a slow clock.
const reportDelay = 10 * time.Second

// stamp is a time as a member reported it, and as it was by the controller's clock.
type stamp struct{ reported, local time.Time }

type nodeStamps struct {
	created, since stamp
	ready          bool
}

type podStamps struct {
	created, began, since, crashed stamp
	wasReady                       bool
}

// timeline puts a member's timestamps on the controller's clock. Each node has a clock of its own, and
// any may be wrong: a time in the future would never end a wait, and one in the past would hide a crash.
type timeline struct {
	// checked is when the member was last looked at, or zero.
	checked time.Time
	// ahead is how far the member's control plane is known to be ahead.
	ahead   time.Duration
	arrived stamp
	nodes   map[string]nodeStamps
	pods    map[types.UID]podStamps
}

// place dates a timestamp once. One that is new since the last look must lie between then and now.
func (t *timeline) place(known stamp, reported, now time.Time) stamp {
	local := reported
	switch {
	case reported.IsZero():
	case reported.Equal(known.reported):
		return known
	case t.checked.IsZero():
		local = reported.Add(-t.ahead)
	case reported.Before(t.checked.Add(-reportDelay)):
		local = now
	}
	if local.After(now) {
		local = now
	}
	return stamp{reported, local}
}

// correct returns the snapshot with local times, and the timeline for the next look.
func (t timeline) correct(seen nodestate.Snapshot, now time.Time) (nodestate.Snapshot, timeline) {
	if arrived := seen.Template.Arrived; !arrived.Equal(t.arrived.reported) {
		// A template that returns has its first arrival time, however old that is.
		t.ahead = max(arrived.Sub(now), 0)
		t.arrived = stamp{arrived, arrived.Add(-t.ahead)}
	}
	next := timeline{
		checked: now, ahead: t.ahead, arrived: t.arrived,
		nodes: make(map[string]nodeStamps, len(seen.Nodes)), pods: make(map[types.UID]podStamps, len(seen.Pods)),
	}
	local := nodestate.Snapshot{
		Template: seen.Template,
		Nodes:    make([]*nodestate.Node, len(seen.Nodes)), Pods: make([]*nodestate.Pod, len(seen.Pods)),
	}
	local.Template.Arrived = t.arrived.local
	for i, node := range seen.Nodes {
		local.Nodes[i], next.nodes[node.Name] = t.correctNode(node, now)
	}
	for i, pod := range seen.Pods {
		local.Pods[i], next.pods[pod.UID] = t.correctPod(pod, now)
	}
	return local, next
}

func (t *timeline) correctNode(node *nodestate.Node, now time.Time) (*nodestate.Node, nodeStamps) {
	s, known := t.nodes[node.Name]
	s.created = t.place(s.created, node.Created, now)
	// A node that goes from False to Unknown gets a new timestamp, but has been down all along.
	if !known || s.ready || node.Ready {
		s.since = t.place(s.since, node.Since, now)
	}
	s.ready = node.Ready
	if !s.created.local.Equal(node.Created) || !s.since.local.Equal(node.Since) {
		node = new(*node)
		node.Created, node.Since = s.created.local, s.since.local
	}
	return node, s
}

func (t *timeline) correctPod(pod *nodestate.Pod, now time.Time) (*nodestate.Pod, podStamps) {
	s := t.pods[pod.UID]
	s.created = t.place(s.created, pod.Created, now)
	s.since = t.place(s.since, pod.Since, now)
	s.crashed = t.place(s.crashed, pod.CrashedAt, now)
	if !s.wasReady {
		s.began, s.wasReady = t.place(s.began, pod.Began, now), pod.Ready
	}
	if !s.created.local.Equal(pod.Created) || !s.since.local.Equal(pod.Since) ||
		!s.crashed.local.Equal(pod.CrashedAt) || !s.began.local.Equal(pod.Began) {
		pod = new(*pod)
		pod.Created, pod.Since = s.created.local, s.since.local
		pod.CrashedAt, pod.Began = s.crashed.local, s.began.local
	}
	return pod, s
}
