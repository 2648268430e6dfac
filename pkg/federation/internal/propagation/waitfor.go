package propagation

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

// waits is the state of a Propagation's waitFor. It is read from the others'
// statuses, so it works across shards.
type waits struct {
	// problem holds every cluster.
	problem cause.Cause
	others  []awaited
}

type awaited struct {
	key types.NamespacedName
	// ready holds the clusters where the other Propagation is Ready.
	ready sets.Set[string]
}

func (w waits) in(cluster *clusters.Cluster) cause.Cause {
	if !w.problem.None() {
		return w.problem
	}
	for _, other := range w.others {
		if !other.ready.Has(cluster.Name) {
			return cause.New(v1alpha1.ReasonWaitingFor, "waiting for the Propagation %s to be Ready in this cluster", other.key)
		}
	}
	return cause.Cause{}
}

func awaitedKeys(prop *v1alpha1.Propagation) []types.NamespacedName {
	var keys []types.NamespacedName
	for _, ref := range prop.Spec.WaitFor {
		keys = append(keys, types.NamespacedName{Namespace: cmp.Or(ref.Namespace, prop.Namespace), Name: ref.Name})
	}
	return keys
}

func (p *pass) waits() waits {
	if len(p.prop.Spec.WaitFor) == 0 {
		return waits{}
	}
	if cycle := p.cycle(p.prop, []string{p.key.String()}, sets.New[types.NamespacedName]()); cycle != nil {
		return waits{problem: cause.New(v1alpha1.ReasonWaitForCycle, "waitFor forms a cycle: %s", strings.Join(cycle, " -> "))}
	}
	var w waits
	for _, key := range awaitedKeys(p.prop) {
		other, ok := p.propagations.Get(key)
		if !ok {
			return waits{problem: cause.New(v1alpha1.ReasonWaitForMissing, "waitFor names the Propagation %s, which does not exist", key)}
		}
		ready := sets.New[string]()
		base, _ := p.bases.Get(key)
		if other.Status.ObservedGeneration == other.Generation && (base == nil || base.Generation == other.Status.SourceGeneration) {
			for _, entry := range other.Status.Clusters {
				if entry.State == v1alpha1.StateReady {
					ready.Insert(entry.Name)
				}
			}
		}
		w.others = append(w.others, awaited{key, ready})
	}
	return w
}

// cycle returns a way from a Propagation back to the one being planned, or nil.
func (p *pass) cycle(from *v1alpha1.Propagation, path []string, visited sets.Set[types.NamespacedName]) []string {
	for _, key := range awaitedKeys(from) {
		way := append(slices.Clip(path), key.String())
		if key == p.key {
			return way
		}
		if next, ok := p.propagations.Get(key); ok && !visited.Has(key) {
			if found := p.cycle(next, way, visited.Insert(key)); found != nil {
				return found
			}
		}
	}
	return nil
}
