// Package assignment holds the values that pass between the two sides of the controller.
// The host side gives each member's worker an Assignment per Propagation, and reads back
// an Observation. Both are compared by value, and neither is changed once handed over.
package assignment

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// Assignment says what one member should hold for one Propagation. It stays in force until
// the next one, so the worker repairs drift without the host side.
type Assignment struct {
	Directive Directive
	Inputs    Inputs
	Cluster   render.Cluster
	// Base is set if the member is the host, where the base stands for its copy.
	Base *kube.Object
	// Since is when Directive.Newest or Directive.Move last changed.
	Since time.Time
	// Installed is what the host side knew the member to hold. A worker
	// starts from that of its first Assignment, and keeps track itself from then on.
	Installed Installed
}

// Directive is what an Assignment asks for. It is comparable.
type Directive struct {
	// Serial rises with each Assignment that a worker gets for the Propagation.
	Serial int64
	// Generation is the Propagation's, and Sequence is the number that the copies are marked with.
	Generation, Sequence int64
	// BaseUID and BaseGeneration are those of Assignment.Base.
	BaseUID        types.UID
	BaseGeneration int64
	// Newest is the newest revision, and Good the last that completed its rollout.
	Newest, Good string
	// Attempt changes with each retry of the rollout, so that an earlier failure is not counted again.
	Attempt string
	Move    rollout.Move
	// Remove, if set, overrides Move.
	Remove v1alpha1.DeletionPolicy
	// ReadOnly forbids every write.
	ReadOnly bool
	// Install gives the last good revision to a cluster that has none.
	Install bool
	// OnTrial is true while the cluster's health can fail the rollout.
	OnTrial bool
	// CatchUp is true once a rollout has completed, with or without this cluster.
	CatchUp bool
	// PreferAdopted makes a Revert go to what adoption replaced, where that still applies.
	PreferAdopted bool
}

// Inputs are what a Directive is carried out with. All members share their maps and slices.
type Inputs struct {
	Revisions render.Library
	Secrets   render.Secrets
	// DaemonSets names the copies in the member. The one that has the Propagation's name is last.
	DaemonSets []dependency.Ref
	// Kinds has a Ref without a name for each kind of dependency that a revision may have left in the member.
	Kinds   []dependency.Ref
	Policy  plan.Policy
	Rollout *v1alpha1.Rollout
}

// Repeats reports whether a tells a worker nothing that previous did not. The rest of Inputs
// follows from the revisions and the Propagation's generation, and a pruned revision is no news.
func (a Assignment) Repeats(previous Assignment) bool {
	a.Directive.Serial = previous.Directive.Serial
	for name := range a.Inputs.Revisions {
		if previous.Inputs.Revisions[name] == nil {
			return false
		}
	}
	return a.Directive == previous.Directive && a.Cluster.Equal(previous.Cluster) &&
		a.Inputs.Secrets.Equal(previous.Inputs.Secrets) &&
		(a.Base == nil || a.Base.ResourceVersion == previous.Base.ResourceVersion)
}

// Observation is what came of an Assignment. It is comparable.
type Observation struct {
	// Directive is that of the Assignment which was carried out.
	Directive Directive
	Installed Installed
	// Digest is the bundle digest on the copy, and Intact is true if the cluster has all of that bundle.
	Digest string
	Intact bool
	// Adopted is the revision that holds what adoption replaced.
	Adopted string
	// Ahead is the copy's sequence, if that is above the Directive's.
	Ahead  int64
	Paused bool
	// Cause is why the Assignment could not be carried out. Note is worth telling, and stops nothing.
	Cause, Note cause.Cause
	Health      health.Verdict
	// Warming is true while the cluster pulls the newest revision's images, and Warmth says how that goes.
	Warming bool
	Warmth  health.Verdict
}
