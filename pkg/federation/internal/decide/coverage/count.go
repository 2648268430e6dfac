// Package coverage treats nodes that would lose their pod as a removal. Count
// says what a change would cost one cluster, and Decide whether it may go ahead.
package coverage

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// Loss is what one bundle would cost one cluster. It is comparable.
type Loss struct {
	// Of is the bundle's digest.
	Of string
	// Nodes should run a pod now, and Lost of those no longer would.
	Nodes, Lost int32
	// Error says why they could not be counted.
	Error string
}

// Total reports whether no node would keep its pod.
func (l Loss) Total() bool { return l.Lost > 0 && l.Lost == l.Nodes }

// Reschedules reports whether two DaemonSets may choose different nodes.
func Reschedules(running, proposed *appsv1.DaemonSet) bool {
	scheduling := func(pod *corev1.PodSpec) corev1.PodSpec {
		return corev1.PodSpec{
			NodeName: pod.NodeName, NodeSelector: pod.NodeSelector, Affinity: pod.Affinity,
			Tolerations: pod.Tolerations, HostNetwork: pod.HostNetwork,
		}
	}
	before, after := scheduling(&running.Spec.Template.Spec), scheduling(&proposed.Spec.Template.Spec)
	return !equality.Semantic.DeepEqual(before, after)
}

// Count compares the nodes that two DaemonSets choose. Nodes that are gained make up for none that are lost.
func Count(running, proposed *appsv1.DaemonSet, nodes []*nodestate.Node) (loss Loss) {
	seen := nodestate.Snapshot{Nodes: nodes}
	after := nodestate.Pair(proposed, seen, time.Time{})
	for i, before := range nodestate.Pair(running, seen, time.Time{}) {
		if !before.Wanted() {
			continue
		}
		loss.Nodes++
		if !after[i].Wanted() {
			loss.Lost++
		}
	}
	return loss
}
