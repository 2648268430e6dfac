package clusters

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"daemonfleet.io/daemonfleet/internal/kube"
)

// A program outside this module cannot import package kube. These names let it
// call the functions here and in package federation, and implement [Observer].
type (
	// Client talks to one API server. [NewClient] makes one.
	Client = kube.Client
	// Object is an API object of any kind, which must not be changed. [NewObject] makes one.
	// Its Fields method returns the content of an Unstructured, and JSON what a typed object decodes.
	Object = kube.Object
	// Resource names a kind of object by its Group, Version, Plural and Kind, and says whether it is Namespaced.
	Resource = kube.Resource
)

// NewClient returns a client for [Dial], and for federation's History, Current and Preview. It makes no request.
func NewClient(config *rest.Config) (*Client, error) { return kube.NewClient(config) }

// NewObject copies a typed or unstructured object, for federation's BaseDigest, Dependencies and Preview.
// The object must have its apiVersion and kind, which client-go's typed clients leave empty.
func NewObject(object runtime.Object) (*Object, error) {
	if kind := object.GetObjectKind().GroupVersionKind(); kind.Version == "" || kind.Kind == "" {
		return nil, fmt.Errorf("the %T has no apiVersion or no kind", object)
	}
	return kube.From(object)
}
