package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/golang/glog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	metadataType = jsonType + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," + jsonType

	// A watch that neither advances nor lasts this long is short, as it is to the Reflector.
	steadyAfter = time.Second
	// This many short watches in a row are a failure.
	maxShortWatches = 3
	// A watch that takes this long to resume may have waited in a proxy while the server was restored.
	slowResume = 5 * time.Second
)

// The Reflector sees no error but these two. It would list again after each
// failure of a watch, which a struggling server can least afford, and it logs
// errors unquoted. The real cause goes to Watch.Err.
var (
	// errWatchAgain makes it back off and resume from the last event, as any 429 does.
	errWatchAgain = apierrors.NewTooManyRequests("watch again", 0)
	errListAgain  = apierrors.NewInternalError(errors.New("list again"))
)

// listWatch makes a Reflector's requests, and keeps the health of its Watch.
type listWatch[T any] struct {
	target *Watch[T]
	// listing is held during a list, which the Reflector does not wait for once its context ends.
	listing sync.Mutex
	streams sync.WaitGroup
	// shortWatches counts those in a row. The Reflector runs one watch at a time.
	shortWatches int

	// Only the Reflector's goroutine uses the rest. endStream is nil until the first watch after a list.
	endStream context.CancelFunc
	// full is the error of an event that the store had no room for, until the next list.
	full error
}

// IsWatchListSemanticsUnSupported turns off streaming lists. With them the Reflector
// holds whole objects until the last has come, and no deadline bounds that wait.
func (*listWatch[T]) IsWatchListSemanticsUnSupported() bool { return true }

func (lw *listWatch[T]) request(metadataOnlyType string) (*request, error) {
	opts := lw.target.opts
	req, err := selectionRequest(lw.target.res, opts.Namespace, opts.LabelSelector, opts.FieldSelector)
	if opts.MetadataOnly {
		req.accept = metadataOnlyType
	}
	return req, err
}

// list reads every page. It ignores the resourceVersion that the Reflector asks
// for, so that a lagging replica of the server cannot take the store back in time.
func (lw *listWatch[T]) list(ctx context.Context) (runtime.Object, error) {
	lw.listing.Lock()
	defer lw.listing.Unlock()
	lw.target.doubt()
	list, memory := &metainternalversion.List{}, lw.target.client.budget(maxHeldBytes)
	req, err := lw.request(metadataListType)
	if err == nil && ctx.Err() == nil {
		list.ResourceVersion, err = lw.target.client.list(ctx, req, pageSize, func(o *Object) error {
			kept, ok := lw.target.itemOf(o)
			if ok {
				list.Items = append(list.Items, &listed[T]{o.Key(), kept})
			}
			return memory.add(kept.size)
		})
	}
	if err != nil || ctx.Err() != nil {
		lw.failed(ctx, err)
		return nil, errListAgain
	}
	return list, nil
}

func (lw *listWatch[T]) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	if lw.full != nil {
		lw.failed(ctx, lw.full)
		return nil, errListAgain
	}
	started, life := time.Now(), time.Duration(*opts.TimeoutSeconds)*time.Second
	streamCtx, cancel := context.WithTimeout(ctx, life+lw.target.client.timeout)
	body, err := lw.open(streamCtx, cancel, opts)
	if err != nil {
		cancel()
		lw.target.doubt()
		return nil, lw.refused(ctx, err)
	}
	if lw.target.doubted() != nil || (lw.endStream != nil && time.Since(started) > slowResume) {
		// The server is back after a break, but only a list tells whether it has the same history.
		_ = body.Close()
		cancel()
		stop := lw.markLive()
		stop()
		return nil, errListAgain
	}
	lw.endStream = cancel
	events := make(chan watch.Event)
	watcher := watch.NewProxyWatcher(events)
	send := func(event watch.Event) {
		select {
		case events <- event:
		case <-watcher.StopChan():
		}
	}
	lw.streams.Go(func() {
		defer close(events)
		defer cancel()
		defer body.Close()
		if next := lw.follow(ctx, newStream(body), opts.ResourceVersion, send); next != nil {
			send(watch.Event{Type: watch.Error, Object: &next.ErrStatus})
		}
	})
	return watcher, nil
}

// open calls abort, which must end ctx, if the server does not answer in time.
func (lw *listWatch[T]) open(ctx context.Context, abort func(), opts metav1.ListOptions) (io.ReadCloser, error) {
	req, err := lw.request(metadataType)
	if err != nil {
		return nil, err
	}
	req.query.Set("watch", "true")
	req.query.Set("allowWatchBookmarks", "true")
	req.query.Set("resourceVersion", opts.ResourceVersion)
	req.query.Set("timeoutSeconds", strconv.FormatInt(*opts.TimeoutSeconds, 10))

	stop := lw.target.client.afterTimeout(lw.target.client.timeout, abort)
	body, err := lw.target.client.open(ctx, req)
	if !stop() && err != nil {
		err = req.failed(context.DeadlineExceeded)
	}
	return body, err
}

// refused records why a watch did not open, and returns what the Reflector is to do.
func (lw *listWatch[T]) refused(ctx context.Context, err error) error {
	switch {
	case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.IsBadRequest(err),
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
		// The version is too old, or is ahead of a restored server. A list mends both.
		lw.endedShort(ctx, err)
		return errListAgain
	case apierrors.IsNotFound(err):
		// The version may belong to a CRD that was deleted.
		lw.failed(ctx, err)
		return errListAgain
	}
	lw.failed(ctx, err)
	return errWatchAgain
}

// follow sends events until the stream ends. It returns what the Reflector is
// to do then, where nil is to resume at once.
func (lw *listWatch[T]) follow(
	ctx context.Context, s *stream, from string, send func(watch.Event),
) *apierrors.StatusError {
	started, version, stop := time.Now(), from, lw.markLive()
	kind, o, err := s.event(lw.target.res)
	for err == nil {
		version = o.ResourceVersion
		send(watch.Event{Type: kind, Object: o})
		kind, o, err = s.event(lw.target.res)
	}
	stop()
	if !errors.Is(err, io.EOF) {
		lw.target.doubt()
	}
	if errors.Is(err, ErrLimit) {
		lw.failed(ctx, err)
		return errListAgain
	}

	var next *apierrors.StatusError
	if version == from && time.Since(started) < steadyAfter {
		lw.endedShort(ctx, err)
		next = errWatchAgain
	} else {
		lw.shortWatches = 0
	}
	if _, reported := errors.AsType[*apierrors.StatusError](err); reported || errors.Is(err, ErrNotKubernetes) {
		return errListAgain
	}
	return next
}

// markLive reports an open watch. A server that accepts every watch and ends it at
// once must not look healthy in between, so after that failure a watch has to last first.
func (lw *listWatch[T]) markLive() (stop func()) {
	if lw.shortWatches < maxShortWatches {
		lw.target.setHealth(true, nil)
		return func() {}
	}
	marked := make(chan struct{})
	timer := time.AfterFunc(steadyAfter, func() {
		defer close(marked)
		lw.target.setHealth(true, nil)
	})
	return func() {
		if !timer.Stop() {
			<-marked
		}
	}
}

func (lw *listWatch[T]) endedShort(ctx context.Context, cause error) {
	lw.shortWatches++
	if lw.shortWatches >= maxShortWatches {
		lw.failed(ctx, fmt.Errorf("the watch ends as soon as it starts: %w", cause))
	}
}

// failed records an error, unless it came of Run being stopped.
func (lw *listWatch[T]) failed(ctx context.Context, err error) {
	if ctx.Err() == nil {
		glog.V(2).Infof("Watching %s at %s: %q", lw.target.res, lw.target.client.base.Host, err)
		lw.target.setHealth(false, err)
	}
}
