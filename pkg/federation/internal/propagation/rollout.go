package propagation

import (
	"cmp"
	"context"
	"fmt"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// arrived lifts the progress of a cluster that holds the revision above that of one still pulling its images.
const arrived = 1 << 24

// frozen reports whether there is nothing that could be rolled out.
func (p *pass) frozen() bool {
	return p.deleting() || p.base == nil || !p.spec.invalid.None() || p.history.library[p.source.newest] == nil
}

func (p *pass) decideRollout() {
	if p.frozen() {
		return
	}
	newest := p.source.newest
	waits := p.waits()
	// What the host's objects make is not the newest revision, so that must not spread further.
	held := p.obstacle
	p.obstacle = cmp.Or(p.obstacle, waits.problem)
	in := rollout.Input{Now: p.now, Revision: newest, Policy: p.spec.rollout, Controls: p.controls(newest)}
	known := &worker.Shared{Library: p.history.library, Newest: newest, Attempt: in.Controls.Request.ID}
	placed := make([]*seat, 0, len(p.seated))
	in.Clusters = make([]rollout.Cluster, 0, len(p.seated))
	for _, s := range p.seated {
		if !s.placed || s.isBase {
			continue
		}
		bundle, err := known.Render(newest, s.cluster)
		if s.invalid = cause.Of(err); bundle != nil {
			s.want = bundle.Digest
		}
		s.waiting = cmp.Or(held, waits.in(s.cluster))
		if s.waiting.None() && p.Admits != nil && p.generated() && !p.Admits(p.prop, s.cluster.Name) {
			s.waiting = cause.New(v1alpha1.ReasonWaitingForWave, "waiting for other clusters to finish pulling")
		}
		placed, in.Clusters = append(placed, s), append(in.Clusters, p.evidence(s, known))
	}
	decision := rollout.Decide(p.rollout, in)
	for i, s := range placed {
		s.move = decision.Moves[i]
	}
	next := decision.State
	if next.Revision != p.rollout.Revision || next.HandledRequest != p.rollout.HandledRequest || next.Stopped() != p.rollout.Stopped() {
		p.next.sequence++
	}
	p.next.rollout, p.commit = next, p.commit || decision.Commit
	p.wakeAt(decision.Wake)
}

// evidence says what a cluster shows about the newest revision.
func (p *pass) evidence(s *seat, known *worker.Shared) rollout.Cluster {
	c := rollout.Cluster{
		Name: s.cluster.Name, Wave: p.spec.waves.Of(s.cluster.Labels), Evidence: rollout.Working,
		Paused: s.paused(), Waiting: !s.waiting.None(), Cause: s.waiting, Installed: s.memory.Revision != "",
		Behind: p.rollout.LastGoodRevision != known.Newest && p.history.precedes(s.memory.Revision, p.rollout.LastGoodRevision),
	}
	r := s.report
	s.current = s.want != "" && (s.memory.Revision == p.source.newest || known.Digest(s.memory.Revision, s.cluster) == s.want || (r != nil && r.Digest == s.want))
	c.Current, c.Unchanged = s.current, s.current && known.Digest(p.rollout.LastGoodRevision, s.cluster) == s.want
	if r == nil {
		if c.Evidence = rollout.Unobserved; s.down() {
			c.Evidence, c.Cause = rollout.Unreachable, unreachable(s)
		}
		return c
	}
	c.Adopted = r.Adopted != ""
	// A report counts only if it came of an order for this revision and this attempt at it.
	tried := r.Order.Newest == known.Newest && r.Order.Attempt == known.Attempt && (r.Order.Move == rollout.Advance || r.Order.Move == rollout.Finish)
	// While a rollout is under way, totals are no evidence: it takes a look at pods and nodes.
	judged := (tried && r.Order.OnTrial) || p.prop.Spec.Rollout == nil ||
		(p.rollout.Revision == known.Newest && p.rollout.Phase == v1alpha1.PhaseComplete && !p.rollout.OnTrial(c.Name))
	switch {
	case tried && !r.Problem.None():
		if c.Cause = r.Problem; r.Problem.Final() {
			c.Evidence = rollout.Broken
		}
	case tried && r.Warming:
		if c.Cause, c.Progress = causeOf(r.Warmth), r.Warmth.Progress; r.Warmth.Outcome == health.Failed {
			c.Evidence = rollout.Broken
		}
	case s.synced() && judged:
		c.Evidence, c.Cause, c.Progress = evidenceOf(r.Health.Outcome), causeOf(r.Health), arrived+r.Health.Progress
		c.SteadySince = r.Health.SteadySince
	}
	return c
}

func evidenceOf(outcome health.Outcome) rollout.Evidence {
	switch outcome {
	case health.Passed:
		return rollout.Healthy
	case health.NoEvidence, health.Blocked:
		return rollout.Inconclusive
	case health.Failed:
		return rollout.Broken
	case health.Progressing:
	}
	return rollout.Working
}

func causeOf(v health.Verdict) cause.Cause { return cause.Cause{Reason: v.Reason, Message: v.Message} }

func unreachable(s *seat) cause.Cause {
	return cause.New(v1alpha1.ReasonUnreachable, "%s: %s", s.cluster.Reason, s.cluster.Message)
}

// catchUpSequence deals with a copy whose sequence is above ours. Either status
// was lost, or another leader has come after us and our view is stale. Only a
// view that the host confirms may overwrite the copy: the base by a live read,
// and the Propagation by the status write, which the Lease also fences.
func (p *pass) catchUpSequence(ctx context.Context) error {
	ahead := int64(0)
	for _, s := range p.seated {
		if s.report != nil {
			ahead = max(ahead, s.report.Ahead)
		}
	}
	if ahead <= p.next.sequence {
		return nil
	}
	base, err := p.host.Get(ctx, kube.DaemonSets, p.key.Namespace, p.key.Name)
	if err != nil && !kube.IsAbsent(err) {
		return fmt.Errorf("confirming the base: %w", err)
	}
	if !sameSource(base, p.base) {
		return fmt.Errorf("the watch of DaemonSet %s is behind the host", p.key)
	}
	p.next.sequence, p.commit = ahead, true
	return nil
}
