package propagation

import (
	"cmp"
	"context"
	"slices"

	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fleet"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// Members is the registered clusters. clusters.Registry describes Arriving and LiveLabels.
type Members interface {
	// List returns them sorted by name.
	List() []Member
	Len() int
	Arriving() bool
	LiveLabels(ctx context.Context, cluster string) (map[string]string, error)
}

// Member is one registered cluster.
type Member struct {
	Cluster *clusters.Cluster
	// Worker is nil while the cluster is not connected.
	Worker *worker.Worker
}

// gatherClusters reads what the registry and the workers know, which takes no request.
func (r *reconcile) gatherClusters(in *fleet.Snapshot) {
	members, admits := r.controller.members, r.controller.config.Admits
	paced := admits != nil && fleet.Generated(in.Propagation)
	mainCopy := fleet.MainCopy(in.Propagation).Key()
	// This is asked first, so that a cluster which arrives meanwhile is in one answer or the other.
	in.Arriving = !r.state.decided.HasClusters() && members.Arriving()
	r.members = members.List()
	in.Clusters = make([]fleet.Cluster, len(r.members))
	for i, m := range r.members {
		registered := m.Cluster
		c := fleet.Cluster{
			Metadata: render.Cluster{
				Name: registered.Name, Labels: registered.Labels, Annotations: registered.Annotations,
				IsHost: registered.IsHost,
			},
			NotReady:  cause.Cause{Reason: registered.Reason, Message: registered.Message},
			Duplicate: registered.Reason == clusters.ReasonDuplicate,
			HeldBack:  paced && !admits(in.Propagation, registered.Name),
		}
		switch {
		case m.Worker != nil:
			c.Connection = fleet.Connected
			c.Assigned, c.Observed = m.Worker.Latest(r.state.key)
			c.HasCopy = c.Assigned == nil && m.Worker.HasCopy(r.state.key, mainCopy)
		case registered.Probed && registered.Connection == nil:
			c.Connection = fleet.Unreachable
		}
		in.Clusters[i] = c
	}
}

// worker returns the Worker that the snapshot was read from, which the cluster must have had.
func (r *reconcile) worker(cluster string) *worker.Worker {
	i, _ := slices.BinarySearchFunc(r.members, cluster, func(m Member, name string) int {
		return cmp.Compare(m.Cluster.Name, name)
	})
	return r.members[i].Worker
}
