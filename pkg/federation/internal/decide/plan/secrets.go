package plan

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

var dataPath = fieldpath.Fields("data")

func dataOf(secret fieldpath.Tree) fieldpath.Tree {
	return fieldpath.Value[fieldpath.Tree](secret, dataPath)
}

// immediateClaim is equal for the owners that copy the same Secret, whatever it holds now.
func immediateClaim(d render.Dependency) string { return digest.Of(d.Source)[:16] }

// stagedClaim is equal for the owners that stage the same version of the same Secret.
func stagedClaim(d render.Dependency) string { return immediateClaim(d) + d.StagedAs() }

// stages reports whether a claim is for any staged version of a dependency.
func stages(claim string, d render.Dependency) bool {
	return strings.Contains(claim, "@") && strings.HasPrefix(claim, immediateClaim(d))
}

// Stages reports whether the owner has a version of a member's Secret staged there.
func (o Owner) Stages(secret *kube.Object) bool {
	if !dependency.RefOf(secret).Is(kube.Secrets) {
		return false
	}
	return strings.Contains(drift.Read(secret).Record.Claims[o.Name].Want, "@")
}

// withRequiredKeys adds to a Secret the keys that it has lost on the host, and that a pod may still require.
func (p *builder) withRequiredKeys(d render.Dependency, live, want fieldpath.Tree) fieldpath.Tree {
	removed := sets.KeySet(dataOf(live)).Difference(sets.KeySet(dataOf(want)))
	if removed.Len() == 0 {
		return want
	}
	for _, key := range sets.List(removed.Intersection(p.requiredKeys(d.Ref))) {
		want = fieldpath.Fields("data", key).Carry(live, want)
		// The change of another owner's copy brings this one no event.
		p.plan.Unwatched = true
		if slices.Contains(p.Bundle.SecretKeys[d.Ref], key) {
			p.note(v1alpha1.ReasonDependencyDiffers,
				"%s keeps the key %s, which the host's lacks and the pods require", d.Ref, key)
		}
	}
	return want
}

func (p *builder) requiredKeys(secret dependency.Ref) sets.Set[string] {
	required := sets.New(p.Bundle.SecretKeys[secret]...).Insert(p.RequiredKeys[secret]...)
	var copies []*kube.Object
	for _, ds := range p.Bundle.DaemonSets {
		copies = append(copies, p.Live[ds.Ref])
	}
	if p.Peers.Copies != nil {
		copies = append(copies, p.Peers.Copies()...)
	}
	for _, object := range copies {
		if object == nil || object.Namespace != secret.Namespace {
			continue
		}
		if ds, err := kube.As[appsv1.DaemonSet](object); err == nil {
			required.Insert(dependency.RequiredKeys(&ds.Spec.Template.Spec, ds.Namespace)[secret]...)
		}
	}
	return required
}

// stagedData returns what stands for a staged Secret's data in the config stamp, now and once want is written.
// Whoever can read a pod can read the stamp, so it rests on keyed digests only.
func stagedData(d render.Dependency, recorded string, live, want fieldpath.Tree) (before, after string) {
	after = string(d.Version.Data())
	same := want != nil && reflect.DeepEqual(dataOf(live), dataOf(want))
	switch {
	case same && recorded != "" && revision.SecretVersion(recorded).Key() != d.Version.Key():
		// Only the key differs, as after its loss or in a preview.
		return recorded, recorded
	case live == nil || want == nil || recorded != "":
		return recorded, after
	case same:
		return after, after
	}
	// The Secret changes in the very revision that begins to stage it.
	return "immediate", after
}

// holdsVersion reports whether the member's Secret is still as it was written for a version.
func holdsVersion(d render.Dependency, live fieldpath.Tree, record drift.Record) bool {
	if record.Holds != stagedClaim(d) {
		return false
	}
	sent := drift.Content(live)
	for field, keys := range map[string][]string{"labels": record.Labels, "annotations": record.Annotations} {
		for _, key := range keys {
			sent = fieldpath.Fields("metadata", field, key).Carry(live, sent)
		}
	}
	// What was sent is not known any more, so the Secret is compared with what the member made of it.
	record.Rendered, record.Accepted = cmp.Or(record.Accepted, record.Rendered), ""
	return drift.NewTarget(sent, nil).Compare(live, record) == drift.Current
}

// snapshotLost holds a cluster where it is. A DaemonSet that has failed still goes back.
func (p *builder) snapshotLost(d render.Dependency) {
	p.waiting = cmp.Or(p.waiting, cause.New(v1alpha1.ReasonSecretSnapshotLost,
		"%s cannot be written as revision %s has it: its snapshot on the host is gone or changed, or the key in "+
			"Secret %s is not the one it was made with. Restore those, or give the Secret that content again",
		d.Ref, p.Bundle.Revision, v1alpha1.SnapshotKeyName))
}

// followStaged lets an owner use a Secret as others have staged it, unless its pods could not start with that.
func (p *builder) followStaged(d render.Dependency, live, want fieldpath.Tree, stagedBy []string) {
	if !differs(d.Ref, want, live) {
		return
	}
	why := cause.New(v1alpha1.ReasonDependencyShared,
		"%s is staged by %s, and changes here when that rollout arrives", d.Ref, strings.Join(stagedBy, ", "))
	pending := func(key string) bool { return dataOf(live)[key] == nil && dataOf(want)[key] != nil }
	if slices.ContainsFunc(p.Bundle.SecretKeys[d.Ref], pending) {
		p.waiting = cmp.Or(p.waiting, why)
		return
	}
	p.plan.Notes = append(p.plan.Notes, why)
}
