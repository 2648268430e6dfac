package propagation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/golang/glog"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/brake"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
)

const (
	defaultMaxRemovals = 3
	// crdPoll is how often a deleted Propagation that waits looks at its CRD, whose deletion brings it no event.
	crdPoll = 3 * time.Second
)

// baseDeleted reports whether the base is gone, rather than not restored yet.
func (p *pass) baseDeleted() bool { return p.base == nil && p.source.generation > 0 }

// removalCause says why copies are leaving.
func (p *pass) removalCause() string {
	switch {
	case p.deleting():
		return "the Propagation was deleted"
	case p.baseDeleted():
		return "the base was deleted"
	}
	return "clusters have left the placement"
}

func (p *pass) leaves(s *seat) bool {
	switch {
	case !s.memory.Holds():
		return false
	case p.deleting() || s.unjoining():
		return true
	case !p.spec.invalid.None() || (p.base == nil && !p.baseDeleted()):
		return false
	}
	return !s.placed || p.baseDeleted()
}

// unbraked reports whether a removal deletes no agent, or has been approved beforehand.
// It is never stored, so it ends when its reason does.
func (p *pass) unbraked(s *seat) bool {
	retired := p.deleting() && p.prop.Annotations[v1alpha1.AnnotationRetired] == string(p.prop.UID)
	return retired || s.unjoining() || p.generated() || p.prop.Spec.DeletionPolicy == v1alpha1.DeletionOrphan
}

func (p *pass) graceEnd(s *seat) time.Time {
	if s.leftAt.IsZero() {
		s.leftAt = p.now
	}
	// A generated base that is deleted comes back by itself, so it keeps its grace.
	if p.deleting() || s.unjoining() || (p.generated() && p.base != nil) {
		return p.now
	}
	return s.leftAt.Add(p.RemovalGrace)
}

func (p *pass) decideRemovals() {
	in := brake.Input{
		Now: p.now, Limit: ptr.Deref(p.prop.Spec.MaxRemovals, intstr.FromInt32(defaultMaxRemovals)),
		Approval: p.prop.Annotations[v1alpha1.AnnotationApprovedRemovals],
		Emptied:  !p.deleting() && !slices.ContainsFunc(p.seated, func(s *seat) bool { return s.placed }),
	}
	var braked []*seat
	for _, s := range p.seated {
		if s.leaving = p.leaves(s); !s.leaving {
			s.leftAt = time.Time{}
			continue
		}
		due := p.graceEnd(s)
		switch {
		case !p.unbraked(s):
			braked, in.Leavers = append(braked, s), append(in.Leavers, brake.Leaver{Name: s.cluster.Name, Step: p.leavers[s.cluster.Name], Due: due})
		case p.now.Before(due):
			p.wakeAt(due)
		default:
			s.remove = !p.prop.Spec.Suspend
		}
	}
	if p.prop.Spec.Suspend || (!p.spec.invalid.None() && !p.deleting()) {
		return
	}
	in.Staying = p.staying(braked)
	// The batch must be whole before it is judged, and a cluster that is still connecting may be part of it.
	if p.unprobed {
		for i := range in.Leavers {
			in.Leavers[i].Due = p.now.Add(time.Second)
		}
	}
	decision := brake.Decide(p.removals, in)
	p.next.removals, p.next.leavers = decision.State, make(map[string]v1alpha1.RemovalStep, len(braked))
	for i, s := range braked {
		step := decision.Steps[i]
		p.next.leavers[s.cluster.Name], s.remove = step, step == v1alpha1.RemovalReleased
		p.commit = p.commit || (step != v1alpha1.RemovalPending && step != in.Leavers[i].Step)
	}
	p.wakeAt(decision.Wake)
}

// staying counts the clusters that keep their copies. Those that came with or after the first
// leaver are left out, or a typo that selects many other clusters would raise its own limit.
func (p *pass) staying(leavers []*seat) int {
	began, n := p.now, 0
	for _, s := range leavers {
		if s.leftAt.Before(began) {
			began = s.leftAt
		}
	}
	for _, s := range p.seated {
		if !s.leaving && s.memory.Holds() && s.placedAt.Before(began) {
			n++
		}
	}
	return n
}

// confirmRemoval checks against the host, not the watches, that copies should go.
func (p *pass) confirmRemoval(ctx context.Context) error {
	going, err := p.uninstalling(ctx)
	if err != nil {
		return err
	}
	if going {
		return errors.New("removing nothing, since the CRDs are being deleted")
	}
	live, err := p.host.Get(ctx, kube.Propagations, p.key.Namespace, p.key.Name)
	if err != nil {
		return fmt.Errorf("confirming a removal: %w", err)
	}
	if live.UID != p.prop.UID || live.Generation != p.prop.Generation {
		return fmt.Errorf("removing nothing until the watch of Propagation %s has caught up", p.key)
	}
	if p.deleting() {
		return nil
	}
	if !p.baseDeleted() {
		return p.confirmUnplaced(ctx)
	}
	switch _, err := p.host.Get(ctx, kube.DaemonSets, p.key.Namespace, p.key.Name); {
	case err == nil:
		return fmt.Errorf("removing nothing, since the host has DaemonSet %s again", p.key)
	case !kube.IsAbsent(err):
		return fmt.Errorf("confirming that the base is gone: %w", err)
	}
	return nil
}

// confirmUnplaced keeps a label that was put back within the grace from being missed.
func (p *pass) confirmUnplaced(ctx context.Context) error {
	for _, s := range p.seated {
		if !s.removalUnsent() || s.unjoining() {
			continue
		}
		labels, err := p.registry.LiveLabels(ctx, s.cluster.Name)
		if err != nil {
			return fmt.Errorf("confirming a removal: %w", err)
		}
		if p.spec.placement.Has(s.cluster.Name, labels) {
			return fmt.Errorf("removing nothing, since the labels of cluster %s match the placement again", s.cluster.Name)
		}
	}
	return nil
}

// removalUnsent reports whether the member is about to be told to remove its copy.
func (s *seat) removalUnsent() bool { return s.remove && s.member != nil && s.order.Remove == "" }

// uninstalling reports whether the Propagation is going because a CRD is.
func (p *pass) uninstalling(ctx context.Context) (bool, error) {
	resources := []kube.Resource{kube.Propagations}
	if p.generated() {
		resources = append(resources, kube.WarmImages)
	}
	for _, res := range resources {
		crd, err := p.host.Get(ctx, kube.CRDs, "", res.String())
		if kube.IsAbsent(err) || (err == nil && crd.DeletionTimestamp != nil) {
			return true, nil
		}
		if err != nil {
			return false, fmt.Errorf("reading the CRD of %s: %w", res, err)
		}
	}
	return false, nil
}

// guard keeps the finalizer right, and reports whether there is more to do.
func (p *pass) guard(ctx context.Context) (bool, error) {
	guarded := slices.Contains(p.prop.Finalizers, v1alpha1.Finalizer)
	switch {
	case !p.deleting() && guarded:
		return true, nil
	case !p.deleting():
		err := p.setFinalizer(ctx, true)
		return err == nil, err
	case !guarded:
		p.close()
		p.seats = nil
		return false, nil
	}
	if !p.now.Before(p.reporting.crdCheckAt) {
		going, err := p.uninstalling(ctx)
		if err != nil {
			return false, err
		}
		if going {
			glog.Infof("Propagation %s goes with its CRD; its copies stay", p.key)
			return false, p.setFinalizer(ctx, false)
		}
		p.reporting.crdCheckAt = p.now.Add(crdPoll)
	}
	p.wakeAt(p.reporting.crdCheckAt)
	return true, nil
}

// nothingLeft reports whether every cluster has been asked, and none holds anything.
func (p *pass) nothingLeft() bool { return len(p.seated) == 0 && !p.unprobed }

func (p *pass) setFinalizer(ctx context.Context, present bool) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = p.prop.ResourceVersion
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(p.prop.Finalizers), func(f string) bool { return f == v1alpha1.Finalizer })
	if present {
		patch.Metadata.Finalizers = append(patch.Metadata.Finalizers, v1alpha1.Finalizer)
	} else {
		p.sendWriteEvents(ctx)
	}
	reply, err := p.host.Patch(ctx, kube.Propagations, p.key.Namespace, p.key.Name, types.MergePatchType, digest.JSON(patch), kube.WriteOptions{})
	if !present && kube.IsAbsent(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("setting the finalizer: %w", err)
	}
	updated := *p.prop
	updated.ResourceVersion, updated.Finalizers = reply.ResourceVersion, patch.Metadata.Finalizers
	p.prop = &updated
	return nil
}
