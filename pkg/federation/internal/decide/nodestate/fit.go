package nodestate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Fit says whether a node should run a DaemonSet's pod.
type Fit int

// The ways in which a node fits, or does not.
const (
	// Eligible nodes are those that the DaemonSet counts as desired.
	Eligible Fit = iota
	// Sidelined nodes would be eligible but for the taints that mark them
	// NotReady. They vanish from the DaemonSet's totals, which then look fine.
	Sidelined
	// Tainted nodes have some other taint that the pod does not tolerate.
	Tainted
	// Unselected nodes fail the node name, node selector or node affinity.
	Unselected
)

// implied are the tolerations that Kubernetes gives every DaemonSet's pod.
var implied = []corev1.Toleration{
	tolerate(corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute),
	tolerate(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute),
	tolerate(corev1.TaintNodeDiskPressure, corev1.TaintEffectNoSchedule),
	tolerate(corev1.TaintNodeMemoryPressure, corev1.TaintEffectNoSchedule),
	tolerate(corev1.TaintNodePIDPressure, corev1.TaintEffectNoSchedule),
	tolerate(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule),
}

func tolerate(key string, effect corev1.TaintEffect) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
}

type placement struct {
	nodeName    string
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
}

func placementOf(spec *corev1.PodSpec) placement {
	p := placement{
		nodeName:    spec.NodeName,
		affinity:    nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec}),
		tolerations: slices.Concat(spec.Tolerations, implied),
	}
	if spec.HostNetwork {
		p.tolerations = append(p.tolerations, tolerate(corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule))
	}
	return p
}

// fit also returns the taint that keeps the pod off a Tainted node.
func (p placement) fit(n *Node) (Fit, *corev1.Taint) {
	// Like Kubernetes, this takes an affinity that does not parse as not matching.
	selected, _ := p.affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}})
	if !selected || (p.nodeName != "" && p.nodeName != n.Name) {
		return Unselected, nil
	}
	fit := Eligible
	for i := range n.Taints {
		switch taint := &n.Taints[i]; {
		case taint.Effect == corev1.TaintEffectPreferNoSchedule || p.tolerates(taint):
		case taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable,
			taint.Key == corev1.TaintNodeNetworkUnavailable && !n.Ready:
			fit = Sidelined
		default:
			return Tainted, taint
		}
	}
	return fit, nil
}

// tolerates allows the comparison operators: a member without them would have refused the DaemonSet.
func (p placement) tolerates(taint *corev1.Taint) bool {
	return slices.ContainsFunc(p.tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(klog.Logger{}, taint, true)
	})
}
