package simulation

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

func (n *nodeWatcher) NotReady(ctx context.Context) ([]*nodestate.Node, error) {
	nodes, err := n.List(ctx)
	return slices.DeleteFunc(nodes, func(node *nodestate.Node) bool { return node.Ready }), err
}

// Refusal finds none, since a simulated member admits every pod.
func (n *nodeWatcher) Refusal(context.Context, *appsv1.DaemonSet) (string, error) {
	return "", n.connection.reach()
}
