package nodestate

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
)

// Read takes a census once, without a watch. If the cluster has no such
// DaemonSet, it is nil and only the Node of each slot means anything.
func Read(ctx context.Context, client *kube.Client, namespace, name string) (*appsv1.DaemonSet, []NodePods, error) {
	nodes, err := ReadNodes(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	object, err := client.Get(ctx, kube.DaemonSets, namespace, name)
	if kube.IsAbsent(err) {
		return nil, Take(&appsv1.DaemonSet{}, Template{}, nodes, nil, time.Now()), nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading DaemonSet %s/%s: %w", namespace, name, err)
	}
	ds, err := kube.As[appsv1.DaemonSet](object)
	if err != nil {
		return nil, nil, err
	}
	template, err := ReadTemplate(ctx, client, ds)
	if err != nil {
		return nil, nil, err
	}
	selector, err := Selector(ds)
	if err != nil {
		return nil, nil, err
	}
	pods, err := list(ctx, client, kube.Pods, namespace, selector, KeepPods(ds.UID))
	if err != nil {
		return nil, nil, err
	}
	return ds, Take(ds, template, nodes, pods, time.Now()), nil
}

// ReadNodes lists a cluster's nodes.
func ReadNodes(ctx context.Context, client *kube.Client) ([]*Node, error) {
	return list(ctx, client, kube.Nodes, "", "", KeepNode)
}

func list[T any](ctx context.Context, client *kube.Client, res kube.Resource, namespace, selector string, keep func(*kube.Object) (T, bool)) ([]T, error) {
	var kept []T
	err := client.Each(ctx, res, namespace, metav1.ListOptions{LabelSelector: selector}, func(o *kube.Object) {
		if value, ok := keep(o); ok {
			kept = append(kept, value)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", res, err)
	}
	return kept, nil
}
