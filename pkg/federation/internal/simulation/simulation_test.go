package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	seedCount = flag.Int("seeds", 10, "how many histories to run; with 1, its trace is printed")
	until     = flag.String("until", "", "stop as soon as a history breaks this rule")
)

// enoughHistories is how many it takes to judge how often something happens.
const enoughHistories = 1000

// leastShare holds the percentage of histories in which each of these must happen.
var leastShare = map[string]float64{
	"Ready at rest":                             80,
	"a cluster that was rolled back":            4,
	"a collision of names":                      0.5,
	"a conflict on status":                      3,
	"a crash between two writes":                5,
	"a dependency removed":                      15,
	"a held removal":                            8,
	"a later rollout in phase AwaitingApproval": 5,
	"a later rollout in phase Complete":         70,
	"a later rollout in phase Halted":           6,
	"a later rollout in phase NoEvidence":       3,
	"a later rollout in phase Paused":           3,
	"a later rollout in phase RolledBack":       7,
	"a later rollout in phase Soaking":          15,
	"a lost reply":                              3,
	"a pod replaced in podOrder":                4,
	"a prewarm":                                 2,
	"a removal within the limit":                5,
	"a repair of drift":                         4,
	"an adoption":                               4,
	"an approved removal":                       7,
	"an orphaned copy":                          0.2,
	"an update after a wave had passed":         30,
	"an update under maxConcurrentClusters":     12,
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

// tally sums up many histories.
type tally struct {
	mu     sync.Mutex
	played int
	seen   map[string]int
	// broken holds the seeds that broke each rule, and violations what each of those did.
	broken     map[string][]uint64
	violations map[uint64]*violation
}

func playAll(first uint64, histories int) *tally {
	all := &tally{seen: map[string]int{}, broken: map[string][]uint64{}, violations: map[uint64]*violation{}}
	var started atomic.Uint64
	var found atomic.Bool
	var players sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		players.Go(func() {
			for i := started.Add(1); i <= uint64(histories) && !found.Load(); i = started.Add(1) {
				r := play(first+i-1, options{})
				all.add(first+i-1, r)
				if r.violation != nil && r.violation.rule == *until {
					found.Store(true)
				}
			}
		})
	}
	players.Wait()
	return all
}

func (all *tally) add(seed uint64, r result) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.played++
	for what := range r.seen {
		all.seen[what]++
	}
	if v := r.violation; v != nil {
		all.broken[v.rule], all.violations[seed] = append(all.broken[v.rule], seed), v
	}
}

// report plays a history again, for its trace.
func report(seed uint64, v *violation, o options) string {
	o.trace = true
	return fmt.Sprintf("seed %d breaks the rule %s: %v\nReplay it with: make simulate SEED=%d SEEDS=1\n%s",
		seed, v.rule, v.err, seed, strings.Join(play(seed, o).trace, "\n"))
}

func TestHistories(t *testing.T) {
	began := time.Now()
	all := playAll(*firstSeed, *seedCount)
	t.Logf("%d histories from seed %d in %.1f s", all.played, *firstSeed, time.Since(began).Seconds())
	for _, rule := range slices.Sorted(maps.Keys(all.broken)) {
		seeds := slices.Sorted(slices.Values(all.broken[rule]))
		t.Errorf("%d histories break the rule %s, first %v", len(seeds), rule, seeds[:min(len(seeds), 10)])
		t.Log(report(seeds[0], all.violations[seeds[0]], options{}))
	}
	switch {
	case t.Failed():
	case *seedCount == 1:
		t.Log("\n" + strings.Join(play(*firstSeed, options{trace: true}).trace, "\n"))
	case *seedCount >= enoughHistories:
		checkShares(t, all)
	}
}

// checkShares fails if the histories have stopped reaching what the rules are about.
func checkShares(t *testing.T, all *tally) {
	for _, what := range slices.Sorted(maps.Keys(leastShare)) {
		share := 100 * float64(all.seen[what]) / float64(*seedCount)
		t.Logf("%5.1f%% have %s", share, what)
		if share < leastShare[what] {
			t.Errorf("fewer than %v%% of the histories have %s", leastShare[what], what)
		}
	}
	for _, a := range actions {
		if all.seen[a.name] == 0 {
			t.Errorf("no history has the action %q", a.name)
		}
	}
}

func TestHistoryIsAFunctionOfItsSeed(t *testing.T) {
	for i := range max(*seedCount/50, 1) {
		seed := *firstSeed + uint64(i)
		first, second := play(seed, options{trace: true}), play(seed, options{trace: true})
		for line := range max(len(first.trace), len(second.trace)) {
			if line >= min(len(first.trace), len(second.trace)) || first.trace[line] != second.trace[line] {
				t.Fatalf("two runs of seed %d differ from line %d on:\n%s\n\nand\n\n%s",
					seed, line+1, strings.Join(first.trace[line:], "\n"), strings.Join(second.trace[line:], "\n"))
			}
		}
		if untraced := play(seed, options{}); !untraced.seen.Equal(first.seen) {
			t.Fatalf("tracing changes the history of seed %d", seed)
		}
	}
}
