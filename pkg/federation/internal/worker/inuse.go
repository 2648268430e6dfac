package worker

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
)

// usedByOthers reports whether something else in the member needs an adopted
// object, as an operator needs the account and config that it shares with its agent.
func (a *attempt) usedByOthers(ctx context.Context, ref dependency.Ref, marks drift.Marks) (bool, error) {
	switch {
	case len(marks.Owners) > 1:
		// The last owner decides. The others' own pods would count as users here.
		return false, nil
	case ref.IsRole():
		return a.bound(ctx, ref)
	case ref.IsBinding():
		for _, account := range (dependency.Binding{Subjects: marks.Record.Claims[a.owner.Name].Subjects}).Accounts() {
			if used, err := a.usedByOtherPods(ctx, account); used || err != nil {
				return used, err
			}
		}
	case ref.Is(kube.ConfigMaps, kube.ServiceAccounts, kube.PriorityClasses):
		return a.usedByOtherPods(ctx, ref)
	}
	return false, nil
}

// bound relies on our own bindings being released before their roles.
func (a *attempt) bound(ctx context.Context, role dependency.Ref) (bool, error) {
	names := func(o *kube.Object) bool {
		binding, err := dependency.ParseBinding(o)
		return err != nil || binding.Role == role
	}
	found, err := a.anyOf(ctx, kube.RoleBindings, role.Namespace, names)
	if found || err != nil || role.Is(kube.Roles) {
		return found, err
	}
	return a.anyOf(ctx, kube.ClusterRoleBindings, "", names)
}

func (a *attempt) usedByOtherPods(ctx context.Context, ref dependency.Ref) (bool, error) {
	ours := []dependency.Ref{a.copyRef(), a.prewarmRef()}
	return a.anyOf(ctx, kube.Pods, ref.Namespace, func(o *kube.Object) bool {
		owner := metav1.GetControllerOf(o)
		if owner != nil && slices.Contains(ours, dependency.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: o.Namespace, Name: owner.Name}) {
			return false
		}
		pod, err := kube.As[corev1.Pod](o)
		return err != nil || dependency.Uses(pod, ref)
	})
}

func (a *attempt) anyOf(ctx context.Context, res kube.Resource, namespace string, match func(*kube.Object) bool) (bool, error) {
	found := false
	err := a.Connection.Client().Each(ctx, res, namespace, metav1.ListOptions{}, func(o *kube.Object) { found = found || match(o) })
	if err != nil {
		return false, fmt.Errorf("cannot list %s, to see what else uses an adopted object: %w", res, err)
	}
	return found, nil
}
