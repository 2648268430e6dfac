package dependency

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"daemonfleet.io/daemonfleet/internal/kube"
)

func TestEachObjectComesAfterThoseThatItCanReferTo(t *testing.T) {
	want := []Ref{
		NewRef(kube.ClusterRoles, "", "z"),
		NewRef(kube.ConfigMaps, "a", "z"), NewRef(kube.ConfigMaps, "b", "a"), NewRef(kube.ConfigMaps, "b", "b"),
		NewRef(kube.CRDs, "", "z"), NewRef(kube.PriorityClasses, "", "z"), NewRef(kube.Roles, "a", "z"),
		NewRef(kube.Secrets, "a", "z"), NewRef(kube.ServiceAccounts, "a", "z"),
		NewRef(kube.ClusterRoleBindings, "", "a"), NewRef(kube.RoleBindings, "a", "a"),
		// A custom resource comes after its CRD, even if its kind has the name of a built-in one.
		{APIVersion: "example.com/v1", Kind: "Agent", Name: "a"}, {APIVersion: "example.com/v1", Kind: "Role", Name: "a"},
		{APIVersion: "example.com/v2", Kind: "Role", Name: "a"}, NewRef(kube.Services, "a", "a"),
	}
	rapid.Check(t, func(t *rapid.T) {
		query := Query{Include: rapid.Permutation(want).Draw(t, "include")}
		var got []Ref
		for _, need := range must(Discover(Pool{}, query)) {
			got = append(got, need.Ref)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
