package fleet

import (
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// Connection says whether a cluster can be reached.
type Connection int

// The states of a connection.
const (
	// Connecting has not been tried yet.
	Connecting Connection = iota
	Connected
	Unreachable
)

// Cluster is the snapshot of one registered cluster, as one Propagation sees it.
type Cluster struct {
	Metadata   render.Cluster
	Connection Connection
	// NotReady is the KubeFedCluster's reason and message.
	NotReady cause.Cause
	// Duplicate is true of a second registration of some cluster.
	Duplicate bool
	// HeldBack is true while a WarmImage makes the cluster wait for its turn.
	HeldBack bool
	// Assigned and Observed are the latest of the cluster's present worker, or nil.
	Assigned *assignment.Assignment
	Observed *assignment.Observation
	// HasCopy is true if the cluster's watch shows a copy. It matters only while Assigned is nil.
	HasCopy bool
}

// cluster is one cluster that is placed or holds something, during one decision.
type cluster struct {
	snapshot *Cluster
	state    clusterState

	// placeClusters sets these. isBase is true of the host, if the base stands for its copy there.
	placed, isBase bool

	// decideRollout sets these. wanted is the digest of the cluster's bundle of the newest
	// revision, or "" because of invalid. current is true if the cluster has been given that bundle.
	wanted  string
	invalid cause.Cause
	current bool
	// waiting is what keeps the cluster from starting, outside the rollout.
	waiting cause.Cause
	move    rollout.Move

	// decideRemovals sets these. leaving is true if it holds something and should not, and remove if that may go now.
	leaving, remove bool

	// assign sets this if the cluster gets a new assignment.
	reassigned bool
}

func (c *cluster) name() string { return c.snapshot.Metadata.Name }
func (c *cluster) down() bool   { return c.snapshot.Connection == Unreachable }

func (c *cluster) paused() bool {
	return c.snapshot.Metadata.Paused() || (c.snapshot.Observed != nil && c.snapshot.Observed.Paused)
}

func (c *cluster) unjoining() bool {
	return c.snapshot.Metadata.Annotations[v1alpha1.AnnotationLeaving] == "true"
}

// synced reports whether the cluster is seen to hold all of the newest revision.
func (c *cluster) synced() bool {
	seen := c.snapshot.Observed
	return seen != nil && seen.Intact && c.wanted != "" && seen.Digest == c.wanted
}

// answered reports whether the worker's observation is about the assignment that it has.
func (c *cluster) answered() bool {
	assigned, seen := c.snapshot.Assigned, c.snapshot.Observed
	return assigned != nil && seen != nil && seen.Directive == assigned.Directive
}

// outstanding reports whether an observation is on its way.
func (c *cluster) outstanding() bool { return !c.down() && (c.reassigned || !c.answered()) }

func (c *cluster) unreachable() cause.Cause {
	return cause.New(v1alpha1.ReasonUnreachable, "%s: %s", c.snapshot.NotReady.Reason, c.snapshot.NotReady.Message)
}

// placeClusters returns the clusters that are placed or hold something.
func placeClusters(p *facts, previous State, in Snapshot) []*cluster {
	clusters := make([]*cluster, 0, len(previous.clusters))
	for i := range in.Clusters {
		if c := place(p, previous, &in.Clusters[i]); c.placed || c.state.installed.Any() {
			clusters = append(clusters, new(c))
		}
	}
	return clusters
}

// place says whether a cluster is placed, and brings what it is known to hold up to date.
func place(p *facts, previous State, snapshot *Cluster) cluster {
	metadata, object := snapshot.Metadata, p.in.Propagation
	state, known := previous.clusters[metadata.Name]
	c := cluster{snapshot: snapshot, state: state}
	// An invalid spec selects nothing new, and deselects nothing.
	selected := known
	if p.spec.invalid.None() {
		selected = p.spec.placement.Has(metadata.Name, metadata.Labels)
	}
	c.placed = selected && !p.deleting() && !c.unjoining()
	c.isBase = metadata.IsHost && MainCopy(object).Namespace == object.Namespace

	// A worker with an assignment knows better than the watch, which lags behind a removal.
	found := snapshot.HasCopy && snapshot.Assigned == nil && !c.isBase
	unrecorded := !known && selected && previous.unrecorded
	// The assignment that the worker has yet to answer may write what its last observation does not know of.
	unanswered := !c.answered() && state.installed.Partial()
	if snapshot.Observed != nil {
		c.state.installed = snapshot.Observed.Installed
	}
	switch {
	case c.isBase || snapshot.Duplicate:
		c.state.installed = c.state.installed.After(assignment.Emptied)
	case found || unrecorded || unanswered:
		c.state.installed = c.state.installed.After(assignment.MayHoldObjects)
	}
	if !known && !found && !unrecorded {
		c.state.placedAt = p.in.Now
	}
	return c
}
