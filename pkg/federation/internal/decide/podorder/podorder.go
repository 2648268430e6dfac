// Package podorder chooses which pods of an OnDelete DaemonSet to replace next.
//
// It keeps no state. Every step follows from the pods and their labels as they
// are, so a roll resumes after a restart and follows a leader that moves.
package podorder

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// unreadyGrace is how long an old pod that runs but is not ready may recover
// before it is replaced out of turn. A missed probe must not cost the leader.
const unreadyGrace = 30 * time.Second

type stage int

const (
	first stage = iota
	rest
	last
)

// Order is a parsed PodOrder.
type Order struct {
	firstNodes, lastPods labels.Selector
	maxUnavailable       intstr.IntOrString
}

// Parse checks the selectors of a PodOrder. An absent one matches nothing.
func Parse(spec *v1alpha1.PodOrder) (*Order, error) {
	firstNodes, err := metav1.LabelSelectorAsSelector(spec.FirstNodes)
	if err != nil {
		return nil, fmt.Errorf("podOrder.firstNodes: %w", err)
	}
	lastPods, err := metav1.LabelSelectorAsSelector(spec.LastPods)
	if err != nil {
		return nil, fmt.Errorf("podOrder.lastPods: %w", err)
	}
	return &Order{firstNodes, lastPods, *intstr.ValueOrDefault(spec.MaxUnavailable, intstr.FromInt32(1))}, nil
}

// Budget is how many pods may be unavailable at once. It is at least one.
func (o *Order) Budget(pairs []nodestate.NodePods) int {
	eligible := 0
	for _, pair := range pairs {
		if pair.Fit == nodestate.Eligible {
			eligible++
		}
	}
	budget, _ := intstr.GetScaledValueFromIntOrPercent(&o.maxUnavailable, eligible, true) // The schema admits no other form.
	return max(budget, 1)
}

// Step is what to do now.
type Step struct {
	// Replace lists the pods to delete.
	Replace []*nodestate.Pod
	// Recheck is when time alone may change the answer, or zero.
	Recheck time.Duration
}

// Next chooses the pods to delete. An available pod is chosen only within the
// budget, and only when every earlier stage is replaced and available.
func (o *Order) Next(pairs []nodestate.NodePods, now time.Time) Step {
	pairs = slices.Clone(pairs)
	slices.SortStableFunc(pairs, func(a, b nodestate.NodePods) int { return cmp.Compare(o.stage(a), o.stage(b)) })
	budget := o.Budget(pairs)
	step := repairs(pairs, budget, now)

	open := last
	for _, pair := range pairs {
		if pair.Down() {
			budget--
		}
		// A NotReady node uses up budget, but would hold its stage open for ever.
		if pair.Node.Ready && (pair.Down() || replaceable(pair)) {
			open = min(open, o.stage(pair))
		}
	}
	for _, pair := range pairs {
		if budget > 0 && pair.Available && replaceable(pair) && o.stage(pair) == open {
			step.Replace = append(step.Replace, pair.Old)
			budget--
		}
	}
	return step
}

// repairs chooses old pods that are down already, or they would use up the
// budget and no fix could arrive. They are replaced no faster than their
// replacements come up, so a bad template does not spread this way either.
func repairs(pairs []nodestate.NodePods, budget int, now time.Time) Step {
	for _, pair := range pairs {
		if pair.Down() && !replaceable(pair) && !pair.Node.Silent {
			budget--
		}
	}
	var step Step
	for _, pair := range pairs {
		// A silent kubelet would never finish the deletion.
		if budget <= 0 || pair.Available || pair.AvailableIn > 0 || pair.Node.Silent || !replaceable(pair) {
			continue
		}
		if wait := graceLeft(pair, now); wait > 0 {
			step.Recheck = min(cmp.Or(step.Recheck, wait), wait)
			continue
		}
		step.Replace = append(step.Replace, pair.Old)
		budget--
	}
	return step
}

func graceLeft(pair nodestate.NodePods, now time.Time) time.Duration {
	pod := pair.Old
	switch {
	case pod.Fault != 0 || !pod.Started:
		return 0
	case pod.Ready:
		return pair.Node.Since.Add(unreadyGrace).Sub(now)
	}
	return pod.Since.Add(unreadyGrace).Sub(now)
}

// replaceable leaves a node with two pods to the DaemonSet controller.
func replaceable(pair nodestate.NodePods) bool {
	return pair.Old != nil && !pair.Old.Terminating && pair.Current == nil
}

// stage puts a leader last even on a first node.
func (o *Order) stage(pair nodestate.NodePods) stage {
	switch pod := pair.Pod(); {
	case pod != nil && o.lastPods.Matches(labels.Set(pod.Labels)):
		return last
	case o.firstNodes.Matches(labels.Set(pair.Node.Labels)):
		return first
	}
	return rest
}
