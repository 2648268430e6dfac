package render

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

func (r *Renderer) build(c choice) (*Bundle, error) {
	fields, err := r.base.Fields()
	if err != nil {
		return nil, err
	}
	baseRef := dependency.RefOf(r.base)
	if fields, err = c.apply(baseRef, fields); err != nil {
		return nil, err
	}
	query := dependency.Query{Namespace: r.base.Namespace, Include: c.include}
	if r.Revision.Content.Discover {
		pod, err := podOf(fields)
		if err != nil {
			return nil, err
		}
		query.Pods = []*corev1.PodSpec{pod}
	}
	needs, err := dependency.Discover(r.pool, query)
	if err != nil {
		return nil, err
	}
	bundle := &Bundle{
		Revision:   r.Revision.Name,
		DaemonSets: []DaemonSet{{Ref: r.relocate(baseRef), Object: r.finish(baseRef, fields)}},
		Policy:     r.Revision.Content.Policy,
		Scheduling: schedulingOf(fields),
	}
	for _, need := range needs {
		if slices.Contains(r.Revision.Content.BuiltIn, need.Ref) {
			continue
		}
		d, err := r.dependency(c, need, needs)
		if err != nil {
			return nil, err
		}
		bundle.Dependencies = append(bundle.Dependencies, d)
	}
	bundle.seal()
	if sent := r.Revision.Content.Replaces; sent != "" {
		bundle.Digest, bundle.Captured = sent, true
	}
	return bundle, nil
}

func (c choice) apply(ref dependency.Ref, fields fieldpath.Tree) (fieldpath.Tree, error) {
	for _, o := range c.overrides {
		if o.targets(ref) {
			var err error
			if fields, err = o.apply(ref, fields, c.values); err != nil {
				return nil, o.fail(err)
			}
		}
	}
	return fields, nil
}

func (r *Renderer) dependency(c choice, need dependency.Need, all []dependency.Need) (Dependency, error) {
	d := Dependency{
		Ref: r.relocate(need.Ref), Source: need.Ref, Required: need.Required, Mentioned: need.Mentioned,
		Copy: !need.Ref.Is(kube.Secrets) || slices.Contains(r.Revision.Content.Secrets, need.Ref),
	}
	if need.Object == nil {
		return d, nil
	}
	fields, err := need.Object.Fields()
	if err != nil {
		return d, err
	}
	if need.Ref.IsBinding() {
		binding, err := dependency.ParseBinding(need.Object)
		if err != nil {
			return d, err
		}
		d.Role, fields["subjects"] = r.relocate(binding.Role), r.subjects(binding, all)
	}
	if fields, err = c.apply(need.Ref, fields); err != nil {
		return d, err
	}
	if c.onHost && d.Ref.IsBinding() && d.Ref == d.Source {
		// The source has this name, and binds the base's account rather than the copy's.
		d.Ref.Name += "-in-" + r.Revision.Content.TargetNamespace
		fields = fieldpath.Fields("metadata", "name").With(fields, d.Ref.Name)
	}
	d.Object = r.finish(need.Ref, fields)
	return d, nil
}

// subjects keeps the propagated ServiceAccounts. The host's users and groups
// mean someone else in a member.
func (r *Renderer) subjects(binding dependency.Binding, needs []dependency.Need) []any {
	kept := []any{}
	for _, account := range binding.Accounts() {
		if slices.ContainsFunc(needs, func(n dependency.Need) bool { return n.Ref == account }) {
			account = r.relocate(account)
			kept = append(kept, fieldpath.Tree{"kind": rbacv1.ServiceAccountKind, "name": account.Name, "namespace": account.Namespace})
		}
	}
	return kept
}

// relocate moves what is in the base's namespace to the target namespace.
func (r *Renderer) relocate(ref dependency.Ref) dependency.Ref {
	if ref.Namespace == r.base.Namespace {
		ref.Namespace = cmp.Or(r.Revision.Content.TargetNamespace, ref.Namespace)
	}
	return ref
}

func (r *Renderer) finish(ref dependency.Ref, fields fieldpath.Tree) *Object {
	if moved := r.relocate(ref); moved != ref {
		fields = fieldpath.Fields("metadata", "namespace").With(fields, moved.Namespace)
	}
	object := newObject(fields)
	if shared := r.objects[object.Digest]; shared != nil {
		return shared
	}
	r.objects[object.Digest] = object
	return object
}

func podOf(daemonSet fieldpath.Tree) (*corev1.PodSpec, error) {
	var typed appsv1.DaemonSet
	if err := kjson.Unmarshal(digest.JSON(daemonSet), &typed); err != nil {
		return nil, err
	}
	return &typed.Spec.Template.Spec, nil
}

// PodVariants returns the base's pod, and what each override makes of it, both
// alone and after those before it. Together they refer to whatever any cluster
// needs, except by a name that holds a variable.
func PodVariants(ref dependency.Ref, base fieldpath.Tree, overrides []v1alpha1.Override) ([]*corev1.PodSpec, error) {
	pod, err := podOf(base)
	if err != nil {
		return nil, err
	}
	pods, combined := []*corev1.PodSpec{pod}, base
	for _, o := range compileOverrides(overrides) {
		o.registry = ""
		if !o.targets(ref) || (o.patch == nil && o.jsonPatch == nil) {
			continue
		}
		// A bad override is reported by the clusters that it matches.
		for _, from := range []fieldpath.Tree{base, combined} {
			if changed, err := o.apply(ref, from, nil); err == nil {
				if pod, err := podOf(changed); err == nil {
					pods, combined = append(pods, pod), changed
				}
			}
		}
	}
	return pods, nil
}
