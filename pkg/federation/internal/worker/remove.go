package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
)

// discoverable are the kinds that a Propagation may have in a member without an include.
var discoverable = []kube.Resource{
	kube.RoleBindings, kube.ClusterRoleBindings, kube.Roles, kube.ClusterRoles,
	kube.ConfigMaps, kube.Secrets, kube.ServiceAccounts, kube.PriorityClasses, kube.Services,
}

// drain lets a deleted copy's pods shut down with their config and rights in place.
type drain struct {
	selector string
	until    time.Time
}

const drainPoll = 300 * time.Millisecond

// remove deletes or orphans everything of the Propagation's in the cluster. It reads only live.
func (a *attempt) remove(ctx context.Context) error {
	a.forgetHealth()
	var err error
	if a.copy, err = a.read(ctx, a.copyRef(), true); err != nil {
		return err
	}
	marks := a.marks()
	if marks.Fleet != "" && a.memory.Revision == "" {
		a.memory = Memory{Revision: marks.Revision, Partial: marks.Revision == ""}
	}
	a.report.Paused = a.Cluster.Annotations[v1alpha1.AnnotationPaused] == "true" || (marks.Fleet != "" && drift.Paused(a.copy))
	if marks.Sequence > a.Sequence {
		a.report.Ahead = marks.Sequence
	}
	if !a.mayWrite() {
		return nil
	}
	puller, err := a.read(ctx, a.prewarmRef(), true)
	if err == nil {
		err = a.dropPrewarm(ctx, puller)
	}
	if err != nil {
		return err
	}
	// A copy that someone has taken over by hand still needs its dependencies.
	orphan := a.Remove == v1alpha1.DeletionOrphan || (a.copy != nil && drift.Read(a.copy).Fleet == "" && a.memory.Holds())
	if !orphan && marks.Fleet != "" {
		if a.drain, err = drainOf(a.copy); err != nil {
			return err
		}
	}
	if err := a.release(ctx, a.copy, orphan); err != nil {
		return err
	}
	a.memory = Memory{Partial: true}
	return a.removeDependencies(ctx, orphan)
}

func drainOf(object *kube.Object) (drain, error) {
	daemonSet, err := kube.As[appsv1.DaemonSet](object)
	if err != nil {
		return drain{}, err
	}
	grace := ptr.Deref(daemonSet.Spec.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	// A pod on a dead node never ends, so the wait is bounded.
	return drain{metav1.FormatLabelSelector(daemonSet.Spec.Selector), time.Now().Add(time.Duration(min(grace, 3600)+5) * time.Second)}, nil
}

func (a *attempt) removeDependencies(ctx context.Context, orphan bool) error {
	owned, err := a.listOwned(ctx)
	if err != nil {
		return err
	}
	if len(owned) > 0 && !orphan && time.Now().Before(a.drain.until) {
		pods := 0
		err := a.Connection.Client().Each(ctx, kube.Pods, a.Namespace, metav1.ListOptions{LabelSelector: a.drain.selector}, func(pod *kube.Object) {
			if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == kube.DaemonSets.Kind && owner.Name == a.key.Name {
				pods++
			}
		})
		if err != nil || pods > 0 {
			a.recheckIn(drainPoll)
			return err
		}
	}
	for _, object := range owned {
		if err := a.release(ctx, object, orphan); err != nil {
			return err
		}
	}
	a.memory = Memory{}
	return nil
}

// listOwned does not rely on revisions alone, which are gone when the host's namespace is.
func (a *attempt) listOwned(ctx context.Context) ([]*kube.Object, error) {
	client, resources := a.Connection.Client(), slices.Clone(discoverable)
	for _, kind := range a.Kinds {
		res, err := client.Resolve(ctx, kind.APIVersion, kind.Kind)
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		if err == nil && !slices.Contains(resources, res) {
			resources = append(resources, res)
		}
	}
	var owned []*kube.Object
	for _, res := range resources {
		err := client.Each(ctx, res, "", metav1.ListOptions{LabelSelector: v1alpha1.LabelManaged + "=true"}, func(o *kube.Object) {
			if a.owner.Owns(o) {
				owned = append(owned, o)
			}
		})
		// Nothing is written of a kind that cannot be listed, so only one in use matters.
		unused := !slices.Contains(a.Kinds, dependency.NewRef(res, "", ""))
		if err != nil && (!unused || !apierrors.IsForbidden(err)) {
			return nil, fmt.Errorf("cannot list %s: %w", res, err)
		}
	}
	slices.SortFunc(owned, func(x, y *kube.Object) int { return dependency.Compare(dependency.RefOf(y), dependency.RefOf(x)) })
	return owned, nil
}
