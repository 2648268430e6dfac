// Package check judges the record of a chaos run. It is pure, and shares no
// logic with the controller: it works out from the host's objects what was
// asked for, and compares what the members stored.
//
// No rule limits how far the controller's view may lag. Rules rest on the order
// of events; only the removal grace uses their times.
//
// It relies on these conventions of the run:
//
//   - A base, its ConfigMap, its Secret and its Propagation have the same name. A base may use other ConfigMaps too.
//   - Every edit raises a version: the image's tag, or the "version" of a ConfigMap or Secret.
//   - What a member runs before adoption has lower versions than anything on the host.
//   - A tag with a suffix, as in "7-missing", never becomes ready.
//   - Objects in members that the controller may not even adopt carry ForeignLabel.
//   - An edit in a member leaves Drift in the object, and a deletion there follows DeletedAnnotation.
//   - A member has one node for each of Disks.
//   - No removal of a copy is approved, and no rollout is promoted or retried.
package check

const (
	// Host is the name of the host in events.
	Host = "host"
	// ForeignLabel marks an object in a member that the controller must leave alone.
	ForeignLabel = "chaos.test/foreign"
	// Drift names a variable that an edit adds to a copy, with a new value each time.
	// In a dependency it is an added key, and the version.
	Drift = "drift"
	// DeletedAnnotation tells a deletion by the run from one by the controller.
	DeletedAnnotation = "chaos.test/deleted"
	// SilencedAnnotation, on a base, names a leader that was killed or frozen before
	// the edit, and that does not run again while the Lease names it.
	SilencedAnnotation = "chaos.test/silenced"
	// DiskLabel is the node label that selectors choose by.
	DiskLabel = "chaos.test/disk"
	// Password is a value in every Secret.
	Password = "for-the-pods-only"
)

// Disks are the values of DiskLabel that nodes have.
var Disks = []string{"ssd", "hdd"}
