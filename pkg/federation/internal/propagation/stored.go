package propagation

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/golang/glog"
	"k8s.io/apimachinery/pkg/util/sets"
)

// storedState is what is known of the grants and the witness that the host keeps for a Propagation, and of the
// owner references on its revisions.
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
