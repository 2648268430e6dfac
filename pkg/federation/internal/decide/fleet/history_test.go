package fleet

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

func TestStored(t *testing.T) {
	impostor := *library[rev2].Revision
	impostor.Name = rev1
	for name, tc := range map[string]struct {
		rev            *revision.Revision
		number, latest int64
		refused        bool
	}{
		"an unknown revision is decoded and added":      {rev: library[rev3].Revision, number: 3, latest: 3},
		"a known revision is renumbered":                {rev: library[rev1].Revision, number: 3, latest: 3},
		"an adopted revision is never the latest":       {rev: library[rev3].Revision, number: 0, latest: 2},
		"other content under a known name is refused":   {rev: &impostor, number: 3, latest: 2, refused: true},
		"a revision that cannot be decoded is left out": {rev: &revision.Revision{Name: "x"}, latest: 2, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			before := historyOf(rev1, rev2)
			h, err := before.Stored(tc.rev, tc.number)
			equal(t, "the earlier History", before, historyOf(rev1, rev2))
			equal(t, "refused", err != nil, tc.refused)
			equal(t, "LatestNumber", h.LatestNumber(), tc.latest)
			if tc.refused {
				equal(t, "History", h, before)
				return
			}
			equal(t, "stored and known", h.IsStored(tc.rev.Name) && h.Revisions[tc.rev.Name] != nil, true)
			equal(t, "isLatest", h.isLatest(tc.rev.Name), tc.number > 0)
		})
	}
}

func TestWithoutLeavesTheLibraryThatWorkersHold(t *testing.T) {
	before := historyOf(rev1, rev2)
	equal(t, "afterwards", before.Without(rev2), historyOf(rev1))
	equal(t, "before", before, historyOf(rev1, rev2))
}

func TestPrecedes(t *testing.T) {
	h := History{numbers: map[string]int64{"adopted": 0, "first": 1, "second": 2}}
	for name, tc := range map[string]struct {
		a, b string
		want bool
	}{
		"a lower number is older":          {"first", "second", true},
		"a higher number is not":           {"second", "first", false},
		"no revision precedes itself":      {"first", "first", false},
		"an adopted revision has no place": {"adopted", "first", false},
		"nor has one that is not stored":   {"unknown", "first", false},
		"nothing precedes an unstored one": {"first", "unknown", false},
	} {
		equal(t, name, h.precedes(tc.a, tc.b), tc.want)
	}
}

// numbered returns a History with the revisions "1" to the given one.
func numbered(last int64) History {
	h := History{Revisions: render.Library{}, numbers: map[string]int64{}}
	for n := int64(1); n <= last; n++ {
		h.Revisions[fmt.Sprint(n)], h.numbers[fmt.Sprint(n)] = library[rev1], n
	}
	return h
}

func TestPrunable(t *testing.T) {
	for name, tc := range map[string]struct {
		last                          int64
		adopted, unstored, adoptedToo bool
		inUse, want                   []string
	}{
		"the ten latest stay":                         {last: 10},
		"older ones go":                               {last: 12, want: []string{"2", "1"}},
		"one that is in use stays, however old":       {last: 12, inUse: []string{"1"}, want: []string{"2"}},
		"one that was never stored goes once unused":  {last: 1, unstored: true, want: []string{"extra"}},
		"an adopted one stays until all are observed": {last: 10, adopted: true},
		"an adopted one goes once none needs it":      {last: 1, adopted: true, adoptedToo: true, want: []string{"extra"}},
		"an adopted one that is in use stays":         {adopted: true, adoptedToo: true, inUse: []string{"extra"}},
	} {
		h := numbered(tc.last)
		if tc.adopted || tc.unstored {
			h.Revisions["extra"] = library[rev2]
		}
		if tc.adopted {
			h.numbers["extra"] = 0
		}
		equal(t, name, h.prunable(sets.New(tc.inUse...), tc.adoptedToo), tc.want)
	}
}
