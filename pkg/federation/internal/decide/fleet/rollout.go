package fleet

import (
	"cmp"
	"slices"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/change"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// arrived lifts the progress of a cluster that holds the revision above that of one still pulling its images.
const arrived = 1 << 24

var (
	waitingForTurn = cause.New(v1alpha1.ReasonWaitingForWave, "waiting for other clusters to finish pulling")
	dropping       = cause.New(v1alpha1.ReasonProgressing,
		"what the revision drops goes after the removal grace, and the cluster is judged then")
	capturing = cause.New(v1alpha1.ReasonUnknownRevision, "reading what runs here, to be able to return to it")
)

// findWanted finds what the newest revision would give each cluster in the rollout, and what it waits for.
func findWanted(p *facts, state rollout.State, clusters []*cluster, waits waits) {
	if p.frozen() {
		return
	}
	for _, c := range clusters {
		part := state.Clusters[c.name()]
		// A cluster that has started stays in its wave while it has the revision, even if it has left the placement.
		lingers := part.Begun() && !state.Completed(p.source.newest) && !c.unjoining() &&
			p.digest(c.state.grants.Held()) == part.Wanted
		if c.isBase || (!c.placed && !lingers) {
			continue
		}
		c.inWaves = true
		bundle, err := p.history.Revisions.Bundle(p.source.newest, c.snapshot.Metadata)
		c.wanted, c.invalid = bundle, cause.Of(err)
		findTarget(p, state, c)
		// While the host's objects make another revision than the newest, that must spread no further.
		c.waiting = cmp.Or(p.cause, waits.in(c.name()))
		switch {
		case !c.waiting.None():
		case c.snapshot.HeldBack:
			c.waiting = waitingForTurn
		case p.staged() && c.snapshot.Observed != nil && (c.unexplained || c.presence() == assignment.Unread):
			c.waiting = cmp.Or(c.snapshot.Observed.Cause, capturing)
		}
	}
}

// findTarget holds a cluster that has started to the inputs that it started with, until the revision has completed.
func findTarget(p *facts, state rollout.State, c *cluster) {
	c.target = c.wantedDigest()
	if part := state.Clusters[c.name()]; part.Begun() && part.Wave != "" && !state.Completed(p.source.newest) {
		c.target = part.Wanted
	}
	grants := c.state.grants
	c.current = c.target != "" && !grants.Returning() && !grants.InDoubt() && p.digest(grants.Held()) == c.target
}

// decideRollout gives each cluster in the rollout its move.
func decideRollout(p *facts, previous rollout.State, clusters []*cluster, restarted bool) rollout.Decision {
	if p.frozen() {
		return rollout.Decision{State: previous}
	}
	in := rollout.Input{Now: p.in.Now, Revision: p.source.newest, Policy: p.spec.rollout, Controls: p.controls()}
	for _, good := range []string{previous.LastGoodRevision, previous.PreviousGoodRevision} {
		if good != "" && p.history.Revisions[good] == nil {
			in.Lost = append(in.Lost, good)
		}
	}
	if restarted {
		in.Controls.Promoted, in.Controls.Approved = false, nil
	}
	inWaves := slices.DeleteFunc(slices.Clone(clusters), func(c *cluster) bool { return !c.inWaves })
	in.Clusters = make([]rollout.Cluster, len(inWaves))
	for i, c := range inWaves {
		in.Clusters[i] = evidence(p, previous, c, in.Controls.Request.ID)
	}
	in.Clusters = append(in.Clusters, unregistered(p, previous)...)
	decision := rollout.Decide(previous, in)
	for i, c := range inWaves {
		c.move, c.standIn, c.behind = decision.Moves[i], decision.StandIns[c.name()], decision.Waits
	}
	pruned := func(name string) bool { return p.history.Revisions[name] == nil }
	decision.State.UnprovenRevisions = slices.DeleteFunc(slices.Clone(decision.State.UnprovenRevisions), pruned)
	return decision
}

// unregistered returns the clusters that started in the rollout and have lost their registration since.
// They count as unreachable, or removing a canary that fails would let the revision pass.
func unregistered(p *facts, state rollout.State) (gone []rollout.Cluster) {
	if !p.staged() || state.Completed(p.source.newest) {
		return nil
	}
	for name, part := range state.Clusters {
		if _, registered := findCluster(p.in.Clusters, name); part.Begun() && !registered {
			gone = append(gone, rollout.Cluster{
				Name: name, Wave: len(p.spec.rollout.Waves) - 1, Evidence: rollout.Unreachable,
				Cause: cause.New(v1alpha1.ReasonUnreachable, "it is no longer registered"),
			})
		}
	}
	slices.SortFunc(gone, func(a, b rollout.Cluster) int { return cmp.Compare(a.Name, b.Name) })
	return gone
}

// standing says how a cluster stands to the newest revision, whether or not it can be seen.
func standing(p *facts, state rollout.State, c *cluster) rollout.Cluster {
	newest, grants := p.source.newest, c.state.grants
	e := rollout.Cluster{
		Name: c.name(), Wave: p.spec.waves.Of(c.snapshot.Metadata.Labels), Evidence: rollout.Working,
		Paused: c.paused(), Waiting: !c.waiting.None(), Cause: c.waiting,
		Wanted: c.wantedDigest(), Current: c.current, Empty: c.empty(),
	}
	e.Unchanged = c.current && !grants.OnTrial() &&
		(state.Completed(newest) || p.digest(pinned(p, c, state.LastGoodRevision)) == c.target)
	e.CanReturn = (grants.OnTrial() || c.current) && grants.Previous().Revision != newest &&
		p.bundle(grants.Previous()) != nil
	if p.staged() && (!e.Unchanged || state.Clusters[c.name()].Begun()) {
		e.Change = changeOf(p, state, c)
	}
	return e
}

// evidence says what a cluster shows about one attempt at rolling out the newest revision.
func evidence(p *facts, state rollout.State, c *cluster, attempt string) rollout.Cluster {
	e, seen := standing(p, state, c), c.snapshot.Observed
	switch {
	case c.down():
		e.Evidence, e.Cause = rollout.Unreachable, c.unreachable()
		return e
	case seen == nil:
		e.Evidence = rollout.Unobserved
		return e
	}
	e.Pods = podsOf(seen.Health, !c.state.grants.OnTrial())
	// An observation counts only if it came of an assignment for this revision and this attempt at it.
	asked := seen.Directive
	tried := asked.Newest == p.source.newest && asked.Goal == c.target && asked.Attempt == attempt &&
		(asked.Move == rollout.Advance || asked.Move == rollout.Finish)
	if !c.state.grants.OnTrial() && !tried && seen.Cause.Reason != v1alpha1.ReasonRetrying {
		e.Refusal = seen.Cause.Reason
	}
	// While a rollout is under way, a DaemonSet's status is no evidence: it takes a look at pods and nodes.
	over := state.Completed(p.source.newest) && !state.OnTrial(c.name()) && !c.state.grants.OnTrial()
	recovering := state.Completed(p.source.newest) && state.Clusters[c.name()].Step == v1alpha1.StepFailed
	judged := (tried && asked.OnTrial) || !p.staged() || over || recovering
	switch {
	case tried && !seen.Cause.None():
		e.Cause = seen.Cause
		if seen.Cause.Final() {
			e.Evidence = rollout.Broken
		} else if seen.Cause.Blameless() {
			e.Evidence = rollout.Inconclusive
		}
	case tried && seen.Warming:
		e.Cause, e.Progress = seen.Warmth.Cause(), seen.Warmth.Progress
		if seen.Warmth.Outcome == health.Failed {
			e.Evidence = rollout.Broken
		}
	case tried && seen.Dropping:
		e.Cause, e.Progress, e.Patience = dropping, arrived+seen.Health.Progress, p.in.RemovalGrace
	case c.current && seen.Intact && seen.Digest == c.target && judged:
		e.Evidence, e.Cause = evidenceOf(seen.Health.Outcome), seen.Health.Cause()
		e.Progress, e.SteadySince = arrived+seen.Health.Progress, seen.Health.SteadySince
	}
	return e
}

func podsOf(verdict health.Verdict, proven bool) rollout.Pods {
	pods := rollout.Pods{Ready: verdict.Ready, Proven: proven}
	switch {
	case verdict.Outcome != health.Failed:
	case verdict.Reason == v1alpha1.ReasonNodesLost:
		pods.NodesLost = verdict.Cause()
	default:
		pods.Failing = max(verdict.Failing, 1)
		pods.AtRest = verdict.Updated >= verdict.Desired && verdict.Ready+pods.Failing >= verdict.Desired
	}
	return pods
}

// changeKey identifies a comparison of two bundles. The implied policy stands still under a rollout.
type changeKey struct {
	from, to  *render.Bundle
	unmanaged string
	arrived   bool
}

// changeOf compares what a cluster last ran well with what it has been granted, or else would be.
func changeOf(p *facts, state rollout.State, c *cluster) *change.Change {
	grants := c.state.grants
	key := changeKey{from: p.bundle(grants.Good()), to: c.wanted}
	if c.target != c.wantedDigest() {
		key.to = cmp.Or(p.bundle(grants.Next()), p.bundle(grants.Held()))
	}
	if key.to == nil {
		return nil
	}
	if key.from == nil && !c.current && grants.Next().None() && c.healthy() {
		// This becomes its way back when it starts.
		key.from = p.bundle(grants.Held())
	}
	if key.from == nil && state.LastGoodRevision != p.source.newest {
		// A new cluster proves the same edits as those that come from the last good revision.
		key.from = p.bundle(c.grantOf(state.LastGoodRevision))
	}
	seen := c.snapshot.Observed
	key.unmanaged, key.arrived = c.state.unmanaged, c.current && (seen == nil || seen.Intact)
	found := cmp.Or(p.changes[key], p.earlierChanges[key])
	if found == nil {
		found = change.Of(change.Input{
			From: key.from, To: key.to, Implied: p.implied, Unmanaged: key.unmanaged, Arrived: key.arrived,
		})
	}
	p.changes[key] = found
	return found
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

// supersedes reports whether a controller that still acted on previous would undo the writes of next.
// The sequence rises then, and a worker never overwrites a copy that has a higher one than its own.
func supersedes(next, previous rollout.State) bool {
	return next.Revision != previous.Revision || next.HandledRequest != previous.HandledRequest ||
		next.Stopped() != previous.Stopped()
}

// sequenceAhead returns the highest sequence that a worker found above its own. Either status was lost,
// or another leader has come after us and our view is stale. Only a view that the host confirms may
// overwrite the copy: the base by a live read, and the Propagation by the status write, which the Lease also fences.
func sequenceAhead(clusters []*cluster) (ahead int64) {
	for _, c := range clusters {
		if c.snapshot.Observed != nil {
			ahead = max(ahead, c.snapshot.Observed.Ahead)
		}
	}
	return ahead
}
