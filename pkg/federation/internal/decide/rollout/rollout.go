// Package rollout decides which clusters get the newest revision. Decide is a
// pure function of a snapshot and a time, and it guarantees that:
//
//   - no cluster starts while an earlier wave has not passed;
//   - no cluster starts while its wave has maxConcurrentClusters in flight;
//   - a wave passes only on evidence about the newest revision, after its soak;
//   - losing a State that has no Commit, or any time in it but a soak's start,
//     can only make a rollout slower.
package rollout

import (
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

// Evidence is what a cluster shows about the newest revision.
type Evidence int

// The kinds of evidence.
const (
	// Unobserved has not been looked at yet.
	Unobserved Evidence = iota
	Unreachable
	// Working does not hold the revision yet, or is replacing pods.
	Working
	Healthy
	// Inconclusive has gone as far as it can and proves nothing, as with no eligible node.
	Inconclusive
	Broken
)

func (e Evidence) settled() bool    { return e == Healthy || e == Inconclusive }
func (e Evidence) unobserved() bool { return e == Unobserved || e == Unreachable }

// Cluster is the snapshot of one placed cluster.
type Cluster struct {
	Name string
	// Wave indexes Policy.Waves.
	Wave     int
	Evidence Evidence
	// Progress rises when the cluster gets further.
	Progress int
	// SteadySince is when its pods last crashed or turned ready, or zero.
	SteadySince time.Time
	// Cause says what the cluster waits for, or why it is broken.
	Cause cause.Cause
	// Current is true if it holds the newest revision's objects.
	Current bool
	// Unchanged is true if those are also the last good revision's. Current
	// alone would let a failed revision through by way of a change elsewhere.
	Unchanged bool
	Paused    bool
	// Waiting is true if something outside the rollout keeps it from starting.
	Waiting bool
	// Installed is true if it holds some revision, and so has something to lose.
	Installed bool
	// Behind is true if it never got as far as the last good revision.
	Behind bool
	// Adopted is true if it can return to what it ran before adoption.
	Adopted bool
}

// Policy is a v1alpha1.Rollout with its defaults filled in.
type Policy struct {
	// Waves ends with the implied last wave. Without any, every cluster changes at once and nothing halts.
	Waves    []v1alpha1.Wave
	Deadline time.Duration
	Rollback bool
}

// Controls are what users have asked of the rollout, outside spec.
type Controls struct {
	Paused bool
	// Promoted and Approved, the names of waves, are about the newest revision.
	Promoted bool
	Approved []string
	Request  v1alpha1.RolloutRequest
}

// Input is the snapshot that a decision is made from.
type Input struct {
	Now      time.Time
	Revision string
	Policy   Policy
	Controls Controls
	Clusters []Cluster
}

// Move is what one cluster should do.
type Move int

// The moves.
const (
	// Stay keeps the revision that the cluster has.
	Stay Move = iota
	// Advance goes to the newest revision.
	Advance
	// Finish keeps the newest revision if the cluster has it, and else stays.
	Finish
	// Revert goes to the last good revision.
	Revert
)

// Decision is the next state and what follows from it.
type Decision struct {
	State State
	// Moves has an entry for each of Input.Clusters.
	Moves []Move
	// Commit is true if State must be stored before Moves are made.
	Commit bool
	// Wake is when time alone changes the decision, or zero.
	Wake time.Time
}

// Decide advances a rollout. It does not change previous.
func Decide(previous State, in Input) Decision {
	d := &decider{Input: in, Decision: Decision{State: previous.next(in), Moves: make([]Move, len(in.Clusters))}}
	d.obey(in.Controls.Request)
	switch {
	case d.State.Stopped():
	case len(in.Policy.Waves) == 0:
		d.allAtOnce()
	default:
		d.inWaves()
	}
	for i, c := range in.Clusters {
		d.Moves[i] = d.move(c)
	}
	return d.Decision
}

type decider struct {
	Input
	Decision
}

func (d *decider) move(c Cluster) Move {
	// Unchanged is about the last good revision before this decision, which may have completed the newest.
	c.Unchanged = c.Unchanged || (c.Current && d.State.LastGoodRevision == d.Revision)
	admitted := c.Unchanged || d.State.Clusters[c.Name].begun() || (len(d.Policy.Waves) == 0 && (c.Current || !c.Waiting))
	switch {
	case d.State.Phase == v1alpha1.PhaseRolledBack && d.spared(c):
		return Stay
	case d.State.Phase == v1alpha1.PhaseRolledBack:
		return Revert
	case !admitted:
		return Stay
	case !c.Unchanged && (d.State.Phase == v1alpha1.PhaseHalted || d.Controls.Paused):
		return Finish
	}
	return Advance
}

// spared reports whether a rollback would move a cluster forward, which only a wave or a named revision may do.
func (d *decider) spared(c Cluster) bool {
	named := d.Controls.Request.To != "" && d.Controls.Request.Revision == d.Revision
	return c.Behind && !c.Current && !named && !d.State.Clusters[c.Name].begun()
}

func (d *decider) wakeAt(t time.Time) {
	if d.Wake.IsZero() || t.Before(d.Wake) {
		d.Wake = t
	}
}

// allAtOnce only keeps track of whether the revision has proved good.
func (d *decider) allAtOnce() {
	s := &d.State
	s.Clusters, s.Waves, s.Wave, s.Message = nil, nil, "", ""
	settled, proved := len(d.Clusters) > 0, false
	for _, c := range d.Clusters {
		settled = settled && (c.Paused || c.Evidence == Unreachable || c.Evidence.settled())
		proved = proved || c.Evidence == Healthy
	}
	if settled && proved {
		s.markGood(d.Revision)
	}
	switch {
	case settled || s.Phase == v1alpha1.PhaseComplete:
		s.Phase = v1alpha1.PhaseComplete
	case d.Controls.Paused:
		s.Phase, s.Message = v1alpha1.PhasePaused, pausedMessage
	default:
		s.Phase = v1alpha1.PhaseProgressing
	}
}

const pausedMessage = "the rollout is paused; `daemonfleet rollout resume` lets it go on"
