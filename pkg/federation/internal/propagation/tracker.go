package propagation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/status"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// tracker is the planner's memory of one Propagation. Only its pass touches the fields after sourceDirty.
type tracker struct {
	*Planner
	key         types.NamespacedName
	store       revision.Store
	inbox       inbox
	sourceDirty atomic.Bool

	// prop is the newest version seen, from the watch or from our own write.
	prop    *v1alpha1.Propagation
	spec    compiled
	view    *source.View
	source  sourceState
	history history
	seats   map[string]*seat
	// unrecorded is true, until the first seating, if an earlier process set the
	// finalizer and wrote no status. Any placed cluster may then hold something.
	unrecorded bool
	shared     *worker.Shared
	// sharedFrom is what shared was made from.
	sharedFrom sharedKey
	durable
	reporting reporting
}

// durable is the state that status stores.
type durable struct {
	rollout  rollout.State
	removals v1alpha1.RemovalStatus
	// leavers holds each leaving cluster's step in the brake.
	leavers  map[string]v1alpha1.RemovalStep
	sequence int64
}

func newTracker(p *Planner, prop *v1alpha1.Propagation) *tracker {
	key := types.NamespacedName{Namespace: prop.Namespace, Name: prop.Name}
	return &tracker{
		Planner: p, key: key, store: revision.Store{Client: p.host, Owner: key, UID: prop.UID},
		view: p.sources.View(key), seats: map[string]*seat{},
		unrecorded: slices.Contains(prop.Finalizers, v1alpha1.Finalizer) && prop.Status.ObservedUID == "",
	}
}

func (t *tracker) close() {
	t.view.Close()
	for _, s := range t.seats {
		s.dismiss(t.key)
	}
}

// accept takes the watch's Propagation unless our own write is newer. A status
// that someone else wrote, such as an earlier leader, replaces what we remember.
func (t *tracker) accept(prop *v1alpha1.Propagation) {
	if t.prop != nil {
		if order, err := resourceversion.CompareResourceVersion(prop.ResourceVersion, t.prop.ResourceVersion); err == nil && order <= 0 && !t.reporting.refused {
			return
		}
	}
	foreign := t.prop == nil || !status.Equal(t.prop.Status, prop.Status)
	t.prop, t.reporting.refused = prop, false
	if foreign {
		t.restore(prop.Status)
	}
}

// readLive finds out what a status write conflicted with. The watch will not do:
// it may be behind our own last write, and would bring back a rollout that has stopped.
func (t *tracker) readLive(ctx context.Context) (*v1alpha1.Propagation, error) {
	object, err := t.host.Get(ctx, kube.Propagations, t.key.Namespace, t.key.Name)
	if err != nil {
		return nil, fmt.Errorf("reading it again after a conflict: %w", err)
	}
	prop, err := kube.As[v1alpha1.Propagation](object)
	if err == nil && (prop.UID != t.store.UID || !t.handles(prop)) {
		err = errors.New("it has been replaced or moved to another shard, which the watch does not show yet")
	}
	return prop, err
}

func (t *tracker) restore(stored v1alpha1.PropagationStatus) {
	t.durable = durable{
		rollout: rollout.Restore(stored), removals: ptr.Deref(stored.Removals, v1alpha1.RemovalStatus{}),
		leavers: map[string]v1alpha1.RemovalStep{}, sequence: max(t.sequence, stored.Sequence),
	}
	ours := stored.ObservedUID == t.prop.UID
	if ours && t.source.generation == 0 {
		t.source.generation = stored.SourceGeneration
	}
	for _, entry := range stored.Clusters {
		// A release from before a backup was made says nothing about today.
		if entry.Removal != "" && ours {
			t.leavers[entry.Name] = entry.Removal
		}
		if t.seats[entry.Name] == nil && (entry.Reason != v1alpha1.ReasonHostCluster) {
			t.seats[entry.Name] = &seat{memory: worker.Memory{Revision: entry.Revision, Partial: entry.Partial}, stored: &entry}
		}
	}
	t.history.stale = true
}

// pass is one look at a Propagation.
type pass struct {
	*tracker
	now  time.Time
	base *kube.Object
	// seated are the clusters that are placed or hold something, by name.
	seated []*seat
	// unprobed is true if some registered cluster has not been tried yet.
	unprobed bool
	// early is set if no cluster is placed, and one that is being registered may be.
	early cause.Cause
	// obstacle keeps the Propagation as a whole from being sent.
	obstacle cause.Cause
	// next is the state that this pass decides on, and commit says that it must be stored before it is acted on.
	next   durable
	commit bool
	wake   time.Time
}

func (p *pass) wakeAt(t time.Time) {
	if !t.IsZero() && (p.wake.IsZero() || t.Before(p.wake)) {
		p.wake = t
	}
}

func (p *pass) deleting() bool { return p.prop.DeletionTimestamp != nil }

func (t *tracker) pass(ctx context.Context, prop *v1alpha1.Propagation) error {
	if t.reporting.refused {
		var err error
		if prop, err = t.readLive(ctx); err != nil {
			return err
		}
	}
	t.accept(prop)
	// Status stores microseconds.
	p := &pass{tracker: t, now: time.Now().Truncate(time.Microsecond)}
	p.base, _ = t.bases.Get(t.key)
	defer func() {
		if !p.wake.IsZero() {
			t.queue.DeliverAfter(t.key, time.Until(p.wake))
		}
	}()
	if goOn, err := p.guard(ctx); !goOn {
		return err
	}
	p.compile()
	p.readMail()
	if err := p.readSource(ctx); err != nil {
		return err
	}
	p.seat()
	if err := p.decide(ctx); err != nil {
		return err
	}
	if p.commit {
		if err := p.writeStatus(ctx, p.compose()); err != nil {
			return err
		}
	}
	p.durable = p.next
	err := p.dispatch(ctx)
	if p.deleting() && p.nothingLeft() {
		return cmp.Or(err, p.setFinalizer(ctx, false))
	}
	return cmp.Or(p.publish(ctx), err)
}

func (p *pass) decide(ctx context.Context) error {
	p.next = p.durable
	p.obstacle = cmp.Or(p.spec.invalid, p.source.obstacle, p.early)
	if err := p.catchUpSequence(ctx); err != nil {
		return err
	}
	p.decideRollout()
	p.decideRemovals()
	return nil
}
