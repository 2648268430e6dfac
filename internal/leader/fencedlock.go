package leader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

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
