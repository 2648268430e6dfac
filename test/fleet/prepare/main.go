// Command prepare makes sure that the Kubernetes programs are there, and prints
// their folder. Under "go test" the first installation would be silent and would
// count against the timeout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"daemonfleet.io/daemonfleet/test/fleet"
)

func main() {
	build := flag.Bool("build", false, "compile the programs with Go, even if others are at hand")
	release := flag.Bool("release", false, "also build the latest release of DaemonFleet")
	flag.Parse()
	find := fleet.FindPrograms
	if *build {
		find = fleet.BuildPrograms
	}
	programs, err := find(context.Background(), os.Stderr)
	if err == nil && *release {
		_, err = fleet.FindRelease(context.Background(), os.Stderr)
	}
	if errors.Is(err, fleet.ErrNoRelease) {
		// "go test" reports a skipped test only with -v.
		fmt.Fprintln(os.Stderr, "Tests against the release will be skipped, or fail with CI=true:", err)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "prepare:", err)
		os.Exit(1)
	}
	fmt.Println(programs)
}
