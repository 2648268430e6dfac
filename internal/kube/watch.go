package kube

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// WatchOptions choose what a Watch follows. The zero value is everything.
type WatchOptions struct {
	Namespace, LabelSelector, FieldSelector string
	// MetadataOnly asks the server to leave out everything but metadata.
	MetadataOnly bool
	// HealthChanged, if set, is called when Err or Live may have changed. It must not block.
	HealthChanged func()
}

// Watch caches a collection. Its store changes only on a watch event or a
// complete list, never on a failure.
type Watch[T any] struct {
	client  *Client
	res     Resource
	opts    WatchOptions
	keep    func(*Object) (T, bool)
	changed func(key types.NamespacedName, before, after T)

	announced chan struct{} // closed once changed has seen the first list
	failed    chan struct{} // closed at the first failure

	// version is the resourceVersion that items stand at, and memory what they take. Only Run's goroutine uses these.
	version string
	memory  budget

	mu sync.RWMutex
	// items is nil until the first list. Only Run's goroutine writes it, and
	// may therefore read it without mu.
	items    map[types.NamespacedName]item[T]
	err      error
	everFail bool
	live     bool
	// relisted is nil unless the store is in doubt.
	relisted chan struct{}
}

type item[T any] struct {
	value   T
	uid     types.UID
	version string
	size    int
}

func (i item[T]) same(other item[T]) bool { return i.version == other.version && i.uid == other.uid }

// itemOf returns what the store is to hold of an object, if anything.
func (w *Watch[T]) itemOf(o *Object) (item[T], bool) {
	value, ok := w.keep(o)
	if !ok {
		return item[T]{}, false
	}
	kept := item[T]{value: value, uid: o.UID, version: o.ResourceVersion}
	kept.size = w.memory.sizeOf(listed[T]{o.Key(), kept})
	return kept, true
}

// KeepAll is the keep function of a Watch that stores whole objects.
func KeepAll(o *Object) (*Object, bool) { return o, true }

// NewWatch prepares a Watch, which does nothing until Run.
//
// The store holds what keep returns; an object for which it returns false is
// absent and costs no memory. changed, which may be nil, is called after each
// change to the store, including the first list, with T's zero value for
// absence. They run one at a time, never after Run has returned, and may read the Watch.
func NewWatch[T any](
	c *Client, res Resource, opts WatchOptions,
	keep func(*Object) (T, bool), changed func(key types.NamespacedName, before, after T),
) *Watch[T] {
	if changed == nil {
		changed = func(types.NamespacedName, T, T) {}
	}
	return &Watch[T]{
		client: c, res: res, opts: opts, keep: keep, changed: changed, memory: c.budget(maxHeldBytes),
		announced: make(chan struct{}), failed: make(chan struct{}),
	}
}

// Get returns the stored value of one object.
func (w *Watch[T]) Get(key types.NamespacedName) (T, bool) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	stored, ok := w.items[key]
	return stored.value, ok
}

// List returns the stored values in no particular order.
func (w *Watch[T]) List() []T {
	w.mu.RLock()
	defer w.mu.RUnlock()
	values := make([]T, 0, len(w.items))
	for _, stored := range w.items {
		values = append(values, stored.value)
	}
	return values
}

// Synced reports whether the store holds a complete list. It is true before
// changed is first called, and stays true.
func (w *Watch[T]) Synced() bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.items != nil
}

// Err is the current failure to list or watch, or nil. A stream that is cut
// and resumes at once is no failure.
func (w *Watch[T]) Err() error {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.err
}

// Live reports whether the server has accepted a watch since the last failure.
func (w *Watch[T]) Live() bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.live
}

// WaitSynced returns nil once changed has seen the whole first list. Only ctx
// ends the wait otherwise.
func (w *Watch[T]) WaitSynced(ctx context.Context) error {
	select {
	case <-w.announced:
		return nil
	default:
	}
	select {
	case <-w.announced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// WaitSyncedOrFailed is WaitSynced, but returns Err while the first list fails.
func (w *Watch[T]) WaitSyncedOrFailed(ctx context.Context) error {
	select {
	case <-w.announced:
	case <-w.failed:
	case <-ctx.Done():
	}
	if err := w.Err(); err != nil && !w.Synced() {
		return err
	}
	return w.WaitSynced(ctx)
}

func (w *Watch[T]) setHealth(live bool, err error) {
	w.mu.Lock()
	same := err == nil && w.err == nil && live == w.live
	w.live, w.err = live, err
	if err != nil && !w.everFail {
		w.everFail = true
		close(w.failed)
	}
	w.mu.Unlock()
	if !same && w.opts.HealthChanged != nil {
		w.opts.HealthChanged()
	}
}

// replace installs a complete list and announces its differences from the store.
// After a restore, a resourceVersion may stand for other content than before, so every object counts as changed.
func (w *Watch[T]) replace(listed map[types.NamespacedName]item[T], restored bool) {
	defer w.endDoubt()
	old := w.items
	w.memory.used = 0
	for key, after := range listed {
		w.memory.used += after.size
		// An unchanged object keeps the value that readers already hold.
		if before, ok := old[key]; ok && !restored && before.same(after) {
			before.size = after.size
			listed[key] = before
		}
	}
	w.mu.Lock()
	w.items = listed
	w.mu.Unlock()

	var absent T
	for key, before := range old {
		if _, ok := listed[key]; !ok {
			w.changed(key, before.value, absent)
		}
	}
	for key, after := range listed {
		if before, ok := old[key]; !ok || restored || !before.same(after) {
			w.changed(key, before.value, after.value)
		}
	}
	if old == nil {
		w.setHealth(false, nil)
		close(w.announced)
	}
}

// apply stores one event, unless the store would pass its limit.
func (w *Watch[T]) apply(o *Object, deleted bool) error {
	var after item[T]
	present := false
	if !deleted {
		after, present = w.itemOf(o)
	}
	key := o.Key()
	before, existed := w.items[key]
	if !present && !existed {
		return nil
	}
	if err := w.memory.add(after.size - before.size); err != nil {
		return err
	}
	w.mu.Lock()
	if present {
		w.items[key] = after
	} else {
		delete(w.items, key)
	}
	w.mu.Unlock()
	w.changed(key, before.value, after.value)
	return nil
}
