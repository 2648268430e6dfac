package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// slowestLink is the rate, in bytes a second, below which a member counts as not answering.
	slowestLink = 20_000
	// maxCallTime bounds a call however much its link carries.
	maxCallTime = 5 * time.Minute
)

// traffic counts the bytes between a Client and a member. All calls share one HTTP/2 connection,
// so on a slow link a small one waits behind a large one, which says nothing about the member's health.
type traffic struct {
	next http.RoundTripper
	// A request's body is counted twice, since the kernel takes it at once and hides how far it has come:
	// in sent when it starts, and in answered when it has certainly left the link.
	sent, answered, received atomic.Int64
}

func (t *traffic) RoundTrip(req *http.Request) (*http.Response, error) {
	t.sent.Add(req.ContentLength)
	defer t.answered.Add(req.ContentLength)
	resp, err := t.next.RoundTrip(req)
	if err == nil {
		resp.Body = countedBody{resp.Body, &t.received}
	}
	return resp, err
}

type countedBody struct {
	body     io.ReadCloser
	received *atomic.Int64
}

func (b countedBody) Close() error { return b.body.Close() }

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.received.Add(int64(n))
	return n, err
}

// afterTimeout is time.AfterFunc, but for a member it also waits as long as the slowest link needs for
// the bytes that are under way now or move meanwhile. After stop has returned, expire is not called.
func (c *Client) afterTimeout(timeout time.Duration, expire func()) (stop func() bool) {
	t := c.traffic
	if t == nil {
		return time.AfterFunc(timeout, expire).Stop
	}
	started, before := time.Now(), t.answered.Load()+t.received.Load()
	var mu sync.Mutex
	var timer *time.Timer // nil once it has expired or was stopped
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(timeout, func() {
		moved := t.sent.Load() + t.received.Load() - before
		allowed := min(timeout+time.Duration(moved)*(time.Second/slowestLink), maxCallTime)
		mu.Lock()
		defer mu.Unlock()
		switch left := allowed - time.Since(started); {
		case timer == nil:
		case left > 0:
			timer.Reset(left)
		default:
			timer = nil
			expire()
		}
	})
	return func() bool {
		mu.Lock()
		defer mu.Unlock()
		running := timer != nil
		if running {
			timer.Stop()
			timer = nil
		}
		return running
	}
}

// WithTimeout is context.WithTimeout for calls through a client. For a member, the time
// that its link needs for other calls and for this one's own bytes comes on top.
func WithTimeout(ctx context.Context, c *Client, timeout time.Duration) (context.Context, context.CancelFunc) {
	if c.traffic == nil {
		return context.WithTimeout(ctx, timeout)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := c.afterTimeout(timeout, func() { cancel(context.DeadlineExceeded) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// orTimeout names the timeout of WithTimeout, which a transport may report as a cancellation.
func orTimeout(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}
