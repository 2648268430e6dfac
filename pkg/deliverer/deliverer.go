package deliverer

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
)

// Options configure a Deliverer. The zero value works.
type Options struct {
	// Workers is the most keys that run at once; 1 by default.
	Workers int
	// BaseDelay follows a key's first failure, and doubles up to MaxDelay.
	// They are 100 milliseconds and 30 seconds by default.
	BaseDelay, MaxDelay time.Duration
	// Clock is the real one by default.
	Clock clock.WithDelayedExecution
}

// Deliverer schedules keys. Its methods are safe for concurrent use, do not
// block, and may be called before Run and from the handler.
type Deliverer[K comparable] struct {
	opts    Options
	workers sync.WaitGroup

	mu      sync.Mutex
	entries map[K]*entry        // the keys that wait or run
	due     *workqueue.Typed[K] // used only under mu, so Get never waits
	backoff workqueue.TypedRateLimiter[K]
	work    func() // the body of a worker; nil before Run
	active  int    // workers that exist
	busy    int    // workers that are in the handler
	stopped bool
}

type phase int

const (
	waiting phase = iota
	queued
	running
)

type entry struct {
	phase phase
	// wanted says that a delivery which has not started is asked for at deadline.
	wanted   bool
	deadline time.Time
	// notBefore is the end of the backoff, and overrules deadline.
	notBefore time.Time
	// backoffReset says that DeliverFresh was called during this run, whose
	// failure then starts no backoff.
	backoffReset bool
	// timer is set only while waiting, and fires at timerAt.
	timer   clock.Timer
	timerAt time.Time
}

// New returns a Deliverer that holds its keys until Run is called.
func New[K comparable](opts Options) *Deliverer[K] {
	opts.Workers = max(opts.Workers, 1)
	opts.MaxDelay = cmp.Or(max(opts.MaxDelay, 0), max(opts.BaseDelay, 30*time.Second))
	opts.BaseDelay = min(cmp.Or(max(opts.BaseDelay, 0), 100*time.Millisecond), opts.MaxDelay)
	if opts.Clock == nil {
		opts.Clock = clock.RealClock{}
	}
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](opts.BaseDelay, opts.MaxDelay)
	return &Deliverer[K]{opts: opts, entries: map[K]*entry{}, due: workqueue.NewTyped[K](), backoff: backoff}
}

// Deliver asks for key as soon as its backoff allows.
func (d *Deliverer[K]) Deliver(key K) { d.request(key, 0, false) }

// DeliverAfter asks for key after delay, or after its backoff if that is later.
func (d *Deliverer[K]) DeliverAfter(key K, delay time.Duration) { d.request(key, delay, false) }

// DeliverFresh forgets key's failures and asks for it now. It is for events
// that make success likely, such as a new spec or a reconnect.
func (d *Deliverer[K]) DeliverFresh(key K) { d.request(key, 0, true) }

// Len is the number of keys that wait or run.
func (d *Deliverer[K]) Len() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.entries)
}

// Due is Len without the keys that wait for a delay or a backoff.
func (d *Deliverer[K]) Due() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.due.Len() + d.busy
}

// Run delivers keys until ctx ends, and returns after the running handlers
// have. Waiting keys are dropped then, and later ones ignored.
func (d *Deliverer[K]) Run(ctx context.Context, handle func(context.Context, K) error) {
	d.mu.Lock()
	d.work = func() {
		for key, ok := d.take(ctx); ok; key, ok = d.take(ctx) {
			d.finish(key, handle(ctx, key))
		}
	}
	d.startWorkers()
	d.mu.Unlock()

	<-ctx.Done()
	d.mu.Lock()
	d.stopped = true
	d.mu.Unlock()
	d.workers.Wait()

	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.entries {
		e.stopTimer()
	}
	clear(d.entries)
	d.due.ShutDown()
}

func (d *Deliverer[K]) request(key K, delay time.Duration, fresh bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped {
		return
	}
	e := d.entries[key]
	if e == nil {
		e = &entry{}
		d.entries[key] = e
	}
	if fresh {
		d.backoff.Forget(key)
		e.notBefore, e.backoffReset = time.Time{}, e.phase == running
	}
	now := d.opts.Clock.Now()
	e.want(now.Add(delay))
	if e.phase == waiting {
		d.schedule(key, e, now)
		d.startWorkers()
	}
}

func (e *entry) want(deadline time.Time) {
	if !e.wanted || deadline.Before(e.deadline) {
		e.wanted, e.deadline = true, deadline
	}
}

func (e *entry) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
}

// schedule queues a waiting key that is due, and otherwise sets its timer.
func (d *Deliverer[K]) schedule(key K, e *entry, now time.Time) {
	at := e.deadline
	if e.notBefore.After(at) {
		at = e.notBefore
	}
	if !at.After(now) {
		e.stopTimer()
		e.phase = queued
		d.due.Add(key)
		return
	}
	if e.timer != nil && e.timerAt.Equal(at) {
		return
	}
	e.stopTimer()
	e.timerAt = at
	// A fake clock calls back under its own lock, which wake needs for Now.
	e.timer = d.opts.Clock.AfterFunc(at.Sub(now), func() { go d.wake(key) })
}

func (d *Deliverer[K]) wake(key K) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.entries[key]; e != nil && e.phase == waiting && !d.stopped {
		e.stopTimer()
		d.schedule(key, e, d.opts.Clock.Now())
		d.startWorkers()
	}
}

// startWorkers starts a worker for each due key that no idle worker is about to take.
func (d *Deliverer[K]) startWorkers() {
	for d.work != nil && d.active < d.opts.Workers && d.active-d.busy < d.due.Len() {
		d.active++
		d.workers.Go(d.work)
	}
}

// take returns the next due key. Without one, the calling worker must exit.
func (d *Deliverer[K]) take(ctx context.Context) (key K, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if ctx.Err() != nil || d.due.Len() == 0 {
		d.active--
		return key, false
	}
	key, _ = d.due.Get()
	e := d.entries[key]
	e.phase, e.wanted, e.backoffReset = running, false, false
	d.busy++
	return key, true
}

func (d *Deliverer[K]) finish(key K, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busy--
	d.due.Done(key)
	e, now := d.entries[key], d.opts.Clock.Now()
	e.phase = waiting
	if err != nil && !e.backoffReset {
		// Jitter is taken off rather than added, so that keys at the cap are spread too.
		delay := d.backoff.When(key)
		e.notBefore = now.Add(delay - rand.N(delay/4+1))
		e.want(now)
	} else {
		d.backoff.Forget(key)
	}
	if !e.wanted {
		delete(d.entries, key)
		return
	}
	d.schedule(key, e, now)
}
