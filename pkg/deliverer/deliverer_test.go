package deliverer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	clocktesting "k8s.io/utils/clock/testing"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errFailed = errors.New("failed")

// rig runs a Deliverer in a synctest bubble, and records when each key ran.
type rig struct {
	*Deliverer[string]
	t    *testing.T
	stop func()

	mu   sync.Mutex
	runs map[string][]time.Duration
}

// scenario passes the handler the number of the key's earlier runs.
func scenario(t *testing.T, workers int, handle func(key string, earlier int) error, play func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		opts := Options{Workers: workers, BaseDelay: time.Second, MaxDelay: 8 * time.Second}
		r := &rig{Deliverer: New[string](opts), t: t, runs: map[string][]time.Duration{}}
		start := time.Now()
		r.stop = run(r.Deliverer, func(_ context.Context, key string) error {
			r.mu.Lock()
			earlier := len(r.runs[key])
			r.runs[key] = append(r.runs[key], time.Since(start))
			r.mu.Unlock()
			return handle(key, earlier)
		})
		defer r.stop()
		play(r)
	})
}

func run[K comparable](d *Deliverer[K], handle func(context.Context, K) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { d.Run(ctx, handle) })
	return func() { cancel(); running.Wait() }
}

func (r *rig) after(d time.Duration, key string) []time.Duration {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.runs[key])
}

func (r *rig) expect(d time.Duration, key string, want ...time.Duration) {
	r.t.Helper()
	if got := r.after(d, key); !slices.Equal(got, want) {
		r.t.Fatalf("%s ran at %v, want %v", key, got, want)
	}
}

func succeed(string, int) error { return nil }
func fail(string, int) error    { return errFailed }

func takeASecond(result error) func(string, int) error {
	return func(string, int) error { time.Sleep(time.Second); return result }
}

func TestTheEarliestDeadlineWins(t *testing.T) {
	scenario(t, 1, succeed, func(r *rig) {
		for _, delay := range []time.Duration{9 * time.Second, 2 * time.Second, 5 * time.Second} {
			r.DeliverAfter("a", delay)
		}
		r.expect(time.Minute, "a", 2*time.Second)
	})
}

func TestRequestsDuringARunBecomeOneRunAfterIt(t *testing.T) {
	scenario(t, 4, takeASecond(nil), func(r *rig) {
		r.Deliver("a")
		r.expect(0, "a", 0)
		r.Deliver("a")
		r.DeliverFresh("a")
		r.expect(time.Minute, "a", 0, time.Second)
	})
}

func TestNoMoreThanWorkersRunAtOnce(t *testing.T) {
	scenario(t, 2, takeASecond(nil), func(r *rig) {
		for _, key := range []string{"a", "b", "c"} {
			r.Deliver(key)
		}
		r.expect(time.Minute, "b", 0)
		r.expect(0, "c", time.Second)
	})
}

func TestBackoffDoublesToAJitteredCapWhateverEventsArrive(t *testing.T) {
	scenario(t, 1, fail, func(r *rig) {
		for range 1000 {
			r.Deliver("a")
			r.DeliverAfter("a", time.Millisecond)
			time.Sleep(100 * time.Millisecond)
		}
		runs := r.after(0, "a")
		atCap := map[time.Duration]bool{}
		for i := 1; i < len(runs); i++ {
			gap, full := runs[i]-runs[i-1], min(time.Second<<(i-1), 8*time.Second)
			if gap > full || gap < full*3/4 {
				r.t.Errorf("failure %d was followed by %v, want up to a quarter less than %v", i, gap, full)
			}
			if i > 4 {
				atCap[gap] = true
			}
		}
		if len(atCap) < 2 {
			r.t.Errorf("no jitter at the cap: %v", runs)
		}
	})
}

func TestASlowFailureIsBackedOffToo(t *testing.T) {
	scenario(t, 1, func(string, int) error { time.Sleep(time.Minute); return errFailed }, func(r *rig) {
		r.Deliver("a")
		if runs := r.after(6*time.Minute, "a"); runs[5]-runs[4] < time.Minute+6*time.Second {
			r.t.Errorf("ran at %v", runs)
		}
	})
}

func TestBackoffIsPerKeyAndDeliverFreshResetsIt(t *testing.T) {
	scenario(t, 1, fail, func(r *rig) {
		r.Deliver("a")
		before := r.after(time.Minute, "a")
		r.Deliver("b")
		r.expect(0, "b", time.Minute)
		r.DeliverFresh("a")
		if runs := r.after(time.Second, "a")[len(before):]; len(runs) != 2 || runs[0] != time.Minute {
			r.t.Errorf("ran at %v, want at once and again after the base delay", runs)
		}
	})
}

func TestDeliverFreshOutlivesTheFailureOfTheRunItInterrupts(t *testing.T) {
	scenario(t, 1, takeASecond(errFailed), func(r *rig) {
		r.Deliver("a")
		r.expect(0, "a", 0)
		r.DeliverFresh("a")
		r.expect(time.Second, "a", 0, time.Second)
	})
}

func TestSuccessLeavesNothingBehind(t *testing.T) {
	scenario(t, 1, func(_ string, earlier int) error {
		if earlier < 3 {
			return errFailed
		}
		return nil
	}, func(r *rig) {
		r.Deliver("a")
		if runs := r.after(time.Minute, "a"); len(runs) != 4 {
			r.t.Errorf("ran at %v", runs)
		}
		if r.Len() != 0 || r.active != 0 || r.backoff.NumRequeues("a") != 0 {
			r.t.Errorf("%d keys, %d workers and %d failures remain", r.Len(), r.active, r.backoff.NumRequeues("a"))
		}
	})
}

func TestRunWaitsForHandlersAndDropsTheRest(t *testing.T) {
	scenario(t, 1, takeASecond(nil), func(r *rig) {
		start := time.Now()
		r.Deliver("running")
		r.Deliver("queued")
		r.DeliverAfter("waiting", time.Hour)
		synctest.Wait()
		r.stop()
		r.Deliver("late")
		if time.Since(start) != time.Second || r.Len() != 0 {
			r.t.Errorf("Run returned after %v with %d keys", time.Since(start), r.Len())
		}
		r.expect(2*time.Hour, "queued")
		r.expect(0, "waiting")
	})
}

func TestTheInjectedClockTimesKeysGivenBeforeRun(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(0, 0))
	d := New[int](Options{Clock: clock})
	d.DeliverAfter(1, time.Hour)
	ran := make(chan time.Time)
	defer run(d, func(context.Context, int) error { ran <- clock.Now(); return nil })()
	clock.Step(time.Hour - 1)
	clock.Step(1)
	if at := <-ran; !at.Equal(time.Unix(3600, 0)) {
		t.Errorf("ran at %v", at)
	}
}

func TestNoRequestIsLostAndNoKeyOverlapsItself(t *testing.T) {
	type step struct {
		Key, Call   int
		Delay, Wait time.Duration
	}
	millis := rapid.Map(rapid.IntRange(0, 30), func(n int) time.Duration { return time.Duration(n) * time.Millisecond })
	steps := rapid.SliceOf(rapid.Custom(func(t *rapid.T) step {
		return step{rapid.IntRange(0, 3).Draw(t, "key"), rapid.IntRange(0, 2).Draw(t, "call"), millis.Draw(t, "delay"), millis.Draw(t, "wait")}
	}))
	rapid.Check(t, func(rt *rapid.T) {
		plan, workers := steps.Draw(rt, "steps"), rapid.IntRange(1, 4).Draw(rt, "workers")
		failures := rapid.SliceOf(rapid.Bool()).Draw(rt, "failures")
		var (
			mu            sync.Mutex
			running, owed [4]bool
			overlapped    bool
			left          int
		)
		synctest.Test(t, func(*testing.T) {
			d := New[int](Options{Workers: workers})
			defer run(d, func(_ context.Context, key int) (err error) {
				mu.Lock()
				overlapped = overlapped || running[key]
				if len(failures) > 0 {
					if failures[0] {
						err = errFailed
					}
					failures = failures[1:]
				}
				running[key], owed[key] = true, err != nil
				mu.Unlock()
				time.Sleep(10 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				running[key] = false
				return err
			})()
			for _, s := range plan {
				mu.Lock()
				owed[s.Key] = true
				mu.Unlock()
				[]func(int){d.Deliver, d.DeliverFresh, func(key int) { d.DeliverAfter(key, s.Delay) }}[s.Call](s.Key)
				time.Sleep(s.Wait)
			}
			time.Sleep(24 * time.Hour)
			left = d.Len()
		})
		if overlapped || owed != [4]bool{} || left != 0 {
			rt.Fatalf("overlapped %t, still owed a run %v, keys left %d", overlapped, owed, left)
		}
	})
}

func TestDueLeavesOutKeysWhoseTimeHasNotCome(t *testing.T) {
	scenario(t, 1, takeASecond(nil), func(r *rig) {
		r.Deliver("runs")
		r.Deliver("queued")
		r.DeliverAfter("later", time.Hour)
		r.expect(0, "runs", 0)
		if r.Due() != 2 || r.Len() != 3 {
			r.t.Errorf("%d of %d keys are due, want 2 of 3", r.Due(), r.Len())
		}
	})
}
