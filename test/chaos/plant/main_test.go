package main

import (
	"flag"
	"os/exec"
	"regexp"
	"testing"
)

const root = "../../.."

var (
	firstSeed = flag.String("seed", "1", "the seed of the simulation's first history")
	seedCount = flag.String("seeds", "1000", "within how many histories it must find each bug")
)

const decide = "pkg/federation/internal/decide/"

// simulated holds a bug for each of the simulation's main rules.
var simulated = []struct {
	name string
	bug  bug
	rule string
}{
	{"blind-wave", bugs["blind-wave"], "wave-order"},
	{"forgetful-brake", bugs["forgetful-brake"], "brake"},
	// Clusters that catch up all go at once.
	{"crowded-catch-up", bug{decide + "rollout/start.go",
		"if w.leads || !d.start", "if w.leads || d.state.Phase == v1alpha1.PhaseComplete || !d.start"}, "goes-first"},
	// A node selector is held only if it would take every pod.
	{"lenient-count", bug{decide + "coverage/decide.go",
		"(!overLimit && emptied <= in.Removals && emptied < in.Running)", "emptied < in.Running"}, "nodes-kept"},
	// A cluster that fails while it catches up stays as it is.
	{"stranded-catch-up", bug{decide + "rollout/rollout.go",
		"part.CatchUp && !part.First && !part.Undelivered:", "part.CatchUp && part.First:"}, "failure-returns"},
	// The phase is RolledBack as soon as that is decided.
	{"hasty-rollback", bug{decide + "status/status.go",
		"state.Phase = v1alpha1.PhaseRollingBack", "state.Phase = v1alpha1.PhaseRolledBack"}, "rolled-back-is-true"},
	// A cluster whose pods fail counts as Ready.
	{"rosy-entry", bug{decide + "fleet/entry.go",
		"case health.Failed:\n\t\treturn v1alpha1.StateFailed", "case health.Failed:\n\t\treturn v1alpha1.StateReady"},
		"ready-is-true"},
	// A retry does not end a halt.
	{"deaf-retry", bug{decide + "rollout/request.go",
		"s.Phase = v1alpha1.PhaseProgressing", "s.Phase = v1alpha1.PhaseHalted"}, "converges"},
	// Each member's update changes the tree that all members get their copies from.
	{"shared-target", bug{decide + "drift/target.go",
		"body := maps.Clone(t.fields)", "body := t.fields"}, "shared-values"},
}

func TestEveryBugStillFitsItsFile(t *testing.T) {
	for _, tc := range simulated {
		if _, err := tc.bug.source(root); err != nil {
			t.Errorf("%s: %v", tc.name, err)
		}
	}
}

func TestSimulationFindsEveryBug(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the simulation once for each bug")
	}
	for _, tc := range simulated {
		test := "TestHistories"
		if tc.rule == "shared-values" {
			test = "TestSharedValuesNeverChange"
		}
		t.Run(tc.name, func(t *testing.T) {
			overlay, err := tc.bug.overlay(root, t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			cmd := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", test,
				"./pkg/federation/internal/simulation", "-seed", *firstSeed, "-seeds", *seedCount, "-until", tc.rule)
			cmd.Dir = root
			output, err := cmd.CombinedOutput()
			found := regexp.MustCompile(`seed \d+ breaks the rule ` + tc.rule + `: .*`).Find(output)
			if err == nil || found == nil {
				t.Fatalf("no history breaks the rule %s (%v):\n%s", tc.rule, err, output)
			}
			t.Logf("%.200s", found)
		})
	}
}
