package worker

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
)

// version is the resourceVersion of a write, or empty if its outcome is unknown or it was a delete.
type version string

// shownBy reports whether a cached object is at least as new as the write.
func (v version) shownBy(cached *kube.Object) bool {
	order, err := resourceversion.CompareResourceVersion(cached.ResourceVersion, string(v))
	return err == nil && order >= 0
}

// read returns an object, or nil if it is absent. The watch sees only managed
// objects, so it can show that one exists, but never that one does not.
func (m *Member) read(ctx context.Context, ref dependency.Ref, live bool) (*kube.Object, error) {
	client := m.Connection.Client()
	res, err := client.Resolve(ctx, ref.APIVersion, ref.Kind)
	if meta.IsNoMatchError(err) {
		// Its CRD may be among the objects about to be written.
		return nil, nil
	}
	var object *kube.Object
	if err == nil {
		object, err = m.cached(ctx, res, ref)
	}
	if err == nil && (live || object == nil) {
		object, err = source.Live{Client: client}.Get(ctx, ref)
		if err == nil {
			m.remember(ref, object, false)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", ref, err)
	}
	return object, nil
}

func (m *Member) cached(ctx context.Context, res kube.Resource, ref dependency.Ref) (*kube.Object, error) {
	watch, err := m.Connection.Managed(ctx, res)
	if err != nil {
		return nil, err
	}
	object, _ := watch.Get(ref.Key())
	m.mu.Lock()
	defer m.mu.Unlock()
	if written, ok := m.written[ref]; ok && object != nil {
		if !written.shownBy(object) {
			return nil, nil
		}
		delete(m.written, ref)
	}
	return object, nil
}

// remember keeps reads of an object away from the watch until it shows what a write or a live read did.
func (m *Member) remember(ref dependency.Ref, object *kube.Object, wrote bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case drift.Owners(object, m.Fleet) != nil:
		m.written[ref] = version(object.ResourceVersion)
	case wrote:
		m.written[ref] = ""
	default:
		delete(m.written, ref)
	}
}

func (m *Member) peers() plan.Peers {
	return plan.Peers{
		Exists: func(name string) bool { return m.Planner.Exists(parseKey(name)) },
		Paused: func(name string) bool {
			return slices.ContainsFunc(m.Connection.DaemonSets().List(), func(o *kube.Object) bool {
				return drift.Paused(o) && plan.Owner{Fleet: m.Fleet, Name: name}.Owns(o)
			})
		},
	}
}
