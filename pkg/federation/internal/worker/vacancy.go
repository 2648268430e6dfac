package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

const (
	// burstReads is how many first reads within burstWindow are made one by one.
	burstReads  = 3
	burstWindow = time.Second
	// maxUnmanaged is the most names that are worth listing.
	maxUnmanaged = 100
)

// vacancies finds free names for a burst of new copies with one list of the
// namespace's unmanaged DaemonSets, in place of a read for each. The answer is up
// to burstWindow old, so it must lead to nothing but a create, which the server
// refuses if the name has been taken since.
type vacancies struct {
	mu sync.Mutex
	burst
}

type burst struct {
	namespace string
	began     time.Time
	reads     int
	// taken is all of the namespace's unmanaged names, if known.
	taken []string
	known bool
}

// free reports false if it does not know. The watch must have shown no managed DaemonSet of that name.
func (v *vacancies) free(ctx context.Context, client *kube.Client, key types.NamespacedName) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.namespace != key.Namespace || time.Since(v.began) > burstWindow {
		v.burst = burst{namespace: key.Namespace, began: time.Now()}
	}
	if v.reads++; v.reads == burstReads+1 {
		// Others wait for this list, so it gets no longer than it is good for.
		ctx, cancel := context.WithTimeout(ctx, burstWindow)
		defer cancel()
		v.began = time.Now()
		// After a failure nothing is known, and the reads that follow report it.
		v.taken, v.known, _ = client.Names(ctx, kube.DaemonSets, key.Namespace, v1alpha1.LabelManaged+"!=true", maxUnmanaged)
	}
	return v.known && !slices.Contains(v.taken, key.Name)
}

// readCopy is read for the job's DaemonSet.
func (a *attempt) readCopy(ctx context.Context) (*kube.Object, error) {
	ref := a.copyRef()
	if first := a.last.Order.Shared == nil; first && !a.live && !a.memory.Holds() {
		if _, managed := a.Connection.DaemonSets().Get(ref.Key()); !managed && a.vacancies.free(ctx, a.Connection.Client(), ref.Key()) {
			return nil, nil
		}
	}
	return a.read(ctx, ref, a.live)
}
