package propagation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/status"
)

// Status is written when every member has answered, so that one change is one
// write whatever the fleet's size, and at most once in statusInterval. It does not
// wait for a member that is silent for longer than patience, nor for more than maxWait.
const (
	statusInterval = time.Second
	patience       = 700 * time.Millisecond
	maxWait        = 10 * time.Second
)

// reporting is the timing of status writes and events.
type reporting struct {
	lastWrite, lastReport time.Time
	// waitingSince is when answers became outstanding, or zero.
	waitingSince time.Time
	// yieldingSince is when the first pass since the last status wanted to publish, or zero.
	yieldingSince time.Time
	crdCheckAt    time.Time
	// refused is true after a conflict. A host that was restored has older resourceVersions, and they must be believed.
	refused bool
	writes  writes
	// counts holds how often each event has been sent.
	counts map[eventKey]int32
	// warned is the status whose warnings have been sent.
	warned *v1alpha1.PropagationStatus
}

// publish does the host writes that no member waits for.
func (p *pass) publish(ctx context.Context) error {
	if p.yields() {
		return nil
	}
	if newest := p.history.library[p.source.newest]; newest != nil && !p.deleting() && p.source.obstacle.None() {
		p.storeRevision(ctx, newest.Revision)
		p.obstacle = cmp.Or(p.obstacle, p.source.obstacle)
	} else {
		p.storeSent(ctx)
	}
	outstanding := slices.ContainsFunc(p.seated, (*seat).outstanding)
	if due := p.publishTime(outstanding); p.now.Before(due) {
		p.wakeAt(due)
		return nil
	}
	r := &p.reporting
	r.waitingSince, r.yieldingSince = time.Time{}, time.Time{}
	if err := p.writeStatus(ctx, p.compose()); err != nil {
		return err
	}
	if len(r.writes) > 0 {
		r.lastWrite = p.now
		p.sendWriteEvents(ctx)
	}
	p.sendWarnings(ctx)
	if p.deleting() || p.history.stale {
		return nil
	}
	// Only a cluster's report tells which adopted revision it needs.
	allHeard := !outstanding && !p.unprobed && !slices.ContainsFunc(p.seated, (*seat).down)
	return p.history.prune(ctx, p.store, p.revisionsInUse, allHeard)
}

func (p *pass) publishTime(outstanding bool) time.Time {
	r := &p.reporting
	due := r.lastWrite.Add(statusInterval)
	if !outstanding {
		return due
	}
	if r.waitingSince.IsZero() {
		r.waitingSince = p.now
	}
	quiet := slices.MaxFunc([]time.Time{r.waitingSince, r.lastReport}, time.Time.Compare).Add(patience)
	giveUp := slices.MinFunc([]time.Time{quiet, r.waitingSince.Add(maxWait)}, time.Time.Compare)
	return slices.MaxFunc([]time.Time{due, giveUp}, time.Time.Compare)
}

func (p *pass) revisionsInUse() sets.Set[string] {
	used := sets.New(p.source.newest, p.rollout.LastGoodRevision, p.rollout.PreviousGoodRevision)
	for _, s := range p.seated {
		used.Insert(s.memory.Revision)
		if s.report != nil {
			used.Insert(s.report.Adopted)
		}
	}
	return used
}

func (p *pass) compose() v1alpha1.PropagationStatus {
	bare := *p.prop
	bare.Status = v1alpha1.PropagationStatus{}
	facts := status.Facts{
		Now: p.now, Propagation: p.prop, Obstacle: p.obstacle, SourceGeneration: p.source.generation,
		Sequence: p.next.sequence, Rollout: p.next.rollout, Removals: p.next.removals, HoldCause: p.removalCause(),
		Entries: make([]status.Entry, len(p.seated)), Room: status.MaxObjectSize - len(digest.JSON(&bare)),
	}
	for i, s := range p.seated {
		facts.Entries[i] = p.entry(s)
		s.stored = &facts.Entries[i].ClusterStatus
	}
	return status.Compose(facts)
}

// writeStatus is the one place that writes status. Its precondition makes a
// decision from a stale Propagation fail here, before it is acted on.
func (p *pass) writeStatus(ctx context.Context, next v1alpha1.PropagationStatus) error {
	if p.reporting.warned == nil {
		p.reporting.warned = &p.prop.Status
	}
	if status.Equal(p.prop.Status, next) {
		return nil
	}
	updated := *p.prop
	updated.Status = next
	reply, err := p.host.Update(ctx, kube.Propagations, p.key.Namespace, p.key.Name, digest.JSON(&updated), kube.WriteOptions{Subresource: "status"})
	if err != nil {
		p.reporting.refused = apierrors.IsConflict(err)
		return fmt.Errorf("writing status: %w", err)
	}
	updated.ResourceVersion = reply.ResourceVersion
	p.prop, p.reporting.lastWrite = &updated, p.now
	return nil
}
