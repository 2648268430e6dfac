package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

const (
	// keptRevisions is how many revisions stay on the host even if no cluster uses them.
	keptRevisions = 10
	// storeRetry is how soon a revision that could not be stored is tried again.
	storeRetry = 3 * time.Second
)

// History holds a Propagation's revisions, and knows which of them are stored on the host.
type History struct {
	Revisions render.Library
	// numbers has an entry for each revision that is stored. It is 0 for an adopted one.
	numbers map[string]int64
	failure storeFailure
}

// storeFailure is the latest revision that could not be stored.
type storeFailure struct {
	revision string
	cause    cause.Cause
	retryAt  time.Time
}

// with adds a revision that may not be stored yet.
func (h History) with(renderer *render.Renderer) History {
	if name := renderer.Revision.Name; h.Revisions[name] == nil {
		revisions := render.Library{name: renderer}
		maps.Copy(revisions, h.Revisions)
		h.Revisions = revisions
	}
	return h
}

// Stored records that the host has a revision under a number.
func (h History) Stored(rev *revision.Revision, number int64) (History, error) {
	renderer := h.Revisions[rev.Name]
	if renderer == nil {
		decoded, err := render.New(rev)
		if err != nil {
			return h, err
		}
		h = h.with(decoded)
	} else if !renderer.Revision.Holds(rev.Data()) {
		return h, fmt.Errorf("the name %s already stands for other content", rev.Name)
	}
	numbers := map[string]int64{}
	maps.Copy(numbers, h.numbers)
	numbers[rev.Name] = number
	h.numbers = numbers
	return h, nil
}

// NotStored records that the host did not take a revision.
func (h History) NotStored(name string, err error, now time.Time) History {
	why := cause.Cause{Reason: v1alpha1.ReasonRevisionNotStored, Message: err.Error()}
	if errors.Is(err, revision.ErrTooLarge) {
		why.Reason = v1alpha1.ReasonRevisionTooLarge
	}
	h.failure = storeFailure{revision: name, cause: why, retryAt: now.Add(storeRetry)}
	return h
}

// LastFailed names the last revision that the host did not take, or is "".
func (h History) LastFailed() string { return h.failure.revision }

// Without drops a revision.
func (h History) Without(name string) History {
	h.Revisions, h.numbers = maps.Clone(h.Revisions), maps.Clone(h.numbers)
	delete(h.Revisions, name)
	delete(h.numbers, name)
	return h
}

// IsStored reports whether the host has a revision.
func (h History) IsStored(name string) bool {
	_, stored := h.numbers[name]
	return stored
}

// Number returns the number under which a revision is stored.
func (h History) Number(name string) int64 { return h.numbers[name] }

// LatestNumber returns the highest number in use.
func (h History) LatestNumber() (latest int64) {
	for _, number := range h.numbers {
		latest = max(latest, number)
	}
	return latest
}

func (h History) isLatest(name string) bool {
	return h.numbers[name] > 0 && h.numbers[name] == h.LatestNumber()
}

func (h History) isAdopted(name string) bool {
	return h.Revisions[name] != nil && h.Revisions[name].Revision.Content.Adopted
}

// precedes reports whether both revisions are stored, and a is the older.
func (h History) precedes(a, b string) bool { return h.numbers[a] > 0 && h.numbers[a] < h.numbers[b] }

// failed reports whether a revision could not be stored, and must wait before the next try.
func (h History) failed(name string, now time.Time) bool {
	return h.failure.revision == name && now.Before(h.failure.retryAt)
}

// prunable returns the revisions that are neither recent nor in use.
func (h History) prunable(inUse sets.Set[string], adoptedToo bool) (unused []string) {
	newestFirst := slices.SortedFunc(maps.Keys(h.Revisions), func(a, b string) int {
		return cmp.Or(cmp.Compare(h.numbers[b], h.numbers[a]), cmp.Compare(a, b))
	})
	for i, name := range newestFirst {
		number, stored := h.numbers[name]
		adopted, recent := stored && number == 0, number > 0 && i < keptRevisions
		if !inUse.Has(name) && !recent && (!adopted || adoptedToo) {
			unused = append(unused, name)
		}
	}
	return unused
}
