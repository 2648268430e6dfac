package source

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
	unmanaged    = v1alpha1.LabelManaged + "!=true"
)

// unmanagedNames finds free names for a burst of new copies with one list of the namespace's
// unmanaged DaemonSets, in place of a read for each. Its answer is up to burstWindow old.
type unmanagedNames struct {
	mu        sync.Mutex
	namespace string
	began     time.Time
	reads     int
	// taken is all of the namespace's unmanaged names, if known is true.
	taken []string
	known bool
}

// free reports false if it does not know.
func (u *unmanagedNames) free(ctx context.Context, client *kube.Client, key types.NamespacedName) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.namespace != key.Namespace || time.Since(u.began) > burstWindow {
		u.namespace, u.began, u.reads, u.known = key.Namespace, time.Now(), 0, false
	}
	u.reads++
	if u.reads == burstReads+1 {
		// Others wait for this list, so it gets no longer than it is good for.
		ctx, cancel := context.WithTimeout(ctx, burstWindow)
		defer cancel()
		u.began = time.Now()
		// After a failure nothing is known, and the reads that follow report it.
		u.taken, u.known, _ = client.Names(ctx, kube.DaemonSets, key.Namespace, unmanaged, maxUnmanaged)
	}
	return u.known && !slices.Contains(u.taken, key.Name)
}
