package health

import (
	"context"
	"fmt"

	"github.com/golang/glog"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// replace deletes pods that were chosen from a cache, and so makes sure that
// the reasons for choosing them still hold.
func (m *Monitor) replace(ctx context.Context, sub *subject, ds *appsv1.DaemonSet, pods []*nodestate.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	client := m.conn.Client()
	live, err := client.Get(ctx, kube.DaemonSets, ds.Namespace, ds.Name)
	if err != nil {
		return fmt.Errorf("reading the DaemonSet before replacing a pod: %w", err)
	}
	if live.UID != ds.UID || live.Generation != ds.Generation || live.Annotations[v1alpha1.AnnotationPaused] == "true" {
		return nil // The event for that change is on its way.
	}
	for _, pod := range pods {
		// The version covers the labels, so a pod that has just become the leader is spared.
		unchanged := &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
		err := client.Delete(ctx, kube.Pods, ds.Namespace, pod.Name, metav1.DeleteOptions{Preconditions: unchanged})
		switch {
		case apierrors.IsConflict(err) || kube.IsAbsent(err):
			return nil
		case err != nil:
			if !apierrors.IsForbidden(err) {
				// The pod may be gone all the same, and only a new list is sure to show it.
				m.unwatch(sub)
			}
			return fmt.Errorf("replacing pod %s on node %s: %w", pod.Name, pod.Node, err)
		}
		glog.V(1).Infof("Replacing pod %s/%s on node %s", ds.Namespace, pod.Name, pod.Node)
		sub.deleted[pod.UID] = struct{}{}
	}
	return nil
}

// markDeleted shows our own deletions in a list from a cache that may not have
// seen them, so that no budget is spent twice.
func (sub *subject) markDeleted(pods []*nodestate.Pod) {
	unseen := map[types.UID]struct{}{}
	for i, pod := range pods {
		if _, deleted := sub.deleted[pod.UID]; deleted && !pod.Terminating {
			terminating := *pod
			terminating.Terminating = true
			pods[i], unseen[pod.UID] = &terminating, struct{}{}
		}
	}
	sub.deleted = unseen
}
