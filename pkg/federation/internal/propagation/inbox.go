package propagation

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// inbox holds what workers have to tell one Propagation, so that they never wait for its reconcile.
type inbox struct {
	mu              sync.Mutex
	lastObservation time.Time
	// writes holds the clusters that were written to, by the kind of write.
	writes    map[plan.Op]sets.Set[string]
	revisions []*revision.Revision
}

func (i *inbox) observed(now time.Time) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.lastObservation = now
}

func (i *inbox) wrote(cluster string, op plan.Op) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if op == plan.Mark {
		op = plan.Update
	}
	if i.writes == nil {
		i.writes = map[plan.Op]sets.Set[string]{}
	}
	if i.writes[op] == nil {
		i.writes[op] = sets.New[string]()
	}
	i.writes[op].Insert(cluster)
}

func (i *inbox) adopted(rev *revision.Revision) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.revisions = append(i.revisions, rev)
}

// take returns the time of the last observation, and the revisions adopted since the last call.
func (i *inbox) take() (time.Time, []*revision.Revision) {
	i.mu.Lock()
	defer i.mu.Unlock()
	adopted := i.revisions
	i.revisions = nil
	return i.lastObservation, adopted
}

func (i *inbox) takeWrites() map[plan.Op]sets.Set[string] {
	i.mu.Lock()
	defer i.mu.Unlock()
	writes := i.writes
	i.writes = nil
	return writes
}
