package clusters

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/transport"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/kubeconfig"
)

// firstListTimeout bounds how long one call waits for a watch's first list. The list goes on regardless.
const firstListTimeout = 30 * time.Second

var errDisconnected = errors.New("the connection to the cluster has ended")

// Connection is the client and the caches of one member, from the moment it is
// Ready until it fails, changes its credentials or is unregistered.
type Connection struct {
	registration *registration
	access       *kubeconfig.Access
	link         *kubeconfig.Link
	client       *kube.Client
	ctx          context.Context
	cancel       context.CancelFunc

	// identity and daemonSets are set before the Connection is published.
	identity   string
	daemonSets *kube.Watch[*kube.Object]
	// watchChanged is signalled when the health of daemonSets changes.
	watchChanged chan struct{}
	// restored is signalled when any watch of client finds that the member's etcd was restored.
	restored chan struct{}

	goroutines sync.WaitGroup
	mu         sync.Mutex
	watches    map[kube.Resource]*kube.Watch[*kube.Object]
}

func newConnection(reg *registration, access *kubeconfig.Access) (*Connection, error) {
	opts := reg.registry.opts
	opts.WrapMember = transport.Wrappers(opts.WrapMember, func(next http.RoundTripper) http.RoundTripper {
		return countedTransport{&reg.registry.requests, next}
	})
	link, client, err := opts.open(access)
	if err != nil {
		return nil, err
	}
	restored := make(chan struct{}, 1)
	c := &Connection{
		registration: reg, access: access, link: link,
		client: kube.WithRestoreHandler(client, func() { signal(restored) }), restored: restored,
		watchChanged: make(chan struct{}, 1), watches: map[kube.Resource]*kube.Watch[*kube.Object]{},
	}
	c.ctx, c.cancel = context.WithCancel(reg.ctx)
	return c, nil
}

// Client talks to the member. Its calls fail once the Connection has ended.
func (c *Connection) Client() *kube.Client { return c.client }

// Context ends with the Connection.
func (c *Connection) Context() context.Context { return c.ctx }

// Go runs work with Context, in a goroutine that the registry waits for before
// it connects the member again. On an ended Connection it does nothing.
func (c *Connection) Go(work func(ctx context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.start(work)
}

func (c *Connection) start(work func(ctx context.Context)) {
	if c.ctx.Err() == nil {
		c.goroutines.Go(func() { work(c.ctx) })
	}
}

// DaemonSets holds the member's DaemonSets that carry the managed label. It is already listed.
func (c *Connection) DaemonSets() *kube.Watch[*kube.Object] { return c.daemonSets }

// Managed is DaemonSets for any resource. The first call starts its watch and
// waits for the list. It fails while the list or the watch does, since the
// cache is stale then.
func (c *Connection) Managed(ctx context.Context, res kube.Resource) (*kube.Watch[*kube.Object], error) {
	watch := c.watch(res, nil)
	var err error
	if !watch.Synced() {
		ctx, cancel := context.WithTimeout(ctx, firstListTimeout)
		defer cancel()
		defer context.AfterFunc(c.ctx, cancel)()
		err = watch.WaitSyncedOrFailed(ctx)
	}
	switch {
	case c.ctx.Err() != nil:
		err = errDisconnected
	case err == nil:
		err = watch.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", res, err)
	}
	return watch, nil
}

func (c *Connection) watch(res kube.Resource, healthChanged func()) *kube.Watch[*kube.Object] {
	c.mu.Lock()
	defer c.mu.Unlock()
	watch := c.watches[res]
	if watch == nil {
		opts := kube.WatchOptions{LabelSelector: managedSelector, HealthChanged: healthChanged}
		changed := func(_ types.NamespacedName, before, after *kube.Object) {
			c.registration.copyChanged(c, res, before, after)
		}
		watch = kube.NewWatch(c.client, res, opts, kube.KeepAll, changed)
		c.watches[res] = watch
		c.start(watch.Run)
	}
	return watch
}

// close returns after the Connection's goroutines have. It accepts nil.
func (c *Connection) close() {
	if c == nil {
		return
	}
	// The context is cancelled under mu, so that no goroutine starts once the wait has begun.
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.link.Close()
	c.goroutines.Wait()
}
