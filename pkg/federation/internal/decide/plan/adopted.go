package plan

import (
	"cmp"
	"encoding/json"
	"slices"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// adoptedContent makes a revision of a member's objects. It names a Secret, and never holds its values.
func adoptedContent(daemonSet *kube.Object, dependencies []*kube.Object) (revision.Content, error) {
	content := revision.Content{Adopted: true, Discover: true}
	for _, object := range append([]*kube.Object{daemonSet}, dependencies...) {
		ref := dependency.RefOf(object)
		if object != daemonSet {
			content.Include = append(content.Include, revision.Include{Ref: ref})
		}
		if ref.Is(kube.Secrets) {
			continue
		}
		fields, err := render.Clean(object)
		if err != nil {
			return content, err
		}
		if raw := json.RawMessage(digest.JSON(fields)); object == daemonSet {
			content.DaemonSet = raw
		} else {
			content.Objects = append(content.Objects, raw)
		}
	}
	return content, nil
}

// alreadyOwned returns the dependencies that an adoption finds marked as ours, because someone has replaced the copy
// with a DaemonSet of their own. That one runs with them, so the way back to it needs them as they are now.
func (p *builder) alreadyOwned() []*kube.Object {
	return slices.DeleteFunc(slices.Clone(p.Owned), func(object *kube.Object) bool {
		ref := dependency.RefOf(object)
		replaced := slices.ContainsFunc(p.replaced, func(o *kube.Object) bool { return dependency.RefOf(o) == ref })
		return replaced || (ref.Is(kube.Secrets) && !p.Owner.Stages(object)) || p.isNewOption(ref)
	})
}

// isNewOption reports whether an object is optional configuration that comes with the bundle on trial. An earlier
// attempt at the adoption may have made it, and the pods would go on reading it if a return did not take it back.
func (p *builder) isNewOption(ref dependency.Ref) bool {
	if !ref.Is(kube.ConfigMaps, kube.Secrets) || p.Proven || (p.Good != nil && p.Good.HasDependency(ref)) {
		return false
	}
	optional := func(d render.Dependency) bool { return d.Ref == ref && !d.Required }
	updates := func(step Step) bool { return step.Ref == ref && step.Op == Update }
	return slices.ContainsFunc(p.Bundle.Dependencies, optional) && !slices.ContainsFunc(p.plan.Steps, updates)
}

// RevisionOf names content that was read from a member, together with those of its Secrets that the owner stages.
// A version is made from the member's own bytes. One that its marks named could be that of any Secret on the host.
func (o Owner) RevisionOf(
	content revision.Content, owned []*kube.Object, key revision.SecretKey, taken []*revision.Revision,
) (*revision.Revision, error) {
	var secrets []*kube.Object
	for _, object := range owned {
		if key == nil || !o.Stages(object) {
			continue
		}
		secret, err := render.Secret(object)
		if err != nil {
			return nil, err
		}
		if secret != nil {
			staged := revision.StagedSecret{Ref: dependency.RefOf(object), Version: key.Version(secret.Fields())}
			content.Staged, secrets = append(content.Staged, staged), append(secrets, object)
		}
	}
	named, err := revision.New(content, taken...)
	if err != nil {
		return nil, err
	}
	withSecrets := *named
	withSecrets.Captured = secrets
	return &withSecrets, nil
}

// CapturedContent makes a revision of a copy and its dependencies, to stand for a revision that the host lacks.
func CapturedContent(daemonSet *kube.Object, dependencies []*kube.Object) (revision.Content, error) {
	content, err := adoptedContent(daemonSet, dependencies)
	if err != nil {
		return content, err
	}
	fields, err := kube.DecodeFields(content.DaemonSet)
	record := drift.Read(daemonSet).Record
	// A restart in the member is the member's, and only the stamp that was sent is the revision's.
	fields = restartedAtPath.Without(fields)
	if record.RestartedAt != "" {
		fields = restartedAtPath.With(fields, record.RestartedAt)
	}
	content.DaemonSet, content.Replaces = digest.JSON(fields), record.Bundle
	return content, err
}

// asCaptured reports whether the member still has the objects of a captured bundle as they were.
// Their marks describe what was sent for the lost revision, and are left so until something needs repair.
func (in Input) asCaptured() bool {
	unchanged := func(ref dependency.Ref, want *render.Object) bool {
		live := in.Live[ref]
		liveFields, err := fieldsOf(live)
		if err != nil || !in.Owner.Owns(live) || live.Labels[v1alpha1.LabelManaged] != "true" {
			return false
		}
		kept := keptFields(ref, liveFields)
		if ref.Is(kube.DaemonSets) {
			kept = append(slices.Clone(in.Policy.Ignore), restartedAtPath)
		}
		fields := want.Fields()
		return drift.NewTarget(fields, kept).Same(fields, liveFields)
	}
	for _, d := range in.Bundle.Dependencies {
		if d.Required && in.Live[d.Ref] == nil {
			return false
		}
		if want := cmp.Or(d.Object, in.Secrets.For(d)); want != nil && !unchanged(d.Ref, want) {
			return false
		}
	}
	changed := func(ds render.DaemonSet) bool { return !unchanged(ds.Ref, ds.Object) }
	return !slices.ContainsFunc(in.Bundle.DaemonSets, changed)
}
