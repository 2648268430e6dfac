package worker

import (
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// Shared is the part of an Order that all members get. It never changes; the planner makes a new one.
type Shared struct {
	// Library holds the known revisions by name.
	Library      map[string]*render.Renderer
	Newest, Good string
	// Attempt changes with each retry, so that an earlier failure is not counted again.
	Attempt  string
	Sequence int64
	// Generation is the Propagation's.
	Generation int64
	Secrets    render.Secrets
	// Kinds has a Ref without a name for each kind of dependency in Library.
	Kinds []dependency.Ref
	// Namespace is the copy's.
	Namespace string
	Policy    plan.Policy
	Rollout   *v1alpha1.Rollout
	// PreferAdopted makes a Revert go to what adoption replaced, where that still applies.
	PreferAdopted bool
}

// Render returns a cluster's bundle of a revision, or nil if the revision is not known.
func (s *Shared) Render(revision string, cluster *clusters.Cluster) (*render.Bundle, error) {
	renderer := s.Library[revision]
	if renderer == nil {
		return nil, nil
	}
	bundle, err := renderer.For(render.Cluster{Name: cluster.Name, Labels: cluster.Labels, Annotations: cluster.Annotations, IsHost: cluster.IsHost})
	if err != nil {
		return nil, cause.Cause{Reason: v1alpha1.ReasonInvalidOverride, Message: err.Error()}
	}
	return bundle, nil
}

// Digest is the digest of a cluster's bundle of a revision, or empty if it has none.
func (s *Shared) Digest(revision string, cluster *clusters.Cluster) string {
	if bundle, _ := s.Render(revision, cluster); bundle != nil {
		return bundle.Digest
	}
	return ""
}

// Order says what one member should do about one Propagation. It is comparable.
type Order struct {
	*Shared
	Cluster *clusters.Cluster
	Move    rollout.Move
	// Remove, if set, overrides Move.
	Remove v1alpha1.DeletionPolicy
	// ReadOnly forbids every write.
	ReadOnly bool
	// Install gives the last good revision to a cluster that has none.
	Install bool
	OnTrial bool
	// CatchUp is true once a rollout has completed, with or without this cluster.
	CatchUp bool
	// Base is set if the member is the host and the base stands for its copy.
	Base *kube.Object
}

// Memory is what is known to be in a member without looking.
type Memory struct {
	// Revision is the copy's, or empty.
	Revision string
	// Partial is true if there is no copy, but there may be dependencies.
	Partial bool
}

// Holds reports whether there is something to remove.
func (m Memory) Holds() bool { return m.Revision != "" || m.Partial }

// Report is what came of an Order.
type Report struct {
	Order Order
	Memory
	// Digest is the bundle digest on the copy, and Intact is true if the cluster has all of that bundle.
	Digest string
	Intact bool
	// Marked and Adopted are revisions that the copy's marks name.
	Marked, Adopted string
	// Ahead is the copy's sequence, if that is above the order's.
	Ahead  int64
	Paused bool
	// Problem is why the order could not be carried out.
	Problem cause.Cause
	Note    cause.Cause
	// Health is about the copy. Warmth, if Warming, is about the pull of the newest revision's images.
	Health  health.Verdict
	Warming bool
	Warmth  health.Verdict
}
