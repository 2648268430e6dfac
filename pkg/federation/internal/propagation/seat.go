package propagation

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// seat is one cluster as one Propagation sees it.
type seat struct {
	cluster *clusters.Cluster
	// member is nil while the cluster is not connected. order and report are about this member only.
	member *worker.Member
	order  worker.Order
	report *worker.Report
	// memory outlasts connections, and through status restarts.
	memory worker.Memory
	// stored is the cluster's latest status, which stands until there is news of it.
	stored *v1alpha1.ClusterStatus
	// leftAt is when it was first seen to hold a copy that it should not.
	leftAt time.Time
	// placedAt is when it was placed while it had no copy, or zero if it was found with one.
	placedAt time.Time

	verdict
}

// verdict is what one pass makes of a seat.
type verdict struct {
	placed bool
	// isBase is true if the cluster is the host and the base stands for its copy.
	isBase  bool
	leaving bool
	// remove is true if the copy may go now.
	remove bool
	move   rollout.Move
	// want is the digest of its bundle of the newest revision, or empty because of invalid.
	want    string
	invalid cause.Cause
	// waiting is what keeps it from starting, outside the rollout.
	waiting cause.Cause
	current bool
}

func (s *seat) dismiss(key types.NamespacedName) {
	if s.member != nil && s.order.Shared != nil {
		s.member.Forget(key)
	}
}

// outstanding reports whether an answer is on its way.
func (s *seat) outstanding() bool {
	if s.member == nil {
		return !s.down()
	}
	return s.report == nil || s.report.Order != s.order
}

// down reports whether the cluster is known to be out of reach, rather than not tried yet.
func (s *seat) down() bool { return s.cluster.Connection == nil && s.cluster.Probed }

func (s *seat) paused() bool {
	return s.cluster.Annotations[v1alpha1.AnnotationPaused] == "true" || (s.report != nil && s.report.Paused)
}

func (s *seat) unjoining() bool { return s.cluster.Annotations[v1alpha1.AnnotationLeaving] == "true" }

// synced reports whether the cluster is seen to hold all of the newest revision.
func (s *seat) synced() bool {
	return s.report != nil && s.report.Intact && s.want != "" && s.report.Digest == s.want
}

func (p *pass) readMail() {
	mail := p.inbox.take()
	for _, rev := range mail.adopted {
		p.history.addStored(rev, p.history.numbers[rev.Name])
	}
	for op, names := range mail.writes {
		p.reporting.writes.add(op, names.UnsortedList()...)
	}
	for name, report := range mail.reports {
		s := p.seats[name]
		if s == nil || s.member == nil || report.Order.Cluster.Connection != s.member.Connection {
			continue
		}
		// An order that is still being carried out may write what this report does not know of.
		pending := report.Order != s.order && s.memory.Partial
		s.report, s.memory = report, report.Memory
		s.memory.Partial = s.memory.Revision == "" && (s.memory.Partial || pending)
		p.reporting.lastReport = p.now
	}
}

// seat lines up the registered clusters with what is known of them.
func (p *pass) seat() {
	// Asked first, so that a cluster which arrives meanwhile is in one answer or the other.
	arriving := len(p.seats) == 0 && p.registry.Arriving()
	registered := p.registry.Clusters()
	p.mu.RLock()
	members := make([]*worker.Member, len(registered))
	for i, cluster := range registered {
		if m := p.members[cluster.Name]; m != nil && m.Connection == cluster.Connection {
			members[i] = m
		}
	}
	p.mu.RUnlock()

	seats := make(map[string]*seat, len(p.seats))
	for i, cluster := range registered {
		p.unprobed = p.unprobed || (members[i] == nil && (!cluster.Probed || cluster.Connection != nil))
		if s := p.seatOf(cluster, members[i]); s != nil {
			seats[cluster.Name], p.seated = s, append(p.seated, s)
		}
	}
	for name, s := range p.seats {
		if seats[name] != s {
			s.dismiss(p.key)
		}
	}
	p.seats, p.unrecorded = seats, false
	if arriving && len(seats) == 0 {
		p.early = cause.New(v1alpha1.ReasonNoClusters, "the placement matches no cluster yet, but one is being registered")
		// A Secret that is deleted before it has a KubeFedCluster brings no event.
		p.wakeAt(p.now.Add(time.Second))
	}
}

// seatOf returns nil for a cluster that the Propagation has nothing to do with.
func (p *pass) seatOf(cluster *clusters.Cluster, m *worker.Member) *seat {
	s := p.seats[cluster.Name]
	placed := s != nil
	if p.spec.invalid.None() {
		placed = p.spec.placement.Has(cluster.Name, cluster.Labels)
	}
	if s == nil && placed && p.unrecorded {
		s = &seat{memory: worker.Memory{Partial: true}}
	}
	placed = placed && !p.deleting() && cluster.Annotations[v1alpha1.AnnotationLeaving] != "true"
	isBase := cluster.IsHost && p.spec.namespace == p.key.Namespace
	// A seat that has an order knows better than the watch, which lags behind a removal.
	unseen := (s == nil || s.member != m || s.order.Shared == nil) && m != nil && !isBase && m.HasCopy(p.key, p.spec.namespace)
	if s == nil {
		if !placed && !unseen {
			return nil
		}
		if s = new(seat); !unseen {
			s.placedAt = p.now
		}
	}
	if s.member != m {
		s.member, s.order, s.report = m, worker.Order{}, nil
	}
	switch {
	case isBase || cluster.Reason == clusters.ReasonDuplicate:
		s.memory = worker.Memory{}
	case unseen && !s.memory.Holds():
		s.memory.Partial = true
	}
	s.cluster, s.verdict = cluster, verdict{placed: placed, isBase: isBase}
	if !placed && !s.memory.Holds() {
		return nil
	}
	return s
}
