package federation

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/history"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
)

// Revision describes one stored revision.
type Revision struct {
	Name string
	// Number rises with each new revision. It is 0 for an adopted one.
	Number  int64
	Created time.Time
	// Images are the base's, before overrides.
	Images []string
	// Adopted is true of what a member ran before it was adopted.
	Adopted bool
	// Captured is true if that was a copy whose own revision the host had lost.
	Captured bool
	// SecretsChanged is true if a staged Secret has other content than in the numbered revision before.
	SecretsChanged bool
}

// History returns a Propagation's revisions, oldest first.
func History(ctx context.Context, host *kube.Client, p *v1alpha1.Propagation) ([]Revision, error) {
	all, err := history.StoreOf(host, p).List(ctx)
	if err != nil {
		return nil, err
	}
	var revisions []Revision
	previous := &revision.Content{}
	for _, stored := range all {
		var base appsv1.DaemonSet
		if err := kjson.Unmarshal(stored.Revision.Content.DaemonSet, &base); err != nil {
			return nil, fmt.Errorf("revision %s: %w", stored.Revision.Name, err)
		}
		r := Revision{
			Name: stored.Revision.Name, Number: stored.Number, Created: stored.Created,
			Adopted: stored.Revision.Content.Adopted, Captured: stored.Revision.Content.Replaces != "",
		}
		if content := &stored.Revision.Content; !content.Adopted {
			r.SecretsChanged, previous = secretsChanged(previous, content), content
		}
		for _, container := range slices.Concat(base.Spec.Template.Spec.InitContainers, base.Spec.Template.Spec.Containers) {
			if !slices.Contains(r.Images, container.Image) {
				r.Images = append(r.Images, container.Image)
			}
		}
		revisions = append(revisions, r)
	}
	return revisions, nil
}

// secretsChanged reports whether a Secret that two revisions stage is known to differ between them.
func secretsChanged(before, after *revision.Content) bool {
	return slices.ContainsFunc(after.Staged, func(secret revision.StagedSecret) bool {
		old, staged := before.VersionOf(secret.Ref)
		// Versions that were made with different keys differ whatever the content.
		otherKey := old != "" && secret.Version != "" && old.Key() != secret.Version.Key()
		return staged && !otherKey && old != secret.Version
	})
}

// storedRevisions returns the revisions on the host, if status names one.
func storedRevisions(ctx context.Context, host *kube.Client, p *v1alpha1.Propagation) (render.Library, error) {
	if p.Status.Revision == "" {
		return nil, nil
	}
	all, err := history.StoreOf(host, p).List(ctx)
	library := render.Library{}
	for _, stored := range all {
		// The controller ignores a revision that it cannot decode, too.
		if renderer, err := render.New(stored.Revision); err == nil {
			library[stored.Revision.Name] = renderer
		}
	}
	return library, err
}

// Current reports whether a Propagation's status describes its present spec,
// base and dependencies. For a user who may not read the dependencies, it goes
// by the spec and the base.
func Current(ctx context.Context, host *kube.Client, p *v1alpha1.Propagation) (bool, error) {
	ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || p.Status.ObservedGeneration != p.Generation || p.Status.ObservedUID != p.UID {
		return false, nil
	}
	if p.DeletionTimestamp != nil {
		// The controller no longer reads the base.
		return true, nil
	}
	live := source.SecretsOnce(source.Live{Client: host})
	base, err := live.Get(ctx, dependency.NewRef(kube.DaemonSets, p.Namespace, p.Name))
	if err != nil {
		return false, fmt.Errorf("reading the base of Propagation %s/%s: %w", p.Namespace, p.Name, err)
	}
	switch ready.Reason {
	case v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonDependencyUnreadable, v1alpha1.ReasonRemoving:
		// These are about the spec, or about what the controller may read.
		return true, nil
	}
	// Without the stored revision, only a dependency that was deleted on the host is misjudged.
	known, _ := storedRevisions(ctx, host, p)
	newest, err := source.Snapshot(ctx, live, p, base, pastOf(p, known))
	switch reason := cause.Of(err).Reason; reason {
	case "":
		settled := ready.Reason != v1alpha1.ReasonSourceMissing && ready.Reason != v1alpha1.ReasonSettling
		same, err := describes(ctx, live, p, known, newest.Revision)
		return settled && same && p.Status.SourceGeneration == base.Generation, err
	case v1alpha1.ReasonDependencyUnreadable:
		return ready.Reason != v1alpha1.ReasonSettling && p.Status.SourceGeneration == base.Generation, nil
	default:
		return ready.Reason == reason || ready.Reason == v1alpha1.ReasonRemovalHeld, nil
	}
}

// Dependencies returns those of the given objects that a base depends on, in the
// order to apply them, and names the required ones that are not among them.
// Every namespaced object must have its namespace.
func Dependencies(ctx context.Context, base *kube.Object, among []*kube.Object) (found []*kube.Object, missing []string, err error) {
	typed, err := kube.As[appsv1.DaemonSet](base)
	if err != nil {
		return nil, nil, err
	}
	pool := dependency.NewPool(among)
	needs, err := dependency.Discover(pool, dependency.Query{Namespace: base.Namespace, Pods: []*corev1.PodSpec{&typed.Spec.Template.Spec}})
	for _, need := range needs {
		switch object := pool[need.Ref]; {
		case need.BuiltIn:
		case object != nil:
			found = append(found, object)
		case need.Required:
			missing = append(missing, need.Ref.String())
		}
	}
	return found, missing, err
}
