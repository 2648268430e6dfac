package leader

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrFenced is the cause of a write that the fence refused.
var ErrFenced = errors.New("write refused: this replica has not renewed its Lease in time")

// Fence lets writes through for a limited time after each renewal. It looks at the clock on every request and
// depends on no timer or goroutine, so a process that was frozen refuses its first write after the thaw.
// A write that had already passed can still arrive late; its precondition is what stops that one.
type Fence struct {
	validity time.Duration
	now      func() time.Time
	renewed  atomic.Pointer[time.Time]
	refused  atomic.Uint64
}

func (f *Fence) open(renewed time.Time) { f.renewed.Store(&renewed) }
func (f *Fence) close()                 { f.renewed.Store(nil) }

// Open reports whether writes pass at this moment.
func (f *Fence) Open() bool {
	renewed := f.renewed.Load()
	if renewed == nil {
		return false
	}
	// The monotonic clock stands still while a machine is suspended, and the wall clock can be set back.
	now := f.now()
	return now.Sub(*renewed) < f.validity && now.Round(0).Sub(*renewed) < f.validity
}

// Refused counts the writes that did not pass.
func (f *Fence) Refused() uint64 { return f.refused.Load() }

// Wrap puts a transport behind the fence. Reads always pass.
func (f *Fence) Wrap(next http.RoundTripper) http.RoundTripper { return fenced{f, next} }

type fenced struct {
	fence *Fence
	next  http.RoundTripper
}

func (t fenced) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || t.fence.Open() {
		return t.next.RoundTrip(req)
	}
	t.fence.refused.Add(1)
	if req.Body != nil {
		_ = req.Body.Close() // a RoundTripper owns the body, also when it fails
	}
	return nil, ErrFenced
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t fenced) WrappedRoundTripper() http.RoundTripper { return t.next }

var errLost = errors.New("lost the Lease")

// fencedLock opens the fence on each write of the Lease that succeeds, and closes it for good once the Lease
// that this process held is no longer its own.
type fencedLock struct {
	resourcelock.Interface
	fence  *Fence
	onLost func(cause error)
	held   bool
}

// Get fails after a loss, or client-go would take the Lease back for caches that another leader has outdated.
func (l *fencedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, version, err := l.Interface.Get(ctx)
	if err != nil || !l.held || record.HolderIdentity == l.Identity() {
		return record, version, err
	}
	err = fmt.Errorf("%w %s, whose holder is now %q", errLost, l.Describe(), record.HolderIdentity)
	l.fence.close()
	l.onLost(err)
	return nil, nil, err
}

func (l *fencedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.hold(func() error { return l.Interface.Create(ctx, record) })
}

func (l *fencedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.hold(func() error { return l.Interface.Update(ctx, record) })
}

func (l *fencedLock) hold(write func() error) error {
	sent := time.Now()
	if err := write(); err != nil {
		return err
	}
	l.held = true
	l.fence.open(sent)
	return nil
}
