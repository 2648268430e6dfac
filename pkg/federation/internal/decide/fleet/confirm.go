package fleet

import (
	"errors"
	"fmt"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/placement"
)

// RemovalCheck says what to read from the host's API server before copies go, since the watches may lag.
// The Propagation and its CRD are always read.
type RemovalCheck struct {
	// Base is true if the copies go because the base has.
	Base bool
	// Clusters go because their labels no longer match.
	Clusters []string

	decidedFrom *v1alpha1.Propagation
	placement   placement.Placement
}

// LiveHost holds the answers to a RemovalCheck.
type LiveHost struct {
	Uninstalling bool
	Propagation  *v1alpha1.Propagation
	// Base is nil if it is absent, or was not asked for.
	Base *kube.Object
	// Labels has an entry for each of RemovalCheck.Clusters.
	Labels map[string]map[string]string
}

// removalCheck returns nil unless some worker is about to be told to remove its copy.
func removalCheck(p *facts, clusters []*cluster) *RemovalCheck {
	var check *RemovalCheck
	for _, c := range clusters {
		assigned := c.snapshot.Assigned
		if !c.remove || c.snapshot.Connection != Connected || (assigned != nil && assigned.Directive.Remove != "") {
			continue
		}
		if check == nil {
			check = &RemovalCheck{Base: !p.deleting() && p.baseDeleted()}
			check.decidedFrom, check.placement = p.in.Propagation, p.spec.placement
		}
		if !p.deleting() && !p.baseDeleted() && !c.unjoining() {
			check.Clusters = append(check.Clusters, c.name())
		}
	}
	return check
}

// Confirm returns nil if the reason for the removal still holds.
func (c *RemovalCheck) Confirm(live LiveHost) error {
	switch {
	case live.Uninstalling:
		return errors.New("removing nothing, since the CRDs are being deleted")
	case live.Propagation.UID != c.decidedFrom.UID || live.Propagation.Generation != c.decidedFrom.Generation:
		return errors.New("removing nothing until the watch of the Propagation has caught up")
	case live.Base != nil:
		return errors.New("removing nothing, since the host has the base again")
	}
	for _, name := range c.Clusters {
		if c.placement.Has(name, live.Labels[name]) {
			return fmt.Errorf("removing nothing, since the labels of cluster %s match the placement again", name)
		}
	}
	return nil
}

// Unconfirmed returns the assignments that go out in place of d.Assignments if RemovalCheck is not confirmed.
// A removal that is under way goes on, and where one was to start, nothing is written.
func (d Decision) Unconfirmed(in Snapshot) (safe []assignment.Assignment) {
	for _, next := range d.Assignments {
		i, _ := findCluster(in.Clusters, next.Cluster.Name)
		previous := in.Clusters[i].Assigned
		if next.Directive.Remove != "" && (previous == nil || previous.Directive.Remove == "") {
			next.Directive.Remove, next.Directive.ReadOnly = "", true
		}
		if previous == nil || !next.Repeats(*previous) {
			safe = append(safe, next)
		}
	}
	return safe
}
