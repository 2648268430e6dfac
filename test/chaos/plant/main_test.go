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

// sharedTarget makes each member's update change the tree that all members get their copies from.
var sharedTarget = bug{
	"pkg/federation/internal/decide/drift/target.go", "body := maps.Clone(t.fields)", "body := t.fields",
}

func TestEveryBugStillFitsItsFile(t *testing.T) {
	for name, b := range bugs {
		if _, err := b.source(root); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSimulationFindsEveryBug(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the simulation once for each bug")
	}
	for _, tc := range []struct {
		name       string
		bug        bug
		test, rule string
	}{
		{"blind-wave", bugs["blind-wave"], "TestHistories", "wave-order"},
		{"forgetful-brake", bugs["forgetful-brake"], "TestHistories", "brake"},
		{"shared-target", sharedTarget, "TestSharedValuesNeverChange", "shared-values"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			overlay, err := tc.bug.overlay(root, t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			cmd := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", tc.test,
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
