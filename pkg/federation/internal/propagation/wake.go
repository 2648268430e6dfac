package propagation

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/golang/glog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// Replan looks at a Propagation again. Calls within a short time become one
// pass, and since a pass visits every cluster, that time grows with the fleet.
func (p *Planner) Replan(key types.NamespacedName) { p.queue.DeliverAfter(key, p.gatherTime()) }

func (p *Planner) gatherTime() time.Duration {
	return 5*time.Millisecond + time.Duration(len(p.registry.Clusters()))*100*time.Microsecond
}

func decodePropagation(o *kube.Object) (*v1alpha1.Propagation, bool) {
	prop, err := kube.As[v1alpha1.Propagation](o)
	if err != nil {
		// Nothing is removed for a Propagation that is out of sight.
		glog.Errorf("Ignoring Propagation %s, and leaving its copies as they are: %v", o.Key(), err)
	}
	return prop, err == nil
}

func (p *Planner) propagationChanged(key types.NamespacedName, before, after *v1alpha1.Propagation) {
	p.mu.Lock()
	if delete(p.waiters, key); p.handles(after) && len(after.Spec.WaitFor) > 0 {
		p.waiters[key] = true
	}
	for waiter := range p.waiters {
		p.Replan(waiter)
	}
	p.mu.Unlock()
	switch {
	case !p.handles(before) && !p.handles(after):
	case before == nil || after == nil || before.Generation != after.Generation || !maps.Equal(before.Annotations, after.Annotations):
		p.queue.DeliverFresh(key)
	default:
		p.Replan(key)
	}
}

func (p *Planner) baseChanged(key types.NamespacedName, before, after *kube.Object) {
	if p.tracker(key) == nil {
		return
	}
	if sameSource(before, after) {
		p.Replan(key)
	} else {
		p.queue.DeliverFresh(key)
	}
}

// sameSource reports whether two versions of a base differ in status at most.
func sameSource(a, b *kube.Object) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.UID == b.UID && a.Generation == b.Generation && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

func (p *Planner) sourceChanged(key types.NamespacedName) {
	if t := p.tracker(key); t != nil {
		t.sourceDirty.Store(true)
		p.queue.Deliver(key)
	}
}

// ClusterChanged implements clusters.Observer.
func (p *Planner) ClusterChanged(before, after *clusters.Cluster) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case after == nil:
		delete(p.members, before.Name)
	case after.Connection == nil:
		delete(p.members, after.Name)
	case before == nil || before.Connection != after.Connection:
		p.members[after.Name] = worker.Start(after, worker.Config{
			Fleet: p.fleet(), HoldImage: p.HoldImage, Planner: p, Metrics: p.Metrics, RemovalGrace: p.RemovalGrace,
			FleetSize: len(p.registry.Clusters()),
		})
	}
	delay := p.gatherTime()
	for key := range p.tracked {
		p.queue.DeliverAfter(key, delay)
	}
}

// CopyChanged implements clusters.Observer.
func (p *Planner) CopyChanged(cluster string, res kube.Resource, before, after *kube.Object) {
	p.mu.RLock()
	m := p.members[cluster]
	p.mu.RUnlock()
	if m == nil {
		return
	}
	for _, key := range m.Changed(res, before, after) {
		if p.tracker(key) != nil {
			p.Replan(key)
		}
	}
}

// Report implements worker.Planner.
func (p *Planner) Report(key types.NamespacedName, cluster string, report *worker.Report) {
	if t := p.tracker(key); t != nil {
		t.inbox.report(cluster, report)
		p.Replan(key)
	}
}

// Wrote implements worker.Planner.
func (p *Planner) Wrote(key types.NamespacedName, cluster string, op plan.Op) {
	p.noteDelivery()
	if t := p.tracker(key); t != nil {
		t.inbox.wrote(cluster, op)
		p.Replan(key)
	}
}

// Exists implements worker.Planner.
func (p *Planner) Exists(key types.NamespacedName) bool {
	_, ok := p.propagations.Get(key)
	return ok
}

// StoreAdopted implements worker.Planner.
func (p *Planner) StoreAdopted(ctx context.Context, key types.NamespacedName, content revision.Content) error {
	t := p.tracker(key)
	if t == nil {
		return fmt.Errorf("the Propagation %s is gone", key)
	}
	rev, err := revision.New(content)
	if err == nil {
		err = t.store.Put(ctx, rev, 0)
	}
	if err == nil {
		t.inbox.adopt(rev)
	}
	return err
}

// PodSecurityLabels implements worker.Planner.
func (p *Planner) PodSecurityLabels(ctx context.Context, hostNamespace string) (map[string]string, error) {
	return source.Live{Client: p.host}.PodSecurityLabels(ctx, hostNamespace)
}

func logFailure(key types.NamespacedName, err error) {
	if apierrors.IsConflict(err) {
		glog.V(2).Infof("Propagation %s changed meanwhile: %v", key, err)
		return
	}
	glog.Warningf("Propagation %s: %q", key, err.Error())
}
