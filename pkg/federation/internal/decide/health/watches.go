package health

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// syncWait bounds how long one check waits for a first list. The list goes on regardless.
const syncWait = 10 * time.Second

// running is a watch that ends with stop or with the connection.
type running[T any] struct {
	*kube.Watch[T]
	stop context.CancelFunc
}

func run[T any](conn Connection, watch *kube.Watch[T]) *running[T] {
	stopped, stop := context.WithCancel(context.Background())
	conn.Go(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(stopped, cancel)()
		watch.Run(ctx)
	})
	return &running[T]{watch, stop}
}

// current fails while the watch is broken, since its store may then be any age.
func (r *running[T]) current(ctx context.Context) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	if err := r.WaitSyncedOrFailed(ctx); err != nil {
		return nil, err
	}
	return r.List(), r.Err()
}

func (m *Monitor) watch(sub *subject, ds *appsv1.DaemonSet) error {
	if sub.pods != nil {
		return nil
	}
	selector, err := nodestate.Selector(ds)
	if err != nil {
		return err
	}
	notify := func() { m.changed(sub.key) }
	options := kube.WatchOptions{Namespace: ds.Namespace, LabelSelector: selector, HealthChanged: notify}
	sub.pods = run(m.conn, kube.NewWatch(m.conn.Client(), kube.Pods, options, nodestate.KeepPods(ds.UID),
		func(types.NamespacedName, *nodestate.Pod, *nodestate.Pod) { notify() }))
	sub.deleted = map[types.UID]struct{}{}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchers[sub.key] = struct{}{}
	if m.nodes == nil {
		m.nodes = run(m.conn, kube.NewWatch(m.conn.Client(), kube.Nodes, kube.WatchOptions{HealthChanged: m.notifyWatchers}, nodestate.KeepNode,
			func(_ types.NamespacedName, before, after *nodestate.Node) {
				if !before.Same(after) {
					m.notifyWatchers()
				}
			}))
	}
	sub.nodes = m.nodes
	return nil
}

func (m *Monitor) unwatch(sub *subject) {
	if sub.pods == nil {
		return
	}
	sub.pods.stop()
	sub.pods, sub.nodes, sub.deleted = nil, nil, nil

	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.watchers, sub.key)
	if len(m.watchers) == 0 {
		m.nodes.stop()
		m.nodes = nil
	}
}

func (m *Monitor) notifyWatchers() {
	m.mu.Lock()
	keys := slices.Collect(maps.Keys(m.watchers))
	m.mu.Unlock()
	for _, key := range keys {
		m.changed(key)
	}
}

// snapshot gathers what is known about a DaemonSet whose status is observed.
func (m *Monitor) snapshot(ctx context.Context, sub *subject, ds *appsv1.DaemonSet, policy Policy) (snapshot, error) {
	if err := m.watch(sub, ds); err != nil {
		return snapshot{}, err
	}
	if sub.generation != ds.Generation {
		template, err := nodestate.ReadTemplate(ctx, m.conn.Client(), ds)
		if err != nil {
			return snapshot{}, err
		}
		sub.template, sub.generation, sub.restartsBefore = template, ds.Generation, nil
	}
	nodes, err := sub.nodes.current(ctx)
	if err != nil {
		return snapshot{}, fmt.Errorf("watching nodes: %w", err)
	}
	pods, err := sub.pods.current(ctx)
	if err != nil {
		return snapshot{}, fmt.Errorf("watching pods: %w", err)
	}
	sub.markDeleted(pods)
	if policy.OnTrial && sub.restartsBefore == nil {
		sub.restartsBefore = map[types.UID]int32{}
		for _, pod := range pods {
			if pod.Restarts > 0 {
				sub.restartsBefore[pod.UID] = pod.Restarts
			}
		}
	}
	now := time.Now()
	return snapshot{
		ds:             ds,
		template:       sub.template,
		slots:          nodestate.Take(ds, sub.template, nodes, pods, now),
		policy:         policy,
		restartsBefore: sub.restartsBefore,
		now:            now,
	}, nil
}
