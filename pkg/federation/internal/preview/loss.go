package preview

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/coverage"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/nodes"
)

// countLoss counts the nodes that a write to a DaemonSet would leave without a pod, as the brake does.
// after is what the member would make of the write, or nil if there is none.
func (r *Result) countLoss(ctx context.Context, client *kube.Client, live, after *kube.Object) error {
	if live == nil || after == nil {
		return nil
	}
	running, err := kube.As[appsv1.DaemonSet](live)
	if err != nil {
		return err
	}
	proposed, err := kube.As[appsv1.DaemonSet](after)
	if err != nil || !coverage.Reschedules(running, proposed) {
		return err
	}
	_, pairs, err := nodes.Read(ctx, client, live.Namespace, live.Name)
	if err != nil {
		return err
	}
	r.addLoss(running, proposed, pairs)
	return nil
}

// addLoss records the loss, and takes the pods that would go out of those that would restart.
func (r *Result) addLoss(running, proposed *appsv1.DaemonSet, pairs []nodestate.NodePods) {
	// PodRestarts comes from the DaemonSet's status, which counts only the eligible nodes that have a pod.
	var all, scheduled []*nodestate.Node
	for _, pair := range pairs {
		all = append(all, pair.Node)
		if pair.Fit == nodestate.Eligible && pair.Pod() != nil {
			scheduled = append(scheduled, pair.Node)
		}
	}
	r.Loss = coverage.Count(running, proposed, all)
	r.PodRestarts = max(0, r.PodRestarts-coverage.Count(running, proposed, scheduled).Lost)
}
