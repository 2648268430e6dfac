package render

import (
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/placement"
)

// override is a v1alpha1.Override, decoded once for all clusters.
type override struct {
	index     int
	selector  labels.Selector
	target    v1alpha1.OverrideTarget
	registry  string
	patch     fieldpath.Tree
	jsonPatch []any
	variables []string
	// err fails the clusters that selector matches.
	err error
}

func compileOverrides(specs []v1alpha1.Override) []override {
	all := make([]override, len(specs))
	for i, spec := range specs {
		o := override{index: i, registry: spec.Registry, target: v1alpha1.OverrideTarget{Kind: kube.DaemonSets.Kind}}
		if spec.Target != nil {
			o.target = *spec.Target
		}
		var err error
		if o.selector, err = placement.Optional(spec.ClusterSelector); err != nil {
			// Nobody can tell which clusters were meant, so none goes ahead without it.
			o.selector, o.err = labels.Everything(), fmt.Errorf("clusterSelector: %w", err)
		}
		o.err = errors.Join(o.err,
			kjson.Unmarshal(digest.JSON(spec.Patch), &o.patch), kjson.Unmarshal(digest.JSON(spec.JSONPatch), &o.jsonPatch))
		o.variables = variablesIn([]any{o.registry, o.patch, o.jsonPatch})
		all[i] = o
	}
	return all
}

func (o override) fail(err error) error { return fmt.Errorf("overrides[%d]: %w", o.index, err) }

func (o override) targets(ref dependency.Ref) bool {
	return o.target.Kind == ref.Kind && (o.target.Name == "" || o.target.Name == ref.Name)
}

var fixedFields = []fieldpath.Path{
	fieldpath.Fields("apiVersion"), fieldpath.Fields("kind"),
	fieldpath.Fields("metadata", "name"), fieldpath.Fields("metadata", "namespace"),
}

// apply returns a changed copy of object.
func (o override) apply(ref dependency.Ref, object fieldpath.Tree, values map[string]string) (fieldpath.Tree, error) {
	fill := func(text string) string { return expand(text, values) }
	changed := runtime.DeepCopyJSON(object)
	var err error
	if o.patch != nil {
		patch, _ := mapStrings(o.patch, fill).(fieldpath.Tree)
		if changed, err = mergePatch(ref, changed, patch); err != nil {
			return nil, fmt.Errorf("patch of %s: %w", ref, err)
		}
	}
	if o.jsonPatch != nil {
		operations, _ := mapStrings(o.jsonPatch, fill).([]any)
		if changed, err = applyJSONPatch(changed, operations); err != nil {
			return nil, fmt.Errorf("jsonPatch of %s: %w", ref, err)
		}
	}
	if o.registry != "" && ref.Is(kube.DaemonSets) {
		if err := replaceRegistry(changed, fill(o.registry)); err != nil {
			return nil, err
		}
	}
	return changed, checkOverridden(ref, object, changed)
}

func checkOverridden(ref dependency.Ref, before, after fieldpath.Tree) error {
	fixed := fixedFields
	switch {
	case ref.Is(kube.DaemonSets):
		fixed = append([]fieldpath.Path{fieldpath.Fields("spec", "selector")}, fixed...)
	case ref.IsBinding():
		fixed = append([]fieldpath.Path{fieldpath.Fields("roleRef")}, fixed...)
	}
	for _, path := range fixed {
		old, _ := path.Get(before)
		if now, _ := path.Get(after); !reflect.DeepEqual(old, now) {
			return fmt.Errorf("it changes %s of %s, which an override cannot", path, ref)
		}
	}
	typed := typeOf(ref)
	if typed == nil {
		typed = &metav1.PartialObjectMetadata{}
	}
	if err := kjson.Unmarshal(digest.JSON(after), typed); err != nil {
		return fmt.Errorf("the result is not a valid %s: %w", ref.Kind, err)
	}
	return nil
}
