package dependency

import (
	"cmp"

	rbacv1 "k8s.io/api/rbac/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
)

// Binding is what RoleBindings and ClusterRoleBindings have in common.
type Binding struct {
	Role     Ref
	Subjects []rbacv1.Subject
}

// ParseBinding reads a binding of either kind, and fills in the namespaces that it implies.
func ParseBinding(o *kube.Object) (Binding, error) {
	typed, err := kube.As[rbacv1.RoleBinding](o)
	if err != nil {
		return Binding{}, err
	}
	binding := Binding{Role: NewRef(kube.ClusterRoles, "", typed.RoleRef.Name), Subjects: typed.Subjects}
	if typed.RoleRef.Kind == kube.Roles.Kind {
		binding.Role = NewRef(kube.Roles, o.Namespace, typed.RoleRef.Name)
	}
	for i, subject := range binding.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			binding.Subjects[i].Namespace = cmp.Or(subject.Namespace, o.Namespace)
		}
	}
	return binding, nil
}

// Accounts returns the ServiceAccounts among the subjects.
func (b Binding) Accounts() []Ref {
	var accounts []Ref
	for _, subject := range b.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			accounts = append(accounts, NewRef(kube.ServiceAccounts, subject.Namespace, subject.Name))
		}
	}
	return accounts
}
