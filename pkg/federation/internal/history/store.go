// Package history keeps the revisions of a Propagation on the host, as ControllerRevisions.
package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang/glog"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// Stored is a revision on the host.
type Stored struct {
	Revision *revision.Revision
	// Number rises with each new revision. It is 0 for an adopted one.
	Number  int64
	Created time.Time
}

// Store reads and writes the revisions of one Propagation.
type Store struct {
	Client *kube.Client
	Owner  types.NamespacedName
	UID    types.UID
}

// StoreOf returns the Store of a Propagation.
func StoreOf(host *kube.Client, p *v1alpha1.Propagation) Store {
	return Store{Client: host, Owner: types.NamespacedName{Namespace: p.Namespace, Name: p.Name}, UID: p.UID}
}

// label is the Propagation's name, shortened to fit a label value.
func (s Store) label() string {
	name := s.Owner.Name
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	return strings.TrimRight(name[:50], ".-") + "-" + digest.Bytes([]byte(name))[:12]
}

// objectName differs from the names of a DaemonSet's own revisions, which share the namespace.
func (s Store) objectName(name string) string { return s.label() + "-fleet-" + name }

// List returns the revisions, oldest first. One whose content does not match its name is left out.
func (s Store) List(ctx context.Context) ([]Stored, error) {
	objects, err := s.Client.List(ctx, kube.ControllerRevisions, s.Owner.Namespace,
		metav1.ListOptions{LabelSelector: v1alpha1.LabelRevisionOf + "=" + s.label()})
	if err != nil {
		return nil, fmt.Errorf("listing the revisions of %s: %w", s.Owner, err)
	}
	var all []Stored
	for _, object := range objects {
		stored, err := s.decode(object)
		if err != nil {
			glog.Warningf("Ignoring ControllerRevision %s: %v", object.Key(), err)
			continue
		}
		all = append(all, stored)
	}
	slices.SortFunc(all, func(a, b Stored) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), a.Created.Compare(b.Created))
	})
	return all, nil
}

func (s Store) decode(object *kube.Object) (Stored, error) {
	typed, err := kube.As[appsv1.ControllerRevision](object)
	if err != nil {
		return Stored{}, err
	}
	rev, err := revision.Parse(typed.Data.Raw)
	if err != nil {
		return Stored{}, err
	}
	if s.objectName(rev.Name) != object.Name {
		return Stored{}, fmt.Errorf("its content is that of revision %s", rev.Name)
	}
	return Stored{rev, typed.Revision, object.CreationTimestamp.Time}, nil
}

// Put stores a revision, or renumbers it if it is there already.
func (s Store) Put(ctx context.Context, rev *revision.Revision, number int64) error {
	name := s.objectName(rev.Name)
	owners := []metav1.OwnerReference{{
		APIVersion: kube.Propagations.APIVersion(), Kind: kube.Propagations.Kind,
		Name: s.Owner.Name, UID: s.UID, Controller: ptr.To(true),
	}}
	_, err := s.Client.Create(ctx, kube.ControllerRevisions, s.Owner.Namespace, digest.JSON(appsv1.ControllerRevision{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: kube.ControllerRevisions.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{v1alpha1.LabelRevisionOf: s.label()}, OwnerReferences: owners,
		},
		Data:     runtime.RawExtension{Raw: rev.Data()},
		Revision: number,
	}), kube.WriteOptions{})
	if apierrors.IsAlreadyExists(err) {
		err = s.renumber(ctx, rev, number, owners)
	}
	switch {
	case err == nil:
		return nil
	case kube.IsTooLarge(err):
		return fmt.Errorf("%w: the host said: %w", revision.ErrTooLarge, err)
	}
	return fmt.Errorf("storing revision %s: %w", rev.Name, err)
}

// renumber sends data back byte for byte, since the server refuses any change to it.
func (s Store) renumber(
	ctx context.Context, rev *revision.Revision, number int64, owners []metav1.OwnerReference,
) error {
	name := s.objectName(rev.Name)
	typed, err := kube.GetAs[appsv1.ControllerRevision](ctx, s.Client, kube.ControllerRevisions, s.Owner.Namespace, name)
	switch {
	case err != nil:
		return err
	case !rev.Holds(typed.Data.Raw):
		return fmt.Errorf("ControllerRevision %s is in the way: it has other content", name)
	case typed.Revision == number && metav1.IsControlledBy(typed, &metav1.ObjectMeta{UID: s.UID}):
		return nil
	}
	typed.Revision, typed.OwnerReferences = number, owners
	_, err = s.Client.Update(ctx, kube.ControllerRevisions, typed.Namespace, name, digest.JSON(typed), kube.WriteOptions{})
	return err
}

// Delete removes a revision.
func (s Store) Delete(ctx context.Context, name string) error {
	err := s.Client.Delete(ctx, kube.ControllerRevisions, s.Owner.Namespace, s.objectName(name), metav1.DeleteOptions{})
	if err != nil && !kube.IsAbsent(err) {
		return fmt.Errorf("deleting revision %s: %w", name, err)
	}
	return nil
}
