package render

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

func (r *Renderer) build(c choice) (*Bundle, error) {
	var spent budget
	baseRef := dependency.RefOf(r.base)
	render := func(spent *budget) (fieldpath.Tree, error) {
		fields, err := r.base.Fields()
		if err != nil {
			return nil, err
		}
		return r.overridden(c, baseRef, fields, spent)
	}
	fields, err := render(&spent)
	if err != nil {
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
		DaemonSets: []DaemonSet{{Ref: r.relocate(baseRef), Object: r.keep(fields, render)}},
		Policy:     r.Revision.Content.Policy,
		Scheduling: schedulingOf(fields),
	}
	for _, o := range c.overrides {
		bundle.Overrides = append(bundle.Overrides, o.digest)
	}
	for _, need := range needs {
		if slices.Contains(r.Revision.Content.BuiltIn, need.Ref) {
			continue
		}
		d, err := r.dependency(c, need, needs, &spent)
		if err != nil {
			return nil, err
		}
		bundle.Dependencies = append(bundle.Dependencies, d)
	}
	bundle.SecretKeys, err = requiredKeys(bundle, fields)
	if err != nil {
		return nil, err
	}
	bundle.seal()
	if sent := r.Revision.Content.Replaces; sent != "" {
		bundle.Digest, bundle.Captured = sent, true
	}
	return bundle, nil
}

// overridden returns an object after a cluster's overrides, in its namespace in the member.
func (r *Renderer) overridden(
	c choice, ref dependency.Ref, original fieldpath.Tree, spent *budget,
) (fields fieldpath.Tree, err error) {
	fields = original
	if c.changes(ref) {
		before := *spent
		fields, err = c.apply(ref, original, spent, false)
		// Checking the type decodes the whole object, so each step is checked only to find the one at fault.
		if err == nil && checkType(ref, fields) != nil {
			fields, err = c.apply(ref, original, &before, true)
		}
		if err != nil {
			return nil, err
		}
	}
	if moved := r.relocate(ref); moved != ref {
		fields = fieldpath.Fields("metadata", "namespace").With(fields, moved.Namespace)
	}
	return fields, nil
}

func (c choice) changes(ref dependency.Ref) bool {
	return slices.ContainsFunc(c.overrides, func(o *override) bool { return o.targets(ref) })
}

func (c choice) apply(
	ref dependency.Ref, original fieldpath.Tree, spent *budget, checkEach bool,
) (fields fieldpath.Tree, err error) {
	fields = runtime.DeepCopyJSON(original)
	for _, o := range c.overrides {
		if !o.targets(ref) {
			continue
		}
		fields, err = o.apply(ref, original, fields, c.values, spent)
		if err == nil && checkEach {
			err = cmp.Or(checkType(ref, fields), spent.work(measure(fields).weight()))
		}
		if err != nil {
			return nil, o.fail(err)
		}
	}
	return fields, nil
}

func (r *Renderer) dependency(
	c choice, need dependency.Need, all []dependency.Need, spent *budget,
) (Dependency, error) {
	d := Dependency{
		Ref: r.relocate(need.Ref), Source: need.Ref, Required: need.Required, Mentioned: need.Mentioned,
		Copy: !need.Ref.Is(kube.Secrets) || slices.Contains(r.Revision.Content.Secrets, need.Ref),
	}
	d.Version, d.Staged = r.Revision.Content.VersionOf(need.Ref)
	d.Copy = d.Copy || d.Staged
	plain := !need.Ref.IsBinding() && !c.changes(need.Ref)
	if need.Object == nil || (plain && r.plain[need.Ref] != nil) {
		d.Object = r.plain[need.Ref]
		return d, nil
	}
	var subjects []any
	if need.Ref.IsBinding() {
		binding, err := dependency.ParseBinding(need.Object)
		if err != nil {
			return d, err
		}
		d.Role, subjects = r.relocate(binding.Role), r.subjects(binding, all)
		if c.onHost && d.Ref == d.Source {
			// The source has this name, and binds the base's account rather than the copy's.
			d.Ref.Name += "-in-" + r.Revision.Content.TargetNamespace
		}
	}
	render := func(spent *budget) (fieldpath.Tree, error) {
		fields, err := need.Object.Fields()
		if err != nil {
			return nil, err
		}
		if subjects != nil {
			fields["subjects"] = subjects
		}
		fields, err = r.overridden(c, need.Ref, fields, spent)
		return fieldpath.Fields("metadata", "name").With(fields, d.Ref.Name), err
	}
	fields, err := render(spent)
	if err != nil {
		return d, err
	}
	d.Object = r.keep(fields, render)
	if plain {
		r.plain[need.Ref] = d.Object
	}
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

// keep returns the Object of fields, which render has made and can make again.
func (r *Renderer) keep(fields fieldpath.Tree, render func(*budget) (fieldpath.Tree, error)) *Object {
	object := newObject(fields)
	if shared := r.objects[object.Digest]; shared != nil {
		return shared
	}
	r.objects[object.Digest] = object
	if r.kept+len(object.data) <= maxKept {
		r.kept += len(object.data)
		return object
	}
	object.data, object.again = nil, func() []byte {
		fields, _ := render(&budget{}) // It is pure, and has succeeded with no more of a budget.
		return digest.JSON(fields)
	}
	return object
}

func podOf(daemonSet fieldpath.Tree) (*corev1.PodSpec, error) {
	var typed appsv1.DaemonSet
	if err := kjson.Unmarshal(digest.JSON(daemonSet), &typed); err != nil {
		return nil, err
	}
	return &typed.Spec.Template.Spec, nil
}
