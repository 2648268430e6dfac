package revision

import (
	"slices"

	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// Policy holds the fields of a Propagation's spec that change what is written
// without being an object. Its JSON is a stored format, and its zero value is the default.
type Policy struct {
	IgnoreFields []string `json:"ignoreFields,omitempty"`
	// KeepPods is true if a changed dependency restarts no pod.
	KeepPods bool `json:"keepPods,omitempty"`
	// OnDelete is true if the controller replaces the pods itself.
	OnDelete bool `json:"onDelete,omitempty"`
	Adopt    bool `json:"adopt,omitempty"`
	// Reset is true of the default policy where revisions without a policy have another. It writes
	// nothing, and only keeps the bundles of the two from having one digest.
	Reset bool `json:"reset,omitempty"`
}

// PolicyOf reads a Propagation's spec.
func PolicyOf(spec v1alpha1.PropagationSpec) Policy {
	return Policy{
		IgnoreFields: slices.Compact(slices.Sorted(slices.Values(spec.IgnoreFields))),
		KeepPods:     spec.Dependencies != nil && !ptr.Deref(spec.Dependencies.RestartOnChange, true),
		OnDelete:     spec.Rollout != nil && spec.Rollout.PodOrder != nil,
		Adopt:        spec.ConflictPolicy == v1alpha1.ConflictAdopt,
	}
}

// Equal reports whether both policies write the same.
func (p Policy) Equal(other Policy) bool {
	return slices.Equal(p.IgnoreFields, other.IgnoreFields) &&
		p.KeepPods == other.KeepPods && p.OnDelete == other.OnDelete && p.Adopt == other.Adopt
}

// IsDefault reports whether none of the fields is set.
func (p Policy) IsDefault() bool { return p.Equal(Policy{}) && !p.Reset }
