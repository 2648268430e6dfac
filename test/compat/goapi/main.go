// Command goapi compares two source trees of a module, and lists the changes that
// would break a program outside it. It exits with status 1 if there are any.
//
// It is a module of its own, so that its dependencies do not become DaemonFleet's.
package main

import (
	"errors"
	"fmt"
	"go/types"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 4 {
		fmt.Fprintln(os.Stderr, "Usage: goapi RELEASED-TREE CURRENT-TREE PATTERN...")
		os.Exit(2)
	}
	released, releasedErr := load(os.Args[1], os.Args[3:])
	current, currentErr := load(os.Args[2], os.Args[3:])
	if err := errors.Join(releasedErr, currentErr); err != nil {
		fmt.Fprintln(os.Stderr, "goapi:", err)
		os.Exit(2)
	}
	found := breaks(released, current)
	for _, line := range found {
		fmt.Println(line)
	}
	if len(found) > 0 {
		os.Exit(1)
	}
}

// tree holds a module's packages by import path.
type tree map[string]*types.Package

// load reads the packages that match. The patterns must cover the internal packages too.
func load(dir string, patterns []string) (tree, error) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes}, patterns...)
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 || len(loaded) == 0 {
		return nil, fmt.Errorf("cannot load %v in %s", patterns, dir)
	}
	all := tree{}
	for _, p := range loaded {
		all[p.PkgPath] = p.Types
	}
	return all, nil
}
