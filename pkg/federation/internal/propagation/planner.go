// Package propagation runs the Propagations: for each one it gathers a snapshot,
// asks the pure packages what should happen, gives the members their orders and
// writes status. It never waits for a member.
//
// Whatever must survive a crash is written to status before it is acted on: the
// start of a cluster in a wave, a halt, a rollback and the release of a removal.
// Everything else is read back from the members.
package propagation

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang/glog"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/deliverer"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/metrics"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// workers is how many Propagations are planned at once. They wait only for the host.
const workers = 16

// Config holds the controller's settings.
type Config struct {
	// Fleet is the host's identity if empty.
	Fleet, Shard, HoldImage string
	// Namespaces limits the Propagations handled, unless it is empty.
	Namespaces   []string
	RemovalGrace time.Duration
	// Admits paces the Propagations of WarmImages. It may be nil.
	Admits func(p *v1alpha1.Propagation, cluster string) bool
}

// Planner is the federation's controller.
type Planner struct {
	Config
	Metrics      *metrics.Metrics
	host         *kube.Client
	registry     *clusters.Registry
	queue        *deliverer.Deliverer[types.NamespacedName]
	propagations *kube.Watch[*v1alpha1.Propagation]
	bases        *kube.Watch[*kube.Object]
	sources      *source.Cache
	// lastDelivery is when a member was last given an order or written.
	lastDelivery atomic.Pointer[time.Time]

	mu      sync.RWMutex
	members map[string]*worker.Member
	tracked map[types.NamespacedName]*tracker
	// waiters are the Propagations that have a waitFor.
	waiters map[types.NamespacedName]bool
}

// New makes no request. The registry must not be running yet.
func New(host *kube.Client, registry *clusters.Registry, config Config) *Planner {
	p := &Planner{
		Config: config, host: host, registry: registry,
		queue:   deliverer.New[types.NamespacedName](deliverer.Options{Workers: workers, BaseDelay: 20 * time.Millisecond, MaxDelay: 5 * time.Second}),
		members: map[string]*worker.Member{}, tracked: map[types.NamespacedName]*tracker{}, waiters: map[types.NamespacedName]bool{},
	}
	p.propagations = kube.NewWatch(host, kube.Propagations, kube.WatchOptions{}, decodePropagation, p.propagationChanged)
	p.bases = kube.NewWatch(host, kube.DaemonSets, kube.WatchOptions{}, kube.KeepAll, p.baseChanged)
	p.sources = source.NewCache(host, p.sourceChanged)
	registry.Observe(p)
	return p
}

// Run works until ctx ends, and returns after its goroutines have.
func (p *Planner) Run(ctx context.Context) {
	var watches sync.WaitGroup
	defer watches.Wait()
	defer p.sources.Close()
	watches.Go(func() { p.propagations.Run(ctx) })
	watches.Go(func() { p.bases.Run(ctx) })
	// Until the host's lists are whole, anything may look absent.
	for _, wait := range []func(context.Context) error{p.propagations.WaitSynced, p.bases.WaitSynced, p.registry.WaitSynced} {
		if wait(ctx) != nil {
			return
		}
	}
	glog.Infof("Handling Propagations as fleet %s", p.fleet())
	p.queue.Run(ctx, p.deliver)
}

func (p *Planner) fleet() string {
	if p.Fleet != "" {
		return p.Fleet
	}
	return p.registry.HostIdentity()
}

func (p *Planner) handles(prop *v1alpha1.Propagation) bool {
	return prop != nil && prop.Labels[v1alpha1.LabelShard] == p.Shard && p.watches(prop.Namespace)
}

func (p *Planner) watches(namespace string) bool {
	return len(p.Namespaces) == 0 || slices.Contains(p.Namespaces, namespace)
}

func (p *Planner) deliver(ctx context.Context, key types.NamespacedName) error {
	prop, _ := p.propagations.Get(key)
	t := p.tracker(key)
	if t != nil && (!p.handles(prop) || prop.UID != t.store.UID) {
		t.close()
		p.setTracker(key, nil)
		t = nil
	}
	if !p.handles(prop) {
		return nil
	}
	if t == nil {
		t = newTracker(p, prop)
		p.setTracker(key, t)
	}
	err := t.pass(ctx, prop)
	if err != nil && ctx.Err() == nil {
		logFailure(key, err)
	}
	return err
}

func (p *Planner) tracker(key types.NamespacedName) *tracker {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.tracked[key]
}

func (p *Planner) setTracker(key types.NamespacedName, t *tracker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t == nil {
		delete(p.tracked, key)
	} else {
		p.tracked[key] = t
	}
}

// Propagations implements metrics.Source.
func (p *Planner) Propagations() []*v1alpha1.Propagation {
	return slices.DeleteFunc(p.propagations.List(), func(prop *v1alpha1.Propagation) bool { return !p.handles(prop) })
}

// QueueDepths implements metrics.Source.
func (p *Planner) QueueDepths() (planner, members int) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, m := range p.members {
		members += m.QueueDepth()
	}
	return p.queue.Len(), members
}
