// Package observe follows what the host says about the fleet, for `status` and
// `dashboard`. It reads no Secret and contacts no member.
package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// Scope says what to follow.
type Scope struct {
	// Namespace limits Propagations and WarmImages. Empty is every namespace.
	Namespace         string
	RegistryNamespace string
	// Name, if set, follows that Propagation and nothing else.
	Name string
}

// Snapshot is sorted by namespace and name. Its objects must not be changed,
// and keep their addresses until they change on the host.
type Snapshot struct {
	// Propagations lack those that WarmImages generate, unless Scope names one.
	Propagations []*v1alpha1.Propagation
	WarmImages   []*v1alpha1.WarmImage
	Clusters     []*Cluster
	// Problems say what cannot be read just now, and so is missing or old.
	Problems []string
}

// Cluster is the part of a KubeFedCluster that says how it is doing.
type Cluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions        []metav1.Condition `json:"conditions"`
		KubernetesVersion string             `json:"kubernetesVersion"`
	} `json:"status"`
}

// Follow calls show with the first snapshot and after each change, until ctx
// ends or show returns false. It pauses for interval after each call, and merges
// the changes of that time into the next.
func Follow(
	ctx context.Context, host *kube.Client, scope Scope, interval time.Duration, show func(Snapshot) bool,
) error {
	ctx, cancel := context.WithCancel(ctx)
	f := &follower{host: host, changed: make(chan struct{}, 1)}
	defer f.running.Wait()
	defer cancel()

	options := kube.WatchOptions{Namespace: scope.Namespace, LabelSelector: "!" + v1alpha1.LabelWarmImage}
	if scope.Name != "" {
		options = kube.WatchOptions{Namespace: scope.Namespace, FieldSelector: fields.OneTermEqualSelector("metadata.name", scope.Name).String()}
	}
	propagations := start[v1alpha1.Propagation](ctx, f, kube.Propagations, options)
	var warmImages *kube.Watch[*v1alpha1.WarmImage]
	var clusters *kube.Watch[*Cluster]
	if scope.Name == "" {
		warmImages = start[v1alpha1.WarmImage](ctx, f, kube.WarmImages, kube.WatchOptions{Namespace: scope.Namespace})
		clusters = start[Cluster](ctx, f, kube.KubeFedClusters, kube.WatchOptions{Namespace: scope.RegistryNamespace})
	}
	if err := propagations.WaitSyncedOrFailed(ctx); err != nil {
		return fmt.Errorf("reading Propagations: %w", err)
	}
	for {
		var s Snapshot
		s.Propagations = read(ctx, &s, propagations, kube.Propagations)
		s.WarmImages = read(ctx, &s, warmImages, kube.WarmImages)
		s.Clusters = read(ctx, &s, clusters, kube.KubeFedClusters)
		if ctx.Err() != nil || !show(s) {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
		select {
		case <-ctx.Done():
			return nil
		case <-f.changed:
		}
	}
}

type follower struct {
	host    *kube.Client
	changed chan struct{}
	running sync.WaitGroup
}

func (f *follower) notify() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func start[T any](ctx context.Context, f *follower, res kube.Resource, options kube.WatchOptions) *kube.Watch[*T] {
	options.HealthChanged = f.notify
	watch := kube.NewWatch(f.host, res, options, kube.KeepAs[T], func(types.NamespacedName, *T, *T) { f.notify() })
	f.running.Go(func() { watch.Run(ctx) })
	return watch
}

// read adds an error to Problems and goes on, since a user may be allowed to see only some kinds.
func read[T metav1.Object](ctx context.Context, s *Snapshot, watch *kube.Watch[T], res kube.Resource) []T {
	if watch == nil {
		return nil
	}
	if err := cmp.Or(watch.WaitSyncedOrFailed(ctx), watch.Err()); err != nil {
		s.Problems = append(s.Problems, fmt.Sprintf("%ss cannot be read: %v", res.Kind, err))
	}
	objects := watch.List()
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// Readiness returns the Ready condition, or an unknown one if it is absent or
// about an earlier spec.
func Readiness(conditions []metav1.Condition, generation, observed int64) metav1.Condition {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	if ready == nil || observed < generation {
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: "NotObserved", Message: "the controller has not reported on this yet; is it running?"}
	}
	return *ready
}

// Readiness returns the cluster's Ready condition.
func (c *Cluster) Readiness() metav1.Condition { return Readiness(c.Status.Conditions, 0, 0) }
