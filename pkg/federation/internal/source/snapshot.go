// Package source reads objects: from the host a base and its dependencies, of which it
// makes a revision, and from a member the copies of those.
package source

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// Reader reads the host.
type Reader interface {
	// Get returns nil, and no error, only if the object is known to be absent.
	Get(ctx context.Context, ref dependency.Ref) (*kube.Object, error)
	// Bindings returns the bindings for which dependency.Binds is true.
	Bindings(ctx context.Context, account dependency.Ref) ([]*kube.Object, error)
	Resolve(ctx context.Context, apiVersion, kind string) (kube.Resource, error)
}

// BaseDigest names all of a base that can reach a member.
func BaseDigest(base *kube.Object) (string, error) {
	fields, err := render.Clean(base)
	return digest.Of(fields), err
}

// Past is what a Propagation has had before.
type Past struct {
	Revisions render.Library
	// Newest names one of Revisions, or none.
	Newest string
	// Implied is the policy of the revisions that have none of their own.
	Implied revision.Policy
	// SecretKey must be set if the spec stages Secrets.
	SecretKey revision.SecretKey
}

// Snapshot returns the revision that the host's objects make now. A required object that
// the host has lost is taken from the newest revision so far, so that deleting
// the object, or replacing it by force, changes nothing in any member.
// Every error is a cause.Cause.
func Snapshot(
	ctx context.Context, host Reader, p *v1alpha1.Propagation, base *kube.Object, past Past,
) (*render.Renderer, error) {
	if base == nil {
		return nil, cause.New(v1alpha1.ReasonSourceMissing, "the host has no DaemonSet %s/%s", p.Namespace, p.Name)
	}
	if pin := p.Annotations[v1alpha1.AnnotationBaseDigest]; pin != "" {
		if got, err := BaseDigest(base); err != nil || got != pin {
			return nil, cause.New(v1alpha1.ReasonSourceModified, "DaemonSet %s is generated and has been changed, so it is not sent", base.Key())
		}
	}
	content, err := gather(ctx, host, p, base, past)
	if known, ok := errors.AsType[cause.Cause](err); ok {
		return nil, known
	}
	if err != nil {
		return nil, cause.Cause{Reason: v1alpha1.ReasonDependencyUnreadable, Message: err.Error()}
	}
	rev, err := withPolicy(content, p, past)
	if err != nil {
		return nil, cause.Cause{Reason: v1alpha1.ReasonRevisionTooLarge, Message: err.Error()}
	}
	if renderer := past.Revisions[rev.Name]; renderer != nil {
		return renderer, nil
	}
	renderer, err := render.New(rev)
	if err != nil {
		return nil, cause.Cause{Reason: v1alpha1.ReasonInvalidSpec, Message: err.Error()}
	}
	return renderer, nil
}

func gather(
	ctx context.Context, host Reader, p *v1alpha1.Propagation, base *kube.Object, past Past,
) (revision.Content, error) {
	spec := ptr.Deref(p.Spec.Dependencies, v1alpha1.Dependencies{})
	content := revision.Content{Discover: ptr.Deref(spec.Discover, true), Overrides: p.Spec.Overrides, TargetNamespace: p.Spec.TargetNamespace}
	fields, err := render.Clean(base)
	if err != nil {
		return content, err
	}
	content.DaemonSet = digest.JSON(fields)
	query := dependency.Query{Namespace: base.Namespace, Secrets: spec.Secrets}
	if content.Discover {
		if query.Pods, err = render.PodVariants(dependency.RefOf(base), fields, p.Spec.Overrides); err != nil {
			return content, err
		}
	}
	for _, include := range spec.Include {
		res, err := host.Resolve(ctx, include.APIVersion, include.Kind)
		if err != nil {
			return content, fmt.Errorf("including %s %s: %w", include.Kind, include.Name, err)
		}
		ref := dependency.NewRef(res, base.Namespace, include.Name)
		if include.Namespace != "" {
			ref = dependency.NewRef(res, include.Namespace, include.Name)
		}
		query.Include = append(query.Include, ref)
		content.Include = append(content.Include, revision.Include{Ref: ref, ClusterSelector: include.ClusterSelector})
	}
	needs, err := discover(ctx, host, query, past.Revisions[past.Newest])
	if err == nil && revision.StagesSecrets(p.Spec) {
		content.Staged, err = stage(ctx, host, needs, past)
	}
	if err != nil {
		return content, err
	}
	return content, fill(&content, needs)
}

func discover(ctx context.Context, host Reader, query dependency.Query, previous *render.Renderer) ([]dependency.Need, error) {
	reader := Overlay{Reader: host, Objects: dependency.Pool{}}
	for {
		needs, err := dependency.Discover(lookup{ctx, reader}, query)
		if err != nil || previous == nil {
			return needs, err
		}
		kept := len(reader.Objects)
		for _, need := range needs {
			if object := previous.Object(need.Ref); object != nil && need.Object == nil && need.Required && !need.BuiltIn {
				reader.Objects[need.Ref] = object
			}
		}
		// A kept object may refer to more.
		if len(reader.Objects) == kept {
			return needs, nil
		}
	}
}

func fill(content *revision.Content, needs []dependency.Need) error {
	for _, need := range needs {
		switch {
		case need.BuiltIn:
			content.BuiltIn = append(content.BuiltIn, need.Ref)
		case need.Ref.Is(kube.Secrets):
			if need.Copy && isLiteral(need.Ref) {
				content.Secrets = append(content.Secrets, need.Ref)
			}
		case need.Object != nil:
			fields, err := render.Clean(need.Object)
			if err != nil {
				return err
			}
			content.Objects = append(content.Objects, digest.JSON(fields))
		}
	}
	return nil
}

// ReadSecrets returns the present content of Secrets. One that is absent has no entry.
func ReadSecrets(ctx context.Context, host Reader, refs []dependency.Ref) (render.Secrets, error) {
	secrets := render.Secrets{}
	var failures error
	for _, ref := range refs {
		object, err := host.Get(ctx, ref)
		if err == nil && object != nil {
			secrets[ref], err = render.Secret(object)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("reading %s: %w", ref, err))
		}
	}
	return secrets, failures
}

func isLiteral(ref dependency.Ref) bool { return !strings.ContainsAny(ref.Name, "{}/% ") }

// lookup is the dependency.Reader of one search. It does not ask the host for a name that holds a variable.
type lookup struct {
	ctx  context.Context
	host Reader
}

func (l lookup) Get(ref dependency.Ref) (*kube.Object, error) {
	if !isLiteral(ref) {
		return nil, nil
	}
	return l.host.Get(l.ctx, ref)
}

func (l lookup) Bindings(account dependency.Ref) ([]*kube.Object, error) {
	return l.host.Bindings(l.ctx, account)
}
