package assignment

import (
	"testing"

	"pgregory.net/rapid"
)

func TestAfter(t *testing.T) {
	nothing, partial := Installed{}, Installed{partial: true}
	a, b := Installed{revision: "a"}, Installed{revision: "b"}
	states := [3]Installed{nothing, partial, a}
	for name, tc := range map[string]struct {
		event Event
		// want has an entry for each of states.
		want [3]Installed
	}{
		"a write may leave objects, and a copy says that already": {MayHoldObjects, [3]Installed{partial, partial, a}},
		"finding no object clears partial, and keeps a revision":  {NoObjectsFound, [3]Installed{nothing, nothing, a}},
		"a copy gives its revision":                               {CopyFound("b"), [3]Installed{b, b, b}},
		"a copy without a revision is still something":            {CopyFound(""), [3]Installed{partial, partial, partial}},
		"a released copy may leave its dependencies":              {CopyReleased, [3]Installed{partial, partial, partial}},
		"an emptied cluster holds nothing":                        {Emptied, [3]Installed{nothing, nothing, nothing}},
	} {
		for i, state := range states {
			if got := state.After(tc.event); got != tc.want[i] {
				t.Errorf("%s: from %+v got %+v, want %+v", name, state, got, tc.want[i])
			}
		}
	}
}

func TestOnlyAReadOrARemovalShowsThatThereIsNothingToRemove(t *testing.T) {
	events := []Event{MayHoldObjects, NoObjectsFound, CopyFound("a"), CopyFound("b"), CopyReleased, Emptied}
	rapid.Check(t, func(t *rapid.T) {
		var state Installed
		for _, event := range rapid.SliceOf(rapid.SampledFrom(events)).Draw(t, "events") {
			state = state.After(event)
			switch {
			case !state.Any() && event != NoObjectsFound && event != Emptied:
				t.Fatalf("nothing is installed after %+v", event)
			case state.Partial() && state.Revision() != "":
				t.Fatalf("%+v is partial and has a copy", state)
			case state.After(event) != state:
				t.Fatalf("learning %+v twice changes %+v", event, state)
			}
		}
	})
}
