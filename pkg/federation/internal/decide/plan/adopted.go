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
