package deliverer

import (
	"math/rand/v2"
	"strconv"
	"time"

	"k8s.io/client-go/util/flowcontrol"
)

// backoff adapts flowcontrol.Backoff, whose keys are strings, to any key: a key's
// consecutive failures share a backoffID, which is empty before the first.
type backoff struct {
	delays *flowcontrol.Backoff
	lastID uint64
}

type backoffID string

func newBackoff(opts Options) backoff {
	delays := flowcontrol.NewBackOff(opts.BaseDelay, opts.MaxDelay)
	delays.Clock = opts.Clock
	// By default an entry expires with time, so a handler that takes long to
	// fail would never be slowed down.
	delays.HasExpiredFunc = func(time.Time, time.Time, time.Duration) bool { return false }
	return backoff{delays: delays}
}

// next records a failure and returns the delay after it. Jitter is taken off rather than
// added, so that keys at the cap are spread too.
func (b *backoff) next(id *backoffID, now time.Time) time.Duration {
	if *id == "" {
		b.lastID++
		*id = backoffID(strconv.FormatUint(b.lastID, 36))
	}
	b.delays.Next(string(*id), now)
	delay := b.delays.Get(string(*id))
	return delay - rand.N(delay/4+1)
}

func (b *backoff) reset(id *backoffID) {
	if *id != "" {
		b.delays.DeleteEntry(string(*id))
		*id = ""
	}
}
