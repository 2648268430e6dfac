package propagation

import (
	"cmp"
	"context"
	"slices"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// sharedKey holds what a worker.Shared depends on, so that a new one is made only on change.
type sharedKey struct {
	generation, sequence           int64
	historyVersion, secretsVersion int
	newest, good, attempt          string
}

func (p *pass) refreshShared() {
	request := p.controls(p.source.newest).Request
	from := sharedKey{
		p.prop.Generation, p.sequence, p.history.version, p.source.secretsVersion,
		p.source.newest, p.rollout.LastGoodRevision, request.ID,
	}
	if p.shared != nil && from == p.sharedFrom {
		return
	}
	p.sharedFrom, p.shared = from, &worker.Shared{
		Library: p.history.library, Newest: from.newest, Good: from.good, Attempt: from.attempt, Sequence: from.sequence, Generation: from.generation,
		Secrets: p.source.secrets, Kinds: p.kinds(), Namespace: p.spec.namespace, Policy: p.spec.policy, Rollout: p.prop.Spec.Rollout,
		PreferAdopted: request.To == "" || request.Revision != from.newest,
	}
}

// kinds lists the kinds of dependency that some revision may have left in a member.
func (p *pass) kinds() []dependency.Ref {
	var kinds []dependency.Ref
	add := func(ref dependency.Ref) {
		if kind := (dependency.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind}); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	for _, renderer := range p.history.library {
		for _, ref := range slices.Concat(renderer.Refs(), renderer.Revision.Content.Secrets) {
			add(ref)
		}
	}
	if dependencies := p.prop.Spec.Dependencies; dependencies != nil && p.deleting() && len(p.history.library) == 0 {
		// The revisions went first, as they do with their namespace.
		for _, include := range dependencies.Include {
			add(dependency.Ref{APIVersion: include.APIVersion, Kind: include.Kind})
		}
	}
	return kinds
}

// dispatch gives each connected cluster its order, if that has changed.
func (p *pass) dispatch(ctx context.Context) error {
	p.refreshShared()
	var refusal error
	if slices.ContainsFunc(p.seated, (*seat).removalUnsent) {
		refusal = p.confirmRemoval(ctx)
	}
	for _, s := range p.seated {
		if s.member == nil {
			continue
		}
		order := p.orderFor(s)
		if s.remove && (refusal == nil || s.order.Remove != "") {
			order.ReadOnly, order.Remove = false, cmp.Or(p.prop.Spec.DeletionPolicy, v1alpha1.DeletionDelete)
		}
		if order == s.order {
			continue
		}
		if s.order.Shared == nil || s.order.Newest != order.Newest {
			p.noteDelivery()
		}
		s.member.Order(p.key, order, s.memory)
		s.order = order
		// From here on the cluster may hold something, even if it is never heard from again.
		if !order.ReadOnly && order.Remove == "" && (order.Move == rollout.Advance || order.Install) && s.memory.Revision == "" {
			s.memory.Partial = true
		}
	}
	return refusal
}

func (p *pass) orderFor(s *seat) worker.Order {
	order := worker.Order{Shared: p.shared, Cluster: s.cluster}
	if s.isBase {
		order.Base = p.base
	}
	if order.ReadOnly = s.isBase || s.leaving || !s.placed || p.frozen() || p.prop.Spec.Suspend; order.ReadOnly {
		return order
	}
	order.Move, order.OnTrial = s.move, p.rollout.OnTrial(s.cluster.Name)
	order.CatchUp = p.rollout.Phase == v1alpha1.PhaseComplete && p.prop.Spec.Rollout != nil
	// Only a cluster that has been seen, and passed over, waits on the last good revision.
	order.Install = s.move != rollout.Advance && s.report != nil && s.waiting.None() && p.rollout.Phase != v1alpha1.PhaseComplete &&
		(p.prop.Spec.Rollout != nil || p.rollout.Stopped())
	return order
}
