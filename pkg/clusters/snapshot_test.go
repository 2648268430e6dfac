package clusters

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestASnapshotIsSortedAndNeverChanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s snapshot
		var shared, copies [][]*Cluster
		model := map[string]*Cluster{}
		names := rapid.SampledFrom([]string{"a", "b", "c", "d"})
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				c := &Cluster{Name: names.Draw(t, "name")}
				model[c.Name] = c
				s.set(c.Name, c)
			},
			"remove": func(t *rapid.T) {
				name := names.Draw(t, "name")
				delete(model, name)
				s.set(name, nil)
			},
			"read": func(*rapid.T) {
				var want []*Cluster
				for _, name := range slices.Sorted(maps.Keys(model)) {
					want = append(want, model[name])
				}
				shared, copies = append(shared, s.all()), append(copies, want)
			},
			"": func(t *rapid.T) {
				if !slices.EqualFunc(shared, copies, slices.Equal) || s.get("b") != model["b"] {
					t.Fatalf("got %v, want %v", shared, copies)
				}
			},
		})
	})
}
