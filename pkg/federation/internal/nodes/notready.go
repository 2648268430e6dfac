package nodes

import (
	"context"
	"slices"
	"sync"
	"time"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// notReadyMaxAge lets the DaemonSets that ask together, as they do when the controller starts, share one list.
const notReadyMaxAge = 2 * time.Second

type notReadyNodes struct {
	// mu is held during the list, so that other callers wait for its result.
	mu     sync.Mutex
	listed time.Time
	nodes  []*nodestate.Node
}

// NotReady returns the nodes that were not Ready a moment ago. The result is shared, and must not be changed.
func (w *Watcher) NotReady(ctx context.Context) ([]*nodestate.Node, error) {
	cached := &w.notReady
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if time.Since(cached.listed) > notReadyMaxAge {
		all, err := w.List(ctx)
		if err != nil {
			return nil, err
		}
		cached.nodes = slices.DeleteFunc(all, func(node *nodestate.Node) bool { return node.Ready })
		cached.listed = time.Now()
	}
	return cached.nodes, nil
}
