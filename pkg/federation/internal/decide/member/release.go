package member

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
)

// Search asks whether the member has any object that matches.
type Search struct {
	Resource                 kube.Resource
	Namespace, LabelSelector string
	Match                    func(*kube.Object) bool
}

// Release says how to end a Propagation's use of one object.
type Release struct {
	// Orphan is true if the object stays, for good.
	Orphan bool
	// OtherUsers are searches of which any match makes the object stay too.
	OtherUsers []Search
}

// ReleaseOrder returns objects sorted so that each comes before those that it can refer to.
func ReleaseOrder(objects []*kube.Object) []*kube.Object {
	return slices.SortedFunc(slices.Values(objects), func(a, b *kube.Object) int {
		return dependency.Compare(dependency.RefOf(b), dependency.RefOf(a))
	})
}

// DecideRelease reports false for an object that is absent, is not ours, or is going already.
func DecideRelease(s *Snapshot, object *kube.Object, orphan bool) (Release, bool) {
	if !s.Owner.Owns(object) || object.DeletionTimestamp != nil {
		return Release{}, false
	}
	marks := drift.Read(object)
	// The last owner decides. The pods of other owners would count as users before that.
	last := len(marks.Owners) == 1
	switch {
	case orphan || (last && drift.Paused(object)):
		return Release{Orphan: true}, true
	case last && marks.Record.Inherited:
		return Release{OtherUsers: otherUsers(s, dependency.RefOf(object), marks)}, true
	}
	return Release{}, true
}

// otherUsers finds what else in the member needs an adopted object, as
// an operator needs the account and config that it shares with its agent.
func otherUsers(s *Snapshot, ref dependency.Ref, marks drift.Marks) (searches []Search) {
	switch {
	case ref.IsRole():
		// Our own bindings are released before their roles, so they do not count.
		binds := func(o *kube.Object) bool {
			binding, err := dependency.ParseBinding(o)
			return err != nil || binding.Role == ref
		}
		searches = append(searches, Search{Resource: kube.RoleBindings, Namespace: ref.Namespace, Match: binds})
		if ref.Is(kube.ClusterRoles) {
			searches = append(searches, Search{Resource: kube.ClusterRoleBindings, Match: binds})
		}
	case ref.IsBinding():
		for _, account := range (dependency.Binding{Subjects: marks.Record.Claims[s.Owner.Name].Subjects}).Accounts() {
			searches = append(searches, otherPodsUsing(s, account))
		}
	case ref.Is(kube.ConfigMaps, kube.ServiceAccounts, kube.PriorityClasses):
		searches = append(searches, otherPodsUsing(s, ref))
	}
	return searches
}

func otherPodsUsing(s *Snapshot, ref dependency.Ref) Search {
	ours := sets.New[dependency.Ref]()
	for _, c := range s.Copies {
		ours.Insert(c.Ref, PullerOf(c.Ref))
	}
	return Search{Resource: kube.Pods, Namespace: ref.Namespace, Match: func(o *kube.Object) bool {
		if ours.Has(controllerOf(o)) {
			return false
		}
		pod, err := kube.As[corev1.Pod](o)
		return err != nil || dependency.Uses(pod, ref)
	}}
}

// controllerOf returns the zero Ref for an object that has no controller.
func controllerOf(o *kube.Object) dependency.Ref {
	owner := metav1.GetControllerOfNoCopy(o)
	if owner == nil {
		return dependency.Ref{}
	}
	return dependency.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: o.Namespace, Name: owner.Name}
}
