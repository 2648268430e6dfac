package plan

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// Policy is a revision.Policy with its paths parsed.
type Policy struct {
	Adopt, RestartOnChange bool
	// OnDelete is true if the controller replaces the pods itself.
	OnDelete bool
	Ignore   []fieldpath.Path
}

func (p Policy) ignores(path fieldpath.Path) bool {
	return slices.ContainsFunc(p.Ignore, func(ignored fieldpath.Path) bool { return slices.Equal(ignored, path) })
}

// NewPolicy reads a Propagation's spec.
func NewPolicy(spec v1alpha1.PropagationSpec) (Policy, error) {
	return PolicyFor(nil, revision.PolicyOf(spec))
}

// PolicyFor returns the policy of a bundle, or the implied one if the bundle is nil or has none.
func PolicyFor(bundle *render.Bundle, implied revision.Policy) (Policy, error) {
	stored := bundle.PolicyOr(implied)
	policy := Policy{Adopt: stored.Adopt, RestartOnChange: !stored.KeepPods, OnDelete: stored.OnDelete}
	for _, text := range stored.IgnoreFields {
		path, err := fieldpath.Parse(text)
		if err != nil {
			return policy, fmt.Errorf("ignoreFields: %w", err)
		}
		policy.Ignore = append(policy.Ignore, path)
	}
	return policy, nil
}

// Outcome returns what writing a bundle would make of the member's DaemonSet, before the member's own defaults.
func Outcome(bundle *render.Bundle, implied revision.Policy, live *kube.Object) (*appsv1.DaemonSet, error) {
	policy, err := PolicyFor(bundle, implied)
	if err != nil {
		return nil, err
	}
	liveFields, err := fieldsOf(live)
	if err != nil {
		return nil, err
	}
	fields := bundle.Main().Object.Fields()
	for _, path := range policy.Ignore {
		fields = path.Carry(liveFields, fields)
	}
	var outcome appsv1.DaemonSet
	return &outcome, kjson.Unmarshal(digest.JSON(fields), &outcome)
}
