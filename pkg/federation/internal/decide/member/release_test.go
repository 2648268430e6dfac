package member

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
)

// owned returns an object with the marks of the Propagations named.
func owned(o *kube.Object, inherited bool, owners ...string) *kube.Object {
	marks := drift.Marks{Fleet: owner.Fleet, Owners: owners}
	marks.Record.Inherited = inherited
	marks.Record.Claims = map[string]drift.Claim{owner.Name: {Subjects: []rbacv1.Subject{
		{Kind: rbacv1.ServiceAccountKind, Namespace: "accounts", Name: "agent"},
	}}}
	return stamp(o, marks)
}

func objectOf(res kube.Resource, name string) *kube.Object {
	return parse(`{apiVersion: %s, kind: %s, metadata: {namespace: "%s", name: %s}}`,
		res.APIVersion(), res.Kind, dependency.NewRef(res, "ns", name).Namespace, name)
}

func TestDecideRelease(t *testing.T) {
	config := configMap("config", "")
	paused := set(config, "true", "metadata", "annotations", v1alpha1.AnnotationPaused)
	adopted := func(res kube.Resource) *kube.Object { return owned(objectOf(res, "a"), true, owner.Name) }
	workloads := func(namespace string) string {
		return strings.ReplaceAll("release unless Pod/@ unless DaemonSet/@ unless ReplicaSet/@ unless Deployment/@ "+
			"unless StatefulSet/@ unless Job/@ unless CronJob/@ unless ReplicationController/@", "@", namespace)
	}
	for name, tc := range map[string]struct {
		object *kube.Object
		orphan bool
		want   string
	}{
		"an absent object needs nothing":      {nil, false, "nothing"},
		"nor does the member's own":           {config, false, "nothing"},
		"nor another Propagation's":           {owned(config, false, "ns/other"), true, "nothing"},
		"nor one that is being deleted":       {terminating(owned(config, false, owner.Name)), false, "nothing"},
		"one that we made may have users too": {owned(config, false, owner.Name), false, workloads("ns")},
		"orphaning asks no questions":         {adopted(kube.ConfigMaps), true, "orphan"},
		"a paused object stays":               {owned(paused, false, owner.Name), false, "orphan"},
		"unless it has another owner":         {owned(paused, false, owner.Name, "ns/other"), false, "release"},
		"only the last owner looks for users": {owned(config, true, owner.Name, "ns/other"), false, "release"},

		"workloads may use a ConfigMap": {adopted(kube.ConfigMaps), false, workloads("ns")},
		"or ServiceAccount": {
			adopted(kube.ServiceAccounts), false, workloads("ns") + " unless Secret/ns",
		},
		"or, in any namespace, PriorityClass":  {adopted(kube.PriorityClasses), false, workloads("")},
		"or the account of an adopted binding": {adopted(kube.ClusterRoleBindings), false, workloads("accounts")},
		"a Role may be bound in its namespace": {adopted(kube.Roles), false, "release unless RoleBinding/ns"},
		"a ClusterRole may be bound anywhere": {
			adopted(kube.ClusterRoles), false, "release unless RoleBinding/ unless ClusterRoleBinding/",
		},
		"accounts and Ingresses name Secrets": {
			adopted(kube.Secrets), false, workloads("ns") + " unless ServiceAccount/ns unless Ingress/ns",
		},
		"Ingresses name Services": {
			adopted(kube.Services), false, workloads("ns") + " unless Ingress/ns",
		},
		"the users of other kinds cannot be found": {adopted(kube.Ingresses), false, "release"},
	} {
		release, due := DecideRelease(newScene().read(), tc.object, tc.orphan)
		got := "nothing"
		if release.Orphan {
			got = "orphan"
		} else if due {
			got = "release"
		}
		for _, search := range release.OtherUsers {
			got += " unless " + search.Resource.Kind + "/" + search.Namespace
		}
		equal(t, name, got, tc.want)
	}
}

func TestWhoElseUsesAnAdoptedObject(t *testing.T) {
	const mounts = "volumes: [{name: v, configMap: {name: a}}]"
	binding := func(roleRef string) *kube.Object {
		return parse(`{kind: RoleBinding, metadata: {namespace: ns, name: b}, roleRef: %s}`, roleRef)
	}
	for name, tc := range map[string]struct {
		adopted kube.Resource
		user    *kube.Object
		want    bool
	}{
		"another workload's pod": {kube.ConfigMaps, podOf("operator", mounts), true},
		"a pod without a controller": {
			kube.ConfigMaps, parse(`{metadata: {namespace: ns}, spec: {%s}}`, mounts), true,
		},
		"a pod that cannot be read":         {kube.ConfigMaps, podOf("operator", "volumes: 1"), true},
		"not one that does not mount it":    {kube.ConfigMaps, podOf("operator", ""), false},
		"not the copy's own":                {kube.ConfigMaps, podOf("agent", mounts), false},
		"not its puller's":                  {kube.ConfigMaps, podOf(PullerOf(agentRef).Name, mounts), false},
		"a binding of the role":             {kube.Roles, binding("{kind: Role, name: a}"), true},
		"a binding that cannot be read":     {kube.Roles, binding("1"), true},
		"not one of a namesake ClusterRole": {kube.Roles, binding("{kind: ClusterRole, name: a}"), false},
	} {
		release, _ := DecideRelease(newScene().read(), owned(objectOf(tc.adopted, "a"), true, owner.Name), false)
		equal(t, name, release.OtherUsers[0].Match(tc.user), tc.want)
	}
}

func TestReleaseOrderPutsUsersFirst(t *testing.T) {
	var objects []*kube.Object
	for _, res := range []kube.Resource{
		kube.Secrets, kube.Roles, kube.Services, kube.ServiceAccounts, kube.RoleBindings, kube.Deployments,
	} {
		objects = append(objects, objectOf(res, "a"))
	}
	var kinds []string
	for _, o := range ReleaseOrder(objects) {
		kinds = append(kinds, o.Kind)
	}
	equal(t, "order", strings.Join(kinds, " "), "Deployment Service RoleBinding ServiceAccount Secret Role")
}
