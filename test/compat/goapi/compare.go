package main

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

// breaks lists the incompatible changes to importable packages, and to the types of
// internal packages that those expose. apidiff alone compares such a type by its name.
func breaks(released, current tree) []string {
	exposed := exposedBy(released)
	var found []string
	for path, before := range released {
		if isInternal(path) && !exposed.packages[path] {
			continue
		}
		if current[path] == nil {
			found = append(found, path+": package removed")
			continue
		}
		for _, change := range apidiff.Changes(before, current[path]).Changes {
			name := subject(change.Message)
			hidden := isInternal(path) && before.Scope().Lookup(name) != nil && !exposed.types[path+"."+name]
			if !change.Compatible && !hidden {
				found = append(found, path+": "+change.Message)
			}
		}
	}
	// apidiff ignores the type arguments of a generic type from another package.
	stillExposed := exposedBy(current)
	for instance := range exposed.instances {
		if !stillExposed.instances[instance] {
			found = append(found, instance+": no longer used")
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// A message starts with "T:", "T.Field:", "(*T).Method:" or, for a promoted method, "E.Method, method set of *T:".
var subjectName = regexp.MustCompile(`^(?:[^:]*, method set of )?\(?\*?(\w*)`)

// subject returns the package-level name that a message of apidiff is about.
func subject(message string) string { return subjectName.FindStringSubmatch(message)[1] }
