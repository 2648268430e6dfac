package nodestate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// NodePods is one node, and what the DaemonSet has on it.
type NodePods struct {
	Node *Node
	Fit  Fit
	// Taint keeps the pod off a Tainted node.
	Taint *corev1.Taint
	// Current and Old are the pods of the present and of any other template.
	// Both are set during a surge. Either may be terminating.
	Current, Old *Pod
	// Available is true if the node is Ready and Pod has been ready for minReadySeconds.
	Available bool
	// AvailableIn is how long a ready Pod has yet to stay so.
	AvailableIn time.Duration
}

// Snapshot is a member's nodes, and the pods and present template of one of its DaemonSets.
type Snapshot struct {
	Template Template
	Nodes    []*Node
	Pods     []*Pod
}

// Pair returns every node with its pods, sorted by name. Pods of deleted nodes are left out.
func Pair(ds *appsv1.DaemonSet, seen Snapshot, now time.Time) []NodePods {
	placement := placementOf(&ds.Spec.Template.Spec)
	pairs := make([]NodePods, len(seen.Nodes))
	byNode := make(map[string]*NodePods, len(seen.Nodes))
	for i, node := range seen.Nodes {
		pairs[i].Node = node
		pairs[i].Fit, pairs[i].Taint = placement.fit(node)
		byNode[node.Name] = &pairs[i]
	}
	for _, pod := range seen.Pods {
		switch pair := byNode[pod.Node]; {
		case pair == nil:
		case seen.Template.Made(pod):
			pair.Current = survivor(pair.Current, pod)
		default:
			pair.Old = survivor(pair.Old, pod)
		}
	}
	minReady := time.Duration(ds.Spec.MinReadySeconds) * time.Second
	for i := range pairs {
		pair := &pairs[i]
		if pod := pair.Pod(); pod != nil && pod.Ready && !pod.Terminating && pair.Node.Ready {
			if minReady > 0 {
				pair.AvailableIn = max(pod.Since.Add(minReady).Sub(now), 0)
			}
			pair.Available = pair.AvailableIn == 0
		}
	}
	slices.SortFunc(pairs, func(a, b NodePods) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	return pairs
}

// survivor picks, of two pods on one node, the one that Kubernetes keeps.
func survivor(a, b *Pod) *Pod {
	switch {
	case a == nil:
		return b
	case a.Terminating != b.Terminating:
		if a.Terminating {
			return b
		}
		return a
	case cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) > 0:
		return b
	}
	return a
}

// Pod is the current pod, or else the old one, or nil.
func (s NodePods) Pod() *Pod { return cmp.Or(s.Current, s.Old) }

// Wanted reports whether the node should run a pod whenever it is Ready.
func (s NodePods) Wanted() bool { return s.Fit == Eligible || s.Fit == Sidelined }

// Done reports whether the node runs an available pod of the present template.
func (s NodePods) Done() bool { return s.Available && s.Current != nil }

// Down reports whether the node uses up a rolling update's budget. As in
// Kubernetes, a pod does so even on a node that is no longer eligible.
func (s NodePods) Down() bool { return !s.Available && (s.Fit == Eligible || s.Pod() != nil) }

// Describe names the node and its pod, and says what keeps the node from being done.
func (s NodePods) Describe() string {
	if pod := s.Pod(); pod != nil {
		return fmt.Sprintf("node %s, pod %s: %s", s.Node.Name, pod.Name, s.Explain())
	}
	return fmt.Sprintf("node %s: %s", s.Node.Name, s.Explain())
}

// Explain says what keeps a wanted node from being done.
func (s NodePods) Explain() string {
	pod := s.Pod()
	switch {
	case !s.Node.Ready:
		return "the node is NotReady"
	case pod == nil:
		return "it has no pod"
	case pod.Terminating:
		return "the pod is terminating"
	case !pod.Ready || pod.Fault != 0:
		return cmp.Or(pod.Detail, "the pod is not ready")
	case s.Current == nil:
		return "the pod is of an older template"
	}
	return "the pod has not been ready for minReadySeconds"
}
