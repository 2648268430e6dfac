package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// ProbationPeriod is how long after a cluster has passed a node's death may still come to light and count.
const ProbationPeriod = blameWindow + detectionDelay + notReadyConfirmation

const (
	// blameWindow is how long after its pod was replaced a node's death is put down to the new pod.
	blameWindow = 2 * time.Minute
	// detectionDelay is how long Kubernetes takes to call a silent node Unknown: a grace of 50
	// seconds, which it checks every 5.
	detectionDelay = 55 * time.Second
	// joinGrace is how long a node that joined after the template is excused.
	joinGrace = 5 * time.Minute
	// silentConfirmation is short, since Kubernetes has already waited most of a minute for a heartbeat.
	silentConfirmation = 3 * time.Second
	// notReadyConfirmation outlasts the gap that restarting a CNI can leave.
	notReadyConfirmation = 15 * time.Second
	// busyRegistryGrace is how long a pod may fail to pull from a registry that is only busy.
	busyRegistryGrace = 2 * time.Minute
	// crashWindow is how long a pod that is up again still counts as crashing.
	crashWindow = 2 * time.Minute
)

// busyRegistry lists what a pull error says when a retry may well succeed.
var busyRegistry = []string{
	"qps exceeded", "toomanyrequests", "too many requests", "timeout", "deadline exceeded",
	"connection reset", "unexpected eof", "bad gateway", "service unavailable", "registryunavailable",
}

// finding is one node's evidence against a template.
type finding struct{ reason, message string }

// excused reports whether the state of a node says nothing about the template.
func (j *judgement) excused(pair nodestate.NodePods) bool {
	node := pair.Node
	if node.Leaving {
		return true
	}
	if left := node.Created.Add(joinGrace).Sub(j.now); left > 0 && j.template.Hash != "" && node.Created.After(j.template.Arrived) {
		j.verdict.recheckIn(left)
		return true
	}
	switch {
	case node.Ready:
		return false
	case j.policy.Proven:
		return true
	case j.policy.HasBaseline:
		return j.baseline.Has(node.Name)
	}
	return !diedUnderCurrentPod(pair)
}

// diedUnderCurrentPod breaks a tie between timestamps, which are whole seconds,
// by whether the kubelet lived to start the pod.
func diedUnderCurrentPod(pair nodestate.NodePods) bool {
	pod := pair.Current
	return pod != nil && (pair.Node.Since.After(pod.Created) || (pair.Node.Since.Equal(pod.Created) && pod.Started))
}

// lostNode blames the template for an unexcused NotReady node. A node that an
// earlier template took down is not blamed on this one, which may be the cure.
func (j *judgement) lostNode(pair nodestate.NodePods) (finding, bool) {
	node, arrived := pair.Node, j.template.Arrived
	// After a rollback and a retry the pod that did it may be gone, but the
	// node still died after this template first came.
	untouched := pair.Current == nil && pair.Old != nil && !pair.Old.Created.After(arrived)
	diedSinceArrival := j.template.Hash != "" && !node.Since.Before(arrived) && !untouched
	if node.Ready || (!diedUnderCurrentPod(pair) && !diedSinceArrival) {
		return finding{}, false
	}
	confirmation := notReadyConfirmation
	if node.Silent {
		confirmation = silentConfirmation
	}
	if left := node.Since.Add(confirmation).Sub(j.now); left > 0 {
		j.verdict.recheckIn(left)
		return finding{}, false
	}
	message := fmt.Sprintf("node %s went NotReady under the new revision", node.Name)
	if pair.Current != nil {
		message = fmt.Sprintf("node %s went NotReady under the new pod %s", node.Name, pair.Current.Name)
	}
	return finding{v1alpha1.ReasonNodesLost, message}, true
}

// faultyPod blames the template for a current pod that crashes or cannot pull.
func (j *judgement) faultyPod(pair nodestate.NodePods) (finding, bool) {
	pod := pair.Current
	if pod == nil || pod.Terminating || pair.Node.Silent {
		return finding{}, false
	}
	where := fmt.Sprintf("node %s, pod %s: ", pair.Node.Name, pod.Name)
	switch {
	case pod.Fault == nodestate.Crashing:
		return finding{v1alpha1.ReasonCrashLooping, where + pod.Detail}, true
	case pod.Fault == nodestate.CannotPull && j.pullHasFailed(pod, pod.Detail):
		return finding{v1alpha1.ReasonImagePullFailed, where + pod.Detail}, true
	case j.policy.OnTrial && pod.Restarts-j.restartsBefore[pod.UID] >= nodestate.RepeatedCrashes:
		// Without a readiness probe, a pod is ready again between its crashes.
		left := pod.CrashedAt.Add(crashWindow).Sub(j.now)
		j.verdict.recheckIn(left)
		return finding{v1alpha1.ReasonCrashLooping, where + pod.LastCrash}, left > 0
	}
	return finding{}, false
}

func (j *judgement) pullHasFailed(pod *nodestate.Pod, cause string) bool {
	cause = strings.ToLower(cause)
	left := pod.Created.Add(busyRegistryGrace).Sub(j.now)
	if left > 0 && slices.ContainsFunc(busyRegistry, func(sign string) bool { return strings.Contains(cause, sign) }) {
		j.verdict.recheckIn(left)
		return false
	}
	return true
}
