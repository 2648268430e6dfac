package assignment

// Installed is what a member is known to hold for a Propagation, without looking. It decides
// whether anything needs removing, so it errs towards holding something. The zero value is
// nothing, and After is the only way to another.
type Installed struct {
	revision string
	partial  bool
}

// Revision is that of the copy, or "" if there is none.
func (i Installed) Revision() string { return i.revision }

// Partial reports whether the member has no copy of a known revision, but may hold other objects.
func (i Installed) Partial() bool { return i.partial }

// Any reports whether there may be something to remove.
func (i Installed) Any() bool { return i.revision != "" || i.partial }

// Event is something learnt about what a member holds.
type Event struct {
	kind     eventKind
	revision string
}

type eventKind int

const (
	mayHoldObjects eventKind = iota
	copyFound
	noObjectsFound
	emptied
)

var (
	// MayHoldObjects comes before a write, whose outcome may never be learnt, and at any other sign of our objects.
	MayHoldObjects = Event{kind: mayHoldObjects}
	// NoObjectsFound follows a read that found none of a revision's objects. A copy
	// that someone has deleted keeps its revision, so that it is made again as it was.
	NoObjectsFound = Event{kind: noObjectsFound}
	// CopyReleased follows the deletion or orphaning of the copy, or its being taken over. Dependencies may remain.
	CopyReleased = CopyFound("")
	// Emptied follows the removal of the last object, and fits a cluster that can hold none.
	Emptied = Event{kind: emptied}
)

// CopyFound follows a read or a write of the copy. The revision is "" if its marks name none.
func CopyFound(revision string) Event { return Event{kind: copyFound, revision: revision} }

// After returns what is known once an event is.
func (i Installed) After(event Event) Installed {
	switch event.kind {
	case mayHoldObjects:
		return Installed{revision: i.revision, partial: i.revision == ""}
	case copyFound:
		return Installed{revision: event.revision, partial: event.revision == ""}
	case noObjectsFound:
		return Installed{revision: i.revision}
	case emptied:
	}
	return Installed{}
}
