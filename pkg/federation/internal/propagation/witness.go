package propagation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/golang/glog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// witnessRetry is how soon a witness that could not be stored is tried again.
const witnessRetry = 30 * time.Second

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
