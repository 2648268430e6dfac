package drift

import (
	"testing"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

func TestEditedNeedsOnlyTheRecord(t *testing.T) {
	image, replicas := fieldpath.Fields("spec", "image"), fieldpath.Fields("spec", "replicas")
	ours, theirs := fieldpath.Fields("metadata", "labels", "ours"), fieldpath.Fields("metadata", "labels", "theirs")
	kept := []fieldpath.Path{replicas}
	sent, record := NewTarget(ours.With(image.With(fieldpath.Tree{}, "a:1"), "1"), kept).Request(nil, Record{})
	for name, tc := range map[string]struct {
		live   fieldpath.Tree
		record Record
		want   bool
	}{
		"as it was sent":               {sent, record, false},
		"another image":                {image.With(sent, "a:2"), record, true},
		"a label that was sent":        {ours.With(sent, "2"), record, true},
		"a label of the member's":      {theirs.With(sent, "2"), record, false},
		"a field left to the member":   {replicas.With(sent, "2"), record, false},
		"an object that was not given": {sent, Record{}, false},
	} {
		if got := Edited(tc.live, tc.record, kept); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
