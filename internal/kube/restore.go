package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// An API server whose etcd was restored accepts a watch from a resourceVersion that it has not reached, and says
// nothing until it has. It never reports what the restore undid. No server is restored under an open watch,
// so a Watch doubts its store after every break, lists again, and compares the two.

// WithRestoreHandler returns a client for the same server, for a user that starts over after a restore.
// A Watch of that client which notices one keeps its store as it is and calls restored, which must not
// block, and must lead to the end of the Watch. Any other Watch takes the restored objects as changes.
func WithRestoreHandler(c *Client, restored func()) *Client {
	return &Client{
		base: c.base, transport: c.transport, userAgent: c.userAgent, timeout: c.timeout, traffic: c.traffic,
		restored: restored,
	}
}

// contradicts reports whether a list cannot be of the history that the store has followed. That is so
// if it is older than the store, or has an object from the store's past which the store does not have.
// A restore goes untold only if the list could have come of ordinary changes.
func (w *Watch[T]) contradicts(listed map[types.NamespacedName]item[T], version string) bool {
	if order, err := resourceversion.CompareResourceVersion(version, w.version); err != nil || order < 0 {
		return err == nil
	}
	for key, found := range listed {
		order, err := resourceversion.CompareResourceVersion(found.version, w.version)
		if err == nil && order <= 0 && !found.same(w.items[key]) {
			return true
		}
	}
	return false
}

// doubt notes that only a list can make the store current again.
func (w *Watch[T]) doubt() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.relisted == nil {
		w.relisted = make(chan struct{})
	}
}

func (w *Watch[T]) endDoubt() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.relisted != nil {
		close(w.relisted)
		w.relisted = nil
	}
}

// doubted returns nil, or a channel that is closed once changed has seen the next list.
func (w *Watch[T]) doubted() <-chan struct{} {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.relisted
}

// WaitRelisted returns nil once a Watch that was broken has been listed again, and at once for any other.
func WaitRelisted[T any](ctx context.Context, w *Watch[T]) error {
	relisted := w.doubted()
	if relisted == nil {
		return nil
	}
	select {
	case <-relisted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
