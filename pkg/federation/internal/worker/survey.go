package worker

import (
	"context"
	"fmt"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/member"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// countLoss counts the nodes that a proposed bundle would leave without a pod.
func (a *syncAttempt) countLoss(ctx context.Context) {
	var nodes []*nodestate.Node
	var err error
	if member.CountNeedsNodes(a.snapshot()) {
		nodes, err = a.member.Nodes.List(ctx)
	}
	a.known.State = member.Counted(a.snapshot(), nodes, err)
}

// capture stores on the host what the cluster runs, if the host side has asked for that.
func (a *syncAttempt) capture(ctx context.Context) {
	var captured *revision.Revision
	var err error
	if member.CaptureIsDue(a.snapshot()) {
		captured, err = a.storeCapture(ctx)
	}
	a.known.State = member.Captured(a.snapshot(), captured, err)
}

func (a *syncAttempt) storeCapture(ctx context.Context) (*revision.Revision, error) {
	owned, err := a.member.Objects.LiveDependencies(ctx, a.known.Owner, a.known.Assignment.Inputs.Kinds)
	if err != nil {
		return nil, err
	}
	captured, err := member.Capture(a.snapshot(), owned)
	if err != nil {
		return nil, err
	}
	if err := a.config.Host.StoreAdopted(ctx, a.state.key, captured); err != nil {
		return nil, fmt.Errorf("storing it on the host: %w", err)
	}
	return captured, nil
}
