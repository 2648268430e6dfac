package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	seedCount = flag.Int("seeds", 10, "how many histories to run; with 1, its trace is printed")
	until     = flag.String("until", "", "stop as soon as a history breaks this rule")
)

// enoughHistories is how many it takes to judge how often something happens.
const enoughHistories = 1000

// leastShare holds the percentage of histories of each size in which each of these must happen.
var leastShare = map[string]map[*size]float64{
	"Ready at rest":                                    {long: 80, short: 80},
	"a cluster that was rolled back":                   {long: 4, short: 3},
	"a cluster that goes first outside the first wave": {long: 5, short: 3},
	"an advance of kind credentials":                   {long: 3, short: 2},
	"an advance of kind lack of a binding":             {long: 1, short: 1},
	"a later rollout in phase RollingBack":             {long: 7, short: 4},
	"the reason CoverageLossHeld":                      {long: 1, short: 0.5},
	"the reason StandIn":                               {long: 15, short: 10},
	"a collision of names":                             {long: 0.5, short: 0.5},
	"a conflict on status":                             {long: 3, short: 1},
	"a crash between two writes":                       {long: 5, short: 2},
	"a dependency removed":                             {long: 15, short: 10},
	"a held removal":                                   {long: 8, short: 4},
	"a later rollout in phase AwaitingApproval":        {long: 5, short: 3},
	"a later rollout in phase Complete":                {long: 70, short: 60},
	"a later rollout in phase Halted":                  {long: 6, short: 3},
	"a later rollout in phase NoEvidence":              {long: 3, short: 1.5},
	"a later rollout in phase Paused":                  {long: 3, short: 1},
	"a later rollout in phase RolledBack":              {long: 7, short: 4},
	"a later rollout in phase Soaking":                 {long: 15, short: 12},
	"a lost reply":                                     {long: 3, short: 2},
	"a pod replaced in podOrder":                       {long: 4, short: 3},
	"a prewarm":                                        {long: 2, short: 2},
	"a removal within the limit":                       {long: 5, short: 2},
	"a repair of drift":                                {long: 4, short: 4},
	"an adoption":                                      {long: 4, short: 3},
	"an approved removal":                              {long: 7, short: 4},
	"an orphaned copy":                                 {long: 0.2, short: 0.1},
	"an update after a wave had passed":                {long: 30, short: 25},
	"an update under maxConcurrentClusters":            {long: 12, short: 12},
}

// TestMain drops the controller's log, since the trace has what matters of it.
func TestMain(m *testing.M) {
	os.Stderr = must(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	flag.CommandLine.SetOutput(os.Stdout)
	if err := flag.Set("logtostderr", "true"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// report plays a history again, for its trace.
func report(seed uint64, v *violation, o options) string {
	o.trace = true
	return fmt.Sprintf("seed %d breaks the rule %s: %v\nReplay it with: make simulate SEED=%d SEEDS=1\n%s",
		seed, v.rule, v.err, seed, strings.Join(play(seed, o).trace, "\n"))
}

func TestHistories(t *testing.T) {
	all := playAll(t, *firstSeed, *seedCount)
	for _, rule := range slices.Sorted(maps.Keys(all.broken)) {
		t.Error(report(all.broken[rule].seeds[0], all.broken[rule].first, options{}))
	}
	switch {
	case t.Failed():
	case *seedCount == 1:
		t.Log("\n" + strings.Join(play(*firstSeed, options{trace: true}).trace, "\n"))
	default:
		for _, s := range sizes {
			checkShares(t, s, all.bySize[s])
		}
	}
	t.Log(all.summary())
}

// checkShares fails if the histories of a size have stopped reaching what the rules are about.
func checkShares(t *testing.T, s *size, c *coverage) {
	if c.played < enoughHistories {
		return
	}
	for _, what := range slices.Sorted(maps.Keys(leastShare)) {
		share, least := 100*float64(c.seen[what])/float64(c.played), leastShare[what][s]
		t.Logf("%5.1f%% of the %s histories have %s", share, s.name, what)
		if share < least {
			t.Errorf("fewer than %v%% of the %s histories have %s", least, s.name, what)
		}
	}
	for _, a := range actions {
		if s == long && c.seen[a.name] == 0 {
			t.Errorf("no long history has the action %q", a.name)
		}
	}
}

// sampledSeeds are those of the checks that cost many times a history: one in 50, and at most 200.
func sampledSeeds() (seeds []uint64) {
	samples := min(max(*seedCount/50, 1), 200)
	for i := range samples {
		seeds = append(seeds, *firstSeed+uint64(i*(*seedCount/samples)))
	}
	return seeds
}

func TestHistoryIsAFunctionOfItsSeed(t *testing.T) {
	for _, seed := range sampledSeeds() {
		first, second := play(seed, options{trace: true}), play(seed, options{trace: true})
		for line := range max(len(first.trace), len(second.trace)) {
			if line >= min(len(first.trace), len(second.trace)) || first.trace[line] != second.trace[line] {
				t.Fatalf("two runs of seed %d differ from line %d on:\n%s\n\nand\n\n%s",
					seed, line+1, strings.Join(first.trace[line:], "\n"), strings.Join(second.trace[line:], "\n"))
			}
		}
		untraced := play(seed, options{})
		if !untraced.seen.Equal(first.seen) || (untraced.violation == nil) != (first.violation == nil) {
			t.Fatalf("tracing changes the history of seed %d:\n%s", seed, strings.Join(first.trace, "\n"))
		}
	}
}
