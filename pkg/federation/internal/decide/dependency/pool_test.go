package dependency

import (
	"testing"

	"daemonfleet.io/daemonfleet/internal/kube"
)

func TestBinds(t *testing.T) {
	const agent = "{kind: ServiceAccount, namespace: ns, name: agent}"
	for name, tc := range map[string]struct {
		res            kube.Resource
		name, subjects string
		want           bool
	}{
		"a ClusterRoleBinding that names the account": {kube.ClusterRoleBindings, "b", "{kind: User}, " + agent, true},
		"a RoleBinding in its namespace":              {kube.RoleBindings, "b", agent, true},
		"one that leaves the namespace implied":       {kube.RoleBindings, "b", "{kind: ServiceAccount, name: agent}", true},
		"not one that another tenant could have made": {kube.RoleBindings, "other/b", agent, false},
		"not one of a namesake elsewhere": {
			kube.RoleBindings, "b", "{kind: ServiceAccount, namespace: other, name: agent}", false,
		},
		"not one of a user of that name": {
			kube.RoleBindings, "b", "{kind: User, namespace: ns, name: agent}", false,
		},
		"not one of the account's group": {
			kube.ClusterRoleBindings, "b", `{kind: Group, name: "system:serviceaccounts"}`, false,
		},
		"not one that cannot be decoded":     {kube.RoleBindings, "b", "1", false},
		"not another kind that has subjects": {kube.ConfigMaps, "b", agent, false},
	} {
		o := object(tc.res, tc.name, "subjects: ["+tc.subjects+"]")
		if got := Binds(o, NewRef(kube.ServiceAccounts, "ns", "agent")); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
