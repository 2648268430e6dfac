package propagation

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
)

// sourceRetry is how soon a dependency that could not be read is tried again.
const sourceRetry = 3 * time.Second

// sourceState is what the host's objects were when they were last read.
type sourceState struct {
	base    *kube.Object
	from    sourceKey
	retryAt time.Time

	// candidate is the revision that they make, or nil because of failure. It has been that since seen.
	candidate *render.Renderer
	seen      time.Time
	failure   cause.Cause

	// newest is the candidate that last settled, and generation its base's. That is 0 if no base was ever seen.
	newest     string
	generation int64
	// obstacle says why newest is not what the host's objects make.
	obstacle cause.Cause

	secrets        render.Secrets
	secretsVersion int
}

// sourceKey holds what else a snapshot depends on.
type sourceKey struct {
	generation     int64
	pin            string
	historyVersion int
}

func (p *pass) readSource(ctx context.Context) error {
	s := &p.source
	// A new Propagation without a rollout needs no earlier revision, so it does not wait for the list.
	if p.prop.Status.Revision != "" || p.prop.Spec.Rollout != nil {
		if err := p.history.load(ctx, p.store); err != nil {
			return err
		}
	}
	if s.newest == "" {
		s.newest = p.rollout.Revision
	}
	if p.deleting() {
		return nil
	}
	from := sourceKey{p.prop.Generation, p.prop.Annotations[v1alpha1.AnnotationBaseDigest], p.history.version}
	if p.sourceDirty.Swap(false) || from != s.from || !sameSource(p.base, s.base) || (!s.retryAt.IsZero() && !p.now.Before(s.retryAt)) {
		s.base, s.from, s.retryAt = p.base, from, time.Time{}
		p.snapshot(ctx)
	}
	p.wakeAt(s.retryAt)
	if s.obstacle = s.failure; s.candidate != nil {
		p.promote(ctx)
	}
	return nil
}

func (p *pass) snapshot(ctx context.Context) {
	s := &p.source
	candidate, err := source.Snapshot(ctx, p.view, p.prop, p.base, p.history.library[s.newest])
	if candidate != nil && (s.candidate == nil || candidate.Revision.Name != s.candidate.Revision.Name) {
		s.seen = p.now
	}
	s.candidate, s.failure = candidate, cause.Of(err)

	// A cluster on an older revision still gets that revision's Secrets as they change.
	var refs []dependency.Ref
	for _, renderer := range append(slices.Collect(maps.Values(p.history.library)), candidate) {
		if renderer != nil && p.copiesSecrets(renderer, candidate) {
			refs = append(refs, renderer.Revision.Content.Secrets...)
		}
	}
	slices.SortFunc(refs, dependency.Compare)
	secrets, err := source.ReadSecrets(ctx, p.view, slices.Compact(refs))
	if err != nil {
		s.candidate, s.failure = nil, cmp.Or(s.failure, cause.Cause{Reason: v1alpha1.ReasonDependencyUnreadable, Message: err.Error()})
	} else if !maps.EqualFunc(secrets, s.secrets, sameObject) {
		s.secrets, s.secretsVersion = secrets, s.secretsVersion+1
	}
	if s.failure.Reason == v1alpha1.ReasonDependencyUnreadable {
		s.retryAt = p.now.Add(sourceRetry)
	}
	p.view.Trim()
}

// copiesSecrets keeps an old revision from sending Secrets after the policy has become None.
func (p *pass) copiesSecrets(renderer, candidate *render.Renderer) bool {
	dependencies := p.prop.Spec.Dependencies
	return renderer == candidate || dependencies == nil || dependencies.Secrets != v1alpha1.SecretsNone
}

func sameObject(a, b *render.Object) bool {
	return a == b || (a != nil && b != nil && a.Digest == b.Digest)
}

// promote makes the candidate the newest revision once it has settled.
func (p *pass) promote(ctx context.Context) {
	s := &p.source
	rev := s.candidate.Revision
	if settled := s.seen.Add(p.spec.settle); rev.Name != s.newest && p.now.Before(settled) {
		s.obstacle = cause.New(v1alpha1.ReasonSettling, "a change becomes a revision after %s without another", p.spec.settle)
		p.wakeAt(settled)
		return
	}
	// A rollout must be able to come back to a revision, so it is stored first.
	// Without one, the base can always make it again, and it is stored once the members are written.
	if rev.Name != s.newest {
		p.storeSent(ctx)
	}
	if p.prop.Spec.Rollout != nil && !p.storeRevision(ctx, rev) {
		return
	}
	p.history.add(s.candidate)
	s.from.historyVersion = p.history.version
	s.newest, s.generation = rev.Name, p.base.Generation
}

// storeSent stores the newest revision, if publish has not got to it, once the host's objects no longer make it.
func (p *pass) storeSent(ctx context.Context) {
	sent := p.history.library[p.source.newest]
	if _, stored := p.history.numbers[p.source.newest]; sent == nil || stored || p.deleting() {
		return
	}
	if err := p.history.put(ctx, p.store, sent.Revision); err != nil {
		logFailure(p.key, err)
	}
}

func (p *pass) storeRevision(ctx context.Context, rev *revision.Revision) bool {
	err := p.history.put(ctx, p.store, rev)
	if err == nil {
		return true
	}
	p.source.obstacle = cause.Cause{Reason: v1alpha1.ReasonRevisionNotStored, Message: err.Error()}
	if errors.Is(err, revision.ErrTooLarge) {
		p.source.obstacle.Reason = v1alpha1.ReasonRevisionTooLarge
	}
	p.wakeAt(p.now.Add(sourceRetry))
	return false
}
