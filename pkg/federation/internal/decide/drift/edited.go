package drift

import "daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"

// Edited reports whether an object has changed since the write that its record describes. Unlike
// Compare, it does not need what was sent. kept are the fields that were left to the member.
func Edited(live fieldpath.Tree, record Record, kept []fieldpath.Path) bool {
	sent := Target{
		kept: kept, labels: record.Labels, annotations: record.Annotations, stamps: record.Stamps,
		digest: record.Rendered,
	}
	return record.Rendered != "" && sent.Compare(live, record) == Drifted
}
