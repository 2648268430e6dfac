package propagation

import (
	"context"
	"slices"

	"github.com/golang/glog"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fleet"
)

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
