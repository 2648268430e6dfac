package propagation

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/golang/glog"
	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/deliverer"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/metrics"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// concurrentReconciles is how many Propagations are reconciled at once. They wait only for the host.
const concurrentReconciles = 16

// Service runs a Controller against a real host, and a worker for each of the registry's connections.
type Service struct {
	Controller *Controller
	host       *apiHost
	registry   *clusters.Registry
	queue      *deliverer.Deliverer[types.NamespacedName]
	metrics    *metrics.Metrics

	mu      sync.RWMutex
	workers map[string]connectedWorker
}

type connectedWorker struct {
	connection *clusters.Connection
	worker     *worker.Worker
}

// NewService makes no request. The registry must not be running yet. The registerer may be nil.
func NewService(
	client *kube.Client, registry *clusters.Registry, config Config, registerer prometheus.Registerer,
) (s *Service, err error) {
	s = &Service{host: &apiHost{client: client}, registry: registry, workers: map[string]connectedWorker{}}
	s.queue = deliverer.New[types.NamespacedName](deliverer.Options{
		Workers: concurrentReconciles, BaseDelay: 20 * time.Millisecond, MaxDelay: 5 * time.Second,
	})
	c := NewController(config, s.host, s, s.queue, clock.RealClock{})
	s.Controller = c
	s.host.propagations = kube.NewWatch(client, kube.Propagations, kube.WatchOptions{}, decode, c.PropagationChanged)
	s.host.bases = kube.NewWatch(client, kube.DaemonSets, kube.WatchOptions{}, kube.KeepAll, c.BaseChanged)
	s.host.dependencies = source.NewCache(client, c.DependencyChanged)
	registry.Observe(s)
	s.metrics, err = metrics.New(registerer, s)
	return s, err
}

func decode(o *kube.Object) (*v1alpha1.Propagation, bool) {
	p, err := kube.As[v1alpha1.Propagation](o)
	if err != nil {
		// Nothing is removed for a Propagation that is out of sight.
		glog.Errorf("Ignoring Propagation %s, and leaving its copies as they are: %v", o.Key(), err)
	}
	return p, err == nil
}

// Run works until ctx ends, and returns after its goroutines have.
func (s *Service) Run(ctx context.Context) {
	var watches sync.WaitGroup
	defer watches.Wait()
	defer s.host.dependencies.Close()
	watches.Go(func() { s.host.propagations.Run(ctx) })
	watches.Go(func() { s.host.bases.Run(ctx) })
	// Until the host's lists are whole, anything may look absent.
	if cmp.Or(s.host.propagations.WaitSynced(ctx), s.host.bases.WaitSynced(ctx), s.registry.WaitSynced(ctx)) != nil {
		return
	}
	glog.Infof("Handling Propagations as fleet %s", s.fleetID())
	s.queue.Run(ctx, func(ctx context.Context, key types.NamespacedName) error {
		err := s.Controller.Reconcile(ctx, key)
		if apierrors.IsConflict(err) {
			glog.V(2).Infof("Propagation %s changed meanwhile: %v", key, err)
		} else if err != nil && ctx.Err() == nil {
			glog.Warningf("Propagation %s: %q", key, err.Error())
		}
		return err
	})
}

func (s *Service) fleetID() string {
	return cmp.Or(s.Controller.config.Fleet, s.registry.HostIdentity())
}

// ClusterChanged implements clusters.Observer.
func (s *Service) ClusterChanged(before, after *clusters.Cluster) {
	defer s.Controller.MembersChanged()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch config := s.Controller.config; {
	case after == nil || after.Connection == nil:
		delete(s.workers, cmp.Or(after, before).Name)
	case before == nil || before.Connection != after.Connection:
		started := worker.Start(after, source.Live{Client: s.host.client}, s.Len(), worker.Config{
			Fleet: s.fleetID(), HoldImage: config.HoldImage, RemovalGrace: config.RemovalGrace,
			Host: s.Controller, Metrics: s.metrics, Clock: clock.RealClock{},
		})
		s.workers[after.Name] = connectedWorker{after.Connection, started}
	}
}

// CopyChanged implements clusters.Observer.
func (s *Service) CopyChanged(cluster string, res kube.Resource, before, after *kube.Object) {
	s.mu.RLock()
	connected, ok := s.workers[cluster]
	s.mu.RUnlock()
	if ok {
		connected.worker.ObjectChanged(res, before, after)
	}
}

// List implements Members.
func (s *Service) List() []Member {
	registered := s.registry.Clusters()
	members := make([]Member, len(registered))
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i, cluster := range registered {
		members[i].Cluster = cluster
		if connected := s.workers[cluster.Name]; connected.connection == cluster.Connection {
			members[i].Worker = connected.worker
		}
	}
	return members
}

// Len implements Members.
func (s *Service) Len() int { return len(s.registry.Clusters()) }

// Arriving implements Members.
func (s *Service) Arriving() bool { return s.registry.Arriving() }

// LiveLabels implements Members.
func (s *Service) LiveLabels(ctx context.Context, cluster string) (map[string]string, error) {
	return s.registry.LiveLabels(ctx, cluster)
}

// Propagations implements metrics.Source.
func (s *Service) Propagations() []*v1alpha1.Propagation {
	ignored := func(p *v1alpha1.Propagation) bool { return !s.Controller.handles(p) }
	return slices.DeleteFunc(s.host.propagations.List(), ignored)
}

// QueueDepths implements metrics.Source.
func (s *Service) QueueDepths() (host, members int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, connected := range s.workers {
		members += connected.worker.QueueDepth()
	}
	return s.queue.Len(), members
}
