package fleet

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/util/retry"
)

// Timings are the delays of a pool's kubelets, and of the node controller.
type Timings struct {
	// NodeGrace is how long after its last heartbeat a node goes Unknown.
	NodeGrace time.Duration
	// A crashed container is restarted after FirstRestart, and then after SecondRestart,
	// which doubles up to MaxRestart.
	FirstRestart, SecondRestart, MaxRestart time.Duration
}

var (
	// RealTimings are Kubernetes' defaults.
	RealTimings = Timings{NodeGrace: 50 * time.Second, SecondRestart: 10 * time.Second, MaxRestart: 5 * time.Minute}
	// QuickTimings keep the shape and shorten the times. A pool starts with them.
	QuickTimings = Timings{
		NodeGrace: 2 * time.Second, FirstRestart: firstRestartDelay, SecondRestart: 2 * firstRestartDelay,
		MaxRestart: 20 * time.Second,
	}
)

// nextRestart returns the back-off that follows delay.
func (t Timings) nextRestart(delay time.Duration) time.Duration {
	return min(max(2*delay, t.SecondRestart), t.MaxRestart)
}

// bootPause is how long after a boot the containers start.
const bootPause = 1500 * time.Millisecond

// SetTimings applies to the pods that start, and the nodes that stop, from now on.
func (p *Pool) SetTimings(t Timings) {
	p.kubelets.mu.Lock()
	defer p.kubelets.mu.Unlock()
	p.timings = t
}

// Kill stops a node without notice. The node and its pods read as before until NodeGrace is over.
func (p *Pool) Kill(name string) error {
	return p.change(name, func(node *simulatedNode) {
		if node.unknownAt.IsZero() {
			node.unknownAt = time.Now().Add(p.timings.NodeGrace)
			p.kubelets.queue.AddAfter(nodeKeyPrefix+name, p.timings.NodeGrace)
		}
	})
}

// Shutdown is a graceful shutdown. The kubelet reports that the node is shutting down and ends its pods,
// and then the node stops as with Kill.
func (p *Pool) Shutdown(ctx context.Context, name string) error {
	err := p.editStatus(ctx, name, func(status *corev1.NodeStatus) {
		status.Conditions = readyCondition(true, time.Now())
		ready := &status.Conditions[0]
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "KubeletNotReady", "node is shutting down"
	})
	if err != nil {
		return err
	}
	err = p.Edit(ctx, name, func(node *corev1.Node) {
		setTaint(node, corev1.TaintNodeNotReady, true, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
	})
	if err != nil {
		return err
	}
	if err := p.change(name, func(node *simulatedNode) { node.shuttingDown = true }); err != nil {
		return err
	}
	return p.Kill(name)
}

// Reboot starts a node anew, whether it runs or has stopped. It gets another boot ID, and each container
// that ran is reported as ended for an unknown reason and is restarted.
func (p *Pool) Reboot(ctx context.Context, name string) error {
	err := p.editStatus(ctx, name, func(status *corev1.NodeStatus) {
		status.NodeInfo.BootID = string(uuid.NewUUID())
		if status.Conditions[0].Status != corev1.ConditionTrue {
			status.Conditions = readyCondition(true, time.Now())
		}
	})
	if err != nil {
		return err
	}
	err = p.change(name, func(node *simulatedNode) {
		node.down, node.shuttingDown, node.unknownAt, node.booted = false, false, time.Time{}, time.Now()
	})
	if err != nil {
		return err
	}
	return p.setOutageTaints(ctx, name, false)
}

// noticeSilence is the node controller's part when a node's grace is over.
func (k *kubelets) noticeSilence(ctx context.Context, name string) error {
	k.mu.Lock()
	node := *k.nodes[name]
	k.mu.Unlock()
	switch left := time.Until(node.unknownAt); {
	case node.deleted || node.unknownAt.IsZero():
		return nil
	case left > 0:
		k.queue.AddAfter(nodeKeyPrefix+name, left)
		return nil
	}
	return node.pool.SetReady(ctx, false, name)
}

func (p *Pool) setOutageTaints(ctx context.Context, name string, unreachable bool) error {
	return p.Edit(ctx, name, func(node *corev1.Node) {
		setTaint(node, corev1.TaintNodeNotReady, false)
		setTaint(node, corev1.TaintNodeUnreachable, unreachable,
			corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
	})
}

func (p *Pool) editStatus(ctx context.Context, name string, edit func(*corev1.NodeStatus)) error {
	nodes := p.kubelets.client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(&node.Status)
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// shutDownStatus is what a kubelet reports of a pod that it ends for a shutdown.
func shutDownStatus(pod *corev1.Pod, now time.Time) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	status.Phase, status.Reason = corev1.PodFailed, "Terminated"
	status.Message = "Pod was terminated in response to imminent node shutdown."
	setPodCondition(&status, corev1.PodReady, false, "PodFailed", "", now)
	for i := range status.ContainerStatuses {
		s := &status.ContainerStatuses[i]
		if running := s.State.Running; running != nil {
			s.Ready, s.Started = false, new(false)
			s.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: 143, Reason: "Error", StartedAt: running.StartedAt, FinishedAt: stamp(now),
			}}
		}
	}
	return status
}

// rebooted returns the run that follows a boot.
func (r *podRun) rebooted(pod *corev1.Pod, booted time.Time) *podRun {
	next := *r
	next.started, next.interrupted = booted, map[string]corev1.ContainerStatus{}
	lists := [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses}
	for _, statuses := range lists {
		for _, s := range statuses {
			if s.ContainerID == "" {
				continue
			}
			ended := &corev1.ContainerStateTerminated{
				ExitCode: 255, Reason: "Unknown", StartedAt: stamp(r.started), FinishedAt: stamp(booted),
				ContainerID: s.ContainerID,
			}
			s.Ready, s.Started, s.State = false, new(false), corev1.ContainerState{Terminated: ended}
			next.interrupted[s.Name] = s
		}
	}
	return &next
}

// killsNodeAt returns when a ready pod takes its node down, or the zero time.
func (r *podRun) killsNodeAt(status corev1.PodStatus) time.Time {
	for _, s := range status.ContainerStatuses {
		if b := r.behaviors[s.Name]; b.KillNode && s.Ready {
			return r.started.Add(b.Pull + b.ReadyAfter + b.KillNodeAfter)
		}
	}
	return time.Time{}
}
