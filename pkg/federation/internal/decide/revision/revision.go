// Package revision defines what a revision holds, and keeps revisions on the
// host as ControllerRevisions.
package revision

import (
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
)

// format is the version of Content's stored form.
const format = 1

// MaxSize is the largest revision, which leaves room under etcd's default limit of 1.5 MiB.
const MaxSize = 1400 << 10

// ErrTooLarge marks a revision that the host cannot store.
var ErrTooLarge = errors.New("the revision is too large to store")

// Content is everything that decides what a cluster gets, except Secret values.
// Its JSON is a stored format.
type Content struct {
	Format    int             `json:"format"`
	DaemonSet json.RawMessage `json:"daemonSet"`
	// Objects are the dependencies of any cluster; each cluster gets those that it needs.
	Objects []json.RawMessage `json:"objects,omitempty"`
	// BuiltIn are objects that are referred to and that every cluster has.
	BuiltIn []dependency.Ref `json:"builtIn,omitempty"`
	// Secrets are the Secrets to copy.
	Secrets []dependency.Ref `json:"secrets,omitempty"`
	// Discover is false if only Include counts.
	Discover        bool                `json:"discover,omitempty"`
	Include         []Include           `json:"include,omitempty"`
	Overrides       []v1alpha1.Override `json:"overrides,omitempty"`
	TargetNamespace string              `json:"targetNamespace,omitempty"`
	// Adopted is true of what a member ran before it was adopted.
	Adopted bool `json:"adopted,omitempty"`
}

// Include is a v1alpha1.Include whose scope is known.
type Include struct {
	dependency.Ref
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
}

// Revision is content, named by its hash. It never changes.
type Revision struct {
	Name    string
	Content Content
	data    []byte
}

// New names content. The error is ErrTooLarge.
func New(content Content) (*Revision, error) {
	content.Format = format
	data := digest.JSON(content)
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%w: the base, its dependencies and the overrides take %d KiB, and the limit is %d KiB",
			ErrTooLarge, len(data)>>10, MaxSize>>10)
	}
	return &Revision{Name: nameOf(data), Content: content, data: data}, nil
}

// nameOf hashes a form with sorted keys, since an API server may reorder stored JSON.
func nameOf(data []byte) string {
	var tree map[string]any
	if err := json.Unmarshal(data, &tree); err != nil {
		return ""
	}
	return digest.Of(tree)[:8]
}

func parse(data []byte) (*Revision, error) {
	var content Content
	if err := json.Unmarshal(data, &content); err != nil {
		return nil, err
	}
	if content.Format != format {
		return nil, fmt.Errorf("it has format %d, and this release reads format %d", content.Format, format)
	}
	return &Revision{Name: nameOf(data), Content: content, data: data}, nil
}
