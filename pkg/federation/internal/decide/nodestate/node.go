package nodestate

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
)

// Node is what matters about a node.
type Node struct {
	Name    string
	Labels  map[string]string
	Taints  []corev1.Taint
	Created time.Time
	Ready   bool
	// Silent is true of a NotReady node whose kubelet does not report at all.
	Silent bool
	// Since is when the Ready condition last changed.
	Since time.Time
	// Leaving is true of a node that is cordoned, or about to be deleted.
	Leaving bool
}

// leavingTaints are put on a node by whatever is about to remove it.
var leavingTaints = []string{
	corev1.TaintNodeUnschedulable,
	corev1.TaintNodeOutOfService,
	"ToBeDeletedByClusterAutoscaler",
	"karpenter.sh/disrupted",
	"node.cloudprovider.kubernetes.io/shutdown",
}

// KeepNode reduces a node. It is false for one that cannot be decoded.
func KeepNode(o *kube.Object) (*Node, bool) {
	// The image list is most of a node, and is not decoded.
	parts, err := kube.As[struct {
		Spec   corev1.NodeSpec `json:"spec"`
		Status struct {
			Conditions []corev1.NodeCondition `json:"conditions"`
		} `json:"status"`
	}](o)
	if err != nil {
		return nil, false
	}
	n := &Node{
		Name:    o.Name,
		Labels:  o.Labels,
		Created: o.CreationTimestamp.Time,
		Silent:  true,
		Since:   o.CreationTimestamp.Time,
		Leaving: parts.Spec.Unschedulable || o.DeletionTimestamp != nil,
	}
	for _, taint := range parts.Spec.Taints {
		taint.TimeAdded = nil
		n.Taints = append(n.Taints, taint)
		n.Leaving = n.Leaving || slices.Contains(leavingTaints, taint.Key)
	}
	for _, c := range parts.Status.Conditions {
		if c.Type != corev1.NodeReady {
			continue
		}
		n.Ready, n.Silent = c.Status == corev1.ConditionTrue, c.Status == corev1.ConditionUnknown
		if !c.LastTransitionTime.IsZero() {
			n.Since = c.LastTransitionTime.Time
		}
	}
	return n, true
}

// Same reports whether two versions of a node differ in no more than a heartbeat. Either may be nil.
func (n *Node) Same(other *Node) bool {
	if n == nil || other == nil {
		return n == other
	}
	return n.Ready == other.Ready && n.Silent == other.Silent && n.Leaving == other.Leaving &&
		n.Since.Equal(other.Since) && n.Created.Equal(other.Created) &&
		slices.Equal(n.Taints, other.Taints) && maps.Equal(n.Labels, other.Labels)
}
