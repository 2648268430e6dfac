package propagation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/golang/glog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fleet"
)

// witnessRetry is how soon a witness that could not be stored is tried again.
const witnessRetry = 30 * time.Second

// storedState is what is known of the objects, other than revisions, that the host keeps for a Propagation.
type storedState struct {
	// chunks names those of the grants.
	chunks sets.Set[string]
	// witnessed is true once the witness is known to be in place, and witnessAt is when to try for that again.
	witnessed bool
	witnessAt time.Time
	// owned names the revisions that have an owner reference.
	owned []string
	// orphaning is true once the Propagation is known to be deleted with the propagation policy Orphan.
	orphaning bool
	// orphanCheckedFor is the resourceVersion of the deleted Propagation for which the witness was last read.
	orphanCheckedFor string
}

// restoreGrants reads the chunks that status names.
func (r *reconcile) restoreGrants(ctx context.Context) error {
	state := r.state
	if len(state.object.Status.Grants) == 0 && state.object.Spec.Rollout == nil {
		return nil
	}
	chunks, err := state.revisions.ListGrants(ctx)
	if err != nil {
		return err
	}
	state.stored.chunks = sets.KeySet(chunks)
	for _, name := range state.object.Status.Grants {
		restored, err := state.decided.RestoreGrants(chunks[name])
		if err != nil {
			glog.Warningf("Propagation %s: its grants %s are lost, so the members' copies say what ran: %v",
				state.key, name, err)
		}
		state.decided = restored
	}
	return nil
}

// storeGrants stores the chunks that the host lacks.
func (r *reconcile) storeGrants(ctx context.Context, ledger []fleet.Chunk) error {
	stored := &r.state.stored
	for _, chunk := range ledger {
		if stored.chunks.Has(chunk.Name) {
			continue
		}
		if err := r.state.revisions.PutGrants(ctx, chunk.Name, chunk.Data); err != nil {
			return err
		}
		stored.chunks = stored.chunks.Union(sets.New(chunk.Name))
	}
	return nil
}

// pruneGrants deletes the chunks that status no longer names.
func (r *reconcile) pruneGrants(ctx context.Context) error {
	stored := &r.state.stored
	for _, name := range sets.List(stored.chunks) {
		if slices.Contains(r.state.object.Status.Grants, name) {
			continue
		}
		// A chunk whose deletion may have gone through must not be taken for stored.
		stored.chunks.Delete(name)
		if err := r.state.revisions.DeleteGrants(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// verifyHistory stores again whatever has been deleted from the host, since a rollout may have to return to it.
func (r *reconcile) verifyHistory(ctx context.Context) error {
	state, known := r.state, r.state.decided.History
	listed, err := state.revisions.List(ctx)
	if err != nil {
		return err
	}
	lost := maps.Clone(known.Revisions)
	for _, stored := range listed {
		delete(lost, stored.Revision.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		if !known.IsStored(name) {
			continue
		}
		glog.Warningf("Propagation %s: revision %s has been deleted from the host, and is stored again",
			state.key, name)
		// Whoever deleted that may have deleted the rest too.
		state.stored.chunks, state.stored.witnessed = nil, false
		if err := state.revisions.Put(ctx, lost[name].Revision, known.Number(name)); err != nil {
			return err
		}
	}
	return nil
}

// keepWitness prepares for a deletion with --cascade=orphan. A failure holds up no delivery, and is tried again.
func (r *reconcile) keepWitness(ctx context.Context) {
	stored := &r.state.stored
	if stored.witnessed && len(stored.owned) == 0 {
		return
	}
	if !r.now.Before(stored.witnessAt) {
		if err := r.putWitness(ctx); err != nil {
			glog.Warningf("Propagation %s: %q", r.state.key, err.Error())
			stored.witnessAt = r.now.Add(witnessRetry)
		}
	}
	if r.now.Before(stored.witnessAt) {
		r.wakeAt(stored.witnessAt)
	}
}

func (r *reconcile) putWitness(ctx context.Context) error {
	state, stored := r.state, &r.state.stored
	// In any other deletion, a new witness would be collected or would hold that up.
	if !stored.witnessed && (state.object.DeletionTimestamp == nil || stored.orphaning) {
		if err := state.revisions.PutWitness(ctx, stored.orphaning); err != nil {
			return err
		}
	}
	stored.witnessed = true
	for len(stored.owned) > 0 {
		if err := state.revisions.Disown(ctx, stored.owned[0]); err != nil {
			return err
		}
		stored.owned = stored.owned[1:]
	}
	return nil
}

// gatherOrphaning finds out whether the Propagation was deleted with the propagation policy Orphan.
func (r *reconcile) gatherOrphaning(ctx context.Context) (bool, error) {
	object, stored := r.state.object, &r.state.stored
	switch {
	case stored.orphaning || object.DeletionTimestamp == nil:
	case orphans(object) || r.state.seenOrphaning.Load():
		stored.orphaning, stored.witnessed, stored.witnessAt = true, false, time.Time{}
	case stored.orphanCheckedFor != object.ResourceVersion && slices.Contains(object.Finalizers, v1alpha1.Finalizer):
		orphaned, err := r.state.revisions.Orphaned(ctx)
		if err != nil {
			return false, fmt.Errorf("asking how it was deleted: %w", err)
		}
		stored.orphaning, stored.orphanCheckedFor = orphaned, object.ResourceVersion
	}
	return stored.orphaning, nil
}

// orphans reports whether Kubernetes is orphaning a Propagation's dependents.
func orphans(p *v1alpha1.Propagation) bool {
	return p != nil && p.DeletionTimestamp != nil && slices.Contains(p.Finalizers, metav1.FinalizerOrphanDependents)
}
