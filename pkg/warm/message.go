package warm

import (
	"fmt"
	"slices"
	"strings"
)

const (
	maxMessageBytes = 1024
	maxCauses       = 5
	maxNames        = 3
)

// namesByCause names nodes or clusters by cause, and stays short however many there are.
type namesByCause struct {
	groups []group
	// unlisted counts those whose cause came after maxCauses others.
	unlisted int
}

type group struct {
	cause string
	names []string
	more  int
}

func (r *namesByCause) add(name, cause string) {
	switch i := slices.IndexFunc(r.groups, func(g group) bool { return g.cause == cause }); {
	case i >= 0 && len(r.groups[i].names) < maxNames:
		r.groups[i].names = append(r.groups[i].names, name)
	case i >= 0:
		r.groups[i].more++
	case len(r.groups) < maxCauses:
		r.groups = append(r.groups, group{cause: cause, names: []string{name}})
	default:
		r.unlisted++
	}
}

func (r *namesByCause) String() string {
	var parts []string
	for _, g := range r.groups {
		names := strings.Join(g.names, ", ")
		if g.more > 0 {
			names += fmt.Sprintf(" and %d more", g.more)
		}
		parts = append(parts, names+": "+g.cause)
	}
	if r.unlisted > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", r.unlisted))
	}
	return join(parts...)
}

func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
