package render

import (
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// typeOf returns an empty object of the Go type of a kind whose patches depend on it, or nil.
func typeOf(ref dependency.Ref) any {
	switch {
	case ref.Is(kube.DaemonSets):
		return &appsv1.DaemonSet{}
	case ref.Is(kube.Services):
		return &corev1.Service{}
	case ref.Is(kube.ServiceAccounts):
		return &corev1.ServiceAccount{}
	case ref.Is(kube.ConfigMaps):
		return &corev1.ConfigMap{}
	}
	return nil
}

// mergeKeys gives the merge keys of a Go type, and none, rather than an error,
// for a field that is newer than the type.
type mergeKeys struct {
	known strategicpatch.LookupPatchMeta
}

func (mergeKeys) Name() string { return "object" }

func (m mergeKeys) LookupPatchMetadataForStruct(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return m.lookUp(strategicpatch.LookupPatchMeta.LookupPatchMetadataForStruct, key)
}

func (m mergeKeys) LookupPatchMetadataForSlice(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return m.lookUp(strategicpatch.LookupPatchMeta.LookupPatchMetadataForSlice, key)
}

type lookUpFunc func(strategicpatch.LookupPatchMeta, string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error)

func (m mergeKeys) lookUp(f lookUpFunc, key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if m.known != nil {
		if next, meta, err := f(m.known, key); err == nil {
			return mergeKeys{next}, meta, nil
		}
	}
	return mergeKeys{}, strategicpatch.PatchMeta{}, nil
}

// catchMalformed must be deferred. Both libraries panic on some patches, such as
// one with an object as a merge key's value, or a test against null.
func catchMalformed(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("malformed patch: %v", r)
	}
}

// mergePatch may change both of its arguments.
func mergePatch(ref dependency.Ref, object, patch fieldpath.Tree) (patched fieldpath.Tree, err error) {
	defer catchMalformed(&err)
	var keys mergeKeys
	if typed := typeOf(ref); typed != nil {
		if keys.known, err = strategicpatch.NewPatchMetaFromStruct(typed); err != nil {
			return nil, err
		}
	}
	return strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(object, patch, keys)
}

func applyJSONPatch(object fieldpath.Tree, operations []any) (_ fieldpath.Tree, err error) {
	defer catchMalformed(&err)
	patch, err := jsonpatch.DecodePatch(digest.JSON(operations))
	if err != nil {
		return nil, err
	}
	options := jsonpatch.NewApplyOptions()
	options.SupportNegativeIndices = false
	// A few copy operations can double a document again and again.
	options.AccumulatedCopySizeLimit = revision.MaxSize
	data, err := patch.ApplyWithOptions(digest.JSON(object), options)
	if err != nil {
		return nil, err
	}
	var patched fieldpath.Tree
	err = kjson.Unmarshal(data, &patched)
	return patched, err
}
