// Package upgrade has the latest release set up a fleet, and the working tree take it over.
package upgrade

import (
	"testing"

	"daemonfleet.io/daemonfleet/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
