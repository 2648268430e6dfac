package fleet

import (
	"cmp"
	"slices"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// arrived lifts the progress of a cluster that holds the revision above that of one still pulling its images.
const arrived = 1 << 24

var waitingForTurn = cause.New(v1alpha1.ReasonWaitingForWave, "waiting for other clusters to finish pulling")

// decideRollout gives each placed cluster its move.
func decideRollout(p *facts, previous rollout.State, clusters []*cluster, waits waits) rollout.Decision {
	if p.frozen() {
		return rollout.Decision{State: previous}
	}
	in := rollout.Input{Now: p.in.Now, Revision: p.source.newest, Policy: p.spec.rollout, Controls: p.controls()}
	inWaves := slices.DeleteFunc(slices.Clone(clusters), func(c *cluster) bool { return !c.placed || c.isBase })
	in.Clusters = make([]rollout.Cluster, len(inWaves))
	for i, c := range inWaves {
		compareWithNewest(p, c)
		// While the host's objects make another revision than the newest, that must spread no further.
		c.waiting = cmp.Or(p.cause, waits.in(c.name()))
		if c.waiting.None() && c.snapshot.HeldBack {
			c.waiting = waitingForTurn
		}
		in.Clusters[i] = evidence(p, previous, c, in.Controls.Request.ID)
	}
	decision := rollout.Decide(previous, in)
	for i, c := range inWaves {
		c.move = decision.Moves[i]
	}
	return decision
}

// compareWithNewest finds what the newest revision would give a cluster, and whether it has been given that.
func compareWithNewest(p *facts, c *cluster) {
	revisions, metadata, seen := p.history.Revisions, c.snapshot.Metadata, c.snapshot.Observed
	bundle, err := revisions.Bundle(p.source.newest, metadata)
	if bundle == nil {
		c.invalid = cause.Of(err)
		return
	}
	c.wanted = bundle.Digest
	c.current = (seen != nil && seen.Digest == c.wanted) ||
		revisions.Digest(c.state.installed.Revision(), metadata) == c.wanted
}

// evidence says what a cluster shows about one attempt at rolling out the newest revision.
func evidence(p *facts, state rollout.State, c *cluster, attempt string) rollout.Cluster {
	newest, good, installed := p.source.newest, state.LastGoodRevision, c.state.installed.Revision()
	e := rollout.Cluster{
		Name: c.name(), Wave: p.spec.waves.Of(c.snapshot.Metadata.Labels), Evidence: rollout.Working,
		Paused: c.paused(), Waiting: !c.waiting.None(), Cause: c.waiting,
		Installed: installed != "", Behind: good != newest && p.history.precedes(installed, good),
		Current: c.current, Unchanged: c.current && p.history.Revisions.Digest(good, c.snapshot.Metadata) == c.wanted,
	}
	seen := c.snapshot.Observed
	switch {
	case c.down():
		e.Evidence, e.Cause = rollout.Unreachable, c.unreachable()
		return e
	case seen == nil:
		e.Evidence = rollout.Unobserved
		return e
	}
	e.Adopted = seen.Adopted != ""
	// An observation counts only if it came of an assignment for this revision and this attempt at it.
	asked := seen.Directive
	tried := asked.Newest == newest && asked.Attempt == attempt &&
		(asked.Move == rollout.Advance || asked.Move == rollout.Finish)
	// While a rollout is under way, a DaemonSet's status is no evidence: it takes a look at pods and nodes.
	over := state.Revision == newest && state.Phase == v1alpha1.PhaseComplete && !state.OnTrial(c.name())
	judged := (tried && asked.OnTrial) || !p.staged() || over
	switch {
	case tried && !seen.Cause.None():
		e.Cause = seen.Cause
		if seen.Cause.Final() {
			e.Evidence = rollout.Broken
		}
	case tried && seen.Warming:
		e.Cause, e.Progress = seen.Warmth.Cause(), seen.Warmth.Progress
		if seen.Warmth.Outcome == health.Failed {
			e.Evidence = rollout.Broken
		}
	case c.synced() && judged:
		e.Evidence, e.Cause = evidenceOf(seen.Health.Outcome), seen.Health.Cause()
		e.Progress, e.SteadySince = arrived+seen.Health.Progress, seen.Health.SteadySince
	}
	return e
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
