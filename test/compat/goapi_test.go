package compat

import (
	"testing"

	"daemonfleet.io/daemonfleet/test/harness"
)

func TestGoNamesAreKept(t *testing.T) {
	released, current := harness.Builds(t)
	goRun(t, "goapi", []string{"."}, released.Source, current.Source, "./pkg/...", "./manifests/...", "./internal/...")
}
