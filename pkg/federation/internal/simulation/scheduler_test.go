package simulation

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// maxLag bounds how far a watch, or a member's DaemonSet controller, is behind.
const maxLag = time.Second

var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// scheduler is the clock, and runs one task at a time. The order of tasks comes of their random delays.
type scheduler struct {
	now    time.Time
	random *rand.Rand
	// lagChance is how often a delay is a long one.
	lagChance float64
	// batching makes watches and pods prompt and work queues slow, so that one reconcile or sync sees many events.
	batching bool
	tasks    tasks
	added    int
}

type task struct {
	at time.Time
	// order breaks ties.
	order int
	run   func()
}

// Now and Since make a scheduler a clock.PassiveClock.
func (s *scheduler) Now() time.Time                  { return s.now }
func (s *scheduler) Since(t time.Time) time.Duration { return s.now.Sub(t) }

func (s *scheduler) at(t time.Time, run func()) {
	s.added++
	heap.Push(&s.tasks, &task{at: t, order: s.added, run: run})
}

func (s *scheduler) after(delay time.Duration, run func()) { s.at(s.now.Add(delay), run) }

// step runs the next task, or reports false if none is due by the limit. No two steps have the same time.
func (s *scheduler) step(limit time.Time) bool {
	if len(s.tasks) == 0 || s.tasks[0].at.After(limit) {
		s.now = later(s.now, limit)
		return false
	}
	next := heap.Pop(&s.tasks).(*task)
	s.now = later(s.now.Add(time.Microsecond), next.at)
	next.run()
	return true
}

func (s *scheduler) chance(p float64) bool { return s.random.Float64() < p }

func (s *scheduler) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)+1)).Truncate(time.Microsecond)
}

// lag is mostly short, and now and then up to most.
func (s *scheduler) lag(most time.Duration) time.Duration {
	switch {
	case s.batching:
		return s.between(0, time.Millisecond)
	case s.chance(s.lagChance):
		return s.between(0, most)
	}
	return s.between(0, 20*time.Millisecond)
}

// queueLag is how long a key that is due waits for its turn.
func (s *scheduler) queueLag() time.Duration {
	if s.batching {
		return maxQueueLag
	}
	return s.lag(maxQueueLag)
}

// podStart is how long a kubelet takes to start a pod, or to find that it cannot.
func (s *scheduler) podStart() time.Duration {
	if s.batching {
		return 100 * time.Millisecond
	}
	return s.between(100*time.Millisecond, time.Second)
}

func pick[T any](s *scheduler, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// stream delivers the events of one watch late, but in order.
type stream struct{ last time.Time }

func (st *stream) send(s *scheduler, deliver func()) {
	st.last = later(st.last, s.now.Add(s.lag(maxLag)))
	s.at(st.last, deliver)
}

// tasks implements heap.Interface.
type tasks []*task

func (t tasks) Len() int      { return len(t) }
func (t tasks) Swap(i, j int) { t[i], t[j] = t[j], t[i] }
func (t *tasks) Push(x any)   { *t = append(*t, x.(*task)) }

func (t tasks) Less(i, j int) bool {
	return t[i].at.Before(t[j].at) || (t[i].at.Equal(t[j].at) && t[i].order < t[j].order)
}

func (t *tasks) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}
