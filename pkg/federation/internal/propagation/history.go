package propagation

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/golang/glog"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// keptRevisions is how many revisions stay on the host even if no cluster uses them.
const keptRevisions = 10

// history mirrors a Propagation's revisions on the host.
type history struct {
	// library is shared with orders, so it is replaced and never changed. version counts that.
	library map[string]*render.Renderer
	version int
	// numbers has an entry for each revision that is stored.
	numbers map[string]int64
	// stale is true if the host may have revisions that we do not.
	stale bool
}

func (h *history) add(renderer *render.Renderer) {
	if name := renderer.Revision.Name; h.library[name] == nil {
		library := map[string]*render.Renderer{name: renderer}
		maps.Copy(library, h.library)
		h.library, h.version = library, h.version+1
	}
}

func (h *history) addStored(rev *revision.Revision, number int64) {
	renderer, err := render.New(rev)
	if err != nil {
		glog.Warningf("Ignoring a stored revision: %v", err)
		return
	}
	h.add(renderer)
	h.setNumber(rev.Name, number)
}

func (h *history) setNumber(name string, number int64) {
	if h.numbers == nil {
		h.numbers = map[string]int64{}
	}
	h.numbers[name] = number
}

// precedes reports whether both revisions are stored, and a is the older.
func (h *history) precedes(a, b string) bool {
	number, stored := h.numbers[a]
	return stored && number > 0 && number < h.numbers[b]
}

func (h *history) load(ctx context.Context, store revision.Store) error {
	if !h.stale {
		return nil
	}
	all, err := store.List(ctx)
	if err != nil {
		return err
	}
	for _, stored := range all {
		h.addStored(stored.Revision, stored.Number)
	}
	h.stale = false
	return nil
}

// put stores a revision as the latest, unless it is that already.
func (h *history) put(ctx context.Context, store revision.Store, rev *revision.Revision) error {
	if err := h.load(ctx, store); err != nil {
		return err
	}
	var latest int64
	for _, number := range h.numbers {
		latest = max(latest, number)
	}
	if latest > 0 && h.numbers[rev.Name] == latest {
		return nil
	}
	if err := store.Put(ctx, rev, latest+1); err != nil {
		return err
	}
	h.setNumber(rev.Name, latest+1)
	return nil
}

// prune drops the revisions that are neither recent nor in use.
func (h *history) prune(ctx context.Context, store revision.Store, inUse func() sets.Set[string], adoptedToo bool) error {
	names := slices.SortedFunc(maps.Keys(h.library), func(a, b string) int { return cmp.Compare(h.numbers[b], h.numbers[a]) })
	var used sets.Set[string]
	for i, name := range names {
		number, stored := h.numbers[name]
		adopted := stored && number == 0
		if (adopted && !adoptedToo) || (stored && !adopted && i < keptRevisions) {
			continue
		}
		if used == nil {
			used = inUse()
		}
		if used.Has(name) {
			continue
		}
		if stored {
			if err := store.Delete(ctx, name); err != nil {
				return err
			}
		}
		// Orders may keep the old library: it only has more, so they need not be sent again.
		h.library = maps.Clone(h.library)
		delete(h.library, name)
		delete(h.numbers, name)
	}
	return nil
}
