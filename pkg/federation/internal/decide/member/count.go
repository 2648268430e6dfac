package member

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"daemonfleet.io/daemonfleet/internal/deadline"
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/coverage"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
)

// Nodes are not watched while a cluster waits for its turn, so its count is repeated: soon
// if it may be holding the change, since labelling the nodes is one way to end a hold.
const (
	recountLoss   = 5 * time.Second
	recountNoLoss = time.Minute
)

// count is the latest answer to Grant.Proposed.
type count struct {
	loss coverage.Loss
	// generation is that of the DaemonSet which was counted.
	generation int64
	until      time.Time
}

// CountNeedsNodes reports whether a proposed bundle must be compared with the member's nodes now.
func CountNeedsNodes(s *Snapshot) bool {
	if !countIsDue(s) {
		return false
	}
	running, proposed, err := proposedDaemonSet(s)
	return err == nil && coverage.Reschedules(running, proposed)
}

func countIsDue(s *Snapshot) bool {
	proposed, running, last := s.Assignment.Grant.Proposed, s.main().Object, s.State.counted
	return proposed != nil && running != nil &&
		(last.loss.Of != proposed.Digest || last.generation != running.Generation || !s.Now.Before(last.until))
}

// proposedDaemonSet returns the member's DaemonSet, and what the proposed bundle would make of it.
func proposedDaemonSet(s *Snapshot) (running, proposed *appsv1.DaemonSet, err error) {
	running, err = kube.As[appsv1.DaemonSet](s.main().Object)
	if err != nil {
		return nil, nil, err
	}
	proposed, err = plan.Outcome(s.Assignment.Grant.Proposed, s.Assignment.Inputs.Policy, s.main().Object)
	return running, proposed, err
}

// Counted records what the proposed bundle would cost. nodes and err come of the list that CountNeedsNodes asked for.
func Counted(s *Snapshot, nodes []*nodestate.Node, err error) State {
	state, proposed := s.State, s.Assignment.Grant.Proposed
	switch {
	case proposed == nil:
		state.counted = count{}
		return state
	case s.main().Object == nil:
		state.counted = count{loss: coverage.Loss{Of: proposed.Digest}}
	case countIsDue(s):
		state.counted = countAgain(s, nodes, err)
	}
	state.observed.Loss = state.counted.loss
	state.replanAt = deadline.Earliest(state.replanAt, state.counted.until)
	return state
}

func countAgain(s *Snapshot, nodes []*nodestate.Node, listErr error) count {
	c := count{generation: s.main().Object.Generation, until: s.Now.Add(recountLoss)}
	running, proposed, err := proposedDaemonSet(s)
	switch {
	case listErr != nil:
		c.loss.Error = listErr.Error()
	case err != nil:
		c.loss.Error = err.Error()
	default:
		c.loss = coverage.Count(running, proposed, nodes)
	}
	if c.loss.Lost == 0 && c.loss.Error == "" {
		c.until = s.Now.Add(recountNoLoss)
	}
	c.loss.Of = s.Assignment.Grant.Proposed.Digest
	return c
}
