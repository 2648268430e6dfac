package history

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

func (s Store) grantsName(chunk string) string { return s.label() + "-fleet-grants-" + chunk }

// ListGrants returns the chunks of the Propagation's grants by name.
func (s Store) ListGrants(ctx context.Context) (map[string][]byte, error) {
	objects, err := s.list(ctx, v1alpha1.LabelStateOf)
	if err != nil {
		return nil, fmt.Errorf("listing the grants of %s: %w", s.Owner, err)
	}
	chunks := map[string][]byte{}
	for _, object := range objects {
		name, isChunk := strings.CutPrefix(object.Name, s.grantsName(""))
		if typed, err := kube.As[appsv1.ControllerRevision](object); isChunk && err == nil {
			chunks[name] = typed.Data.Raw
		}
	}
	return chunks, nil
}

// PutGrants stores a chunk. Its name is a hash of its content, so one that is there already will do.
func (s Store) PutGrants(ctx context.Context, chunk string, data []byte) error {
	err := s.create(ctx, metav1.ObjectMeta{Name: s.grantsName(chunk)}, v1alpha1.LabelStateOf, data, 0)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("storing the grants: %w", err)
	}
	return nil
}

// DeleteGrants removes a chunk.
func (s Store) DeleteGrants(ctx context.Context, chunk string) error {
	return s.delete(ctx, s.grantsName(chunk))
}

// DeleteAll removes everything that the host keeps for the Propagation. The witness goes last, since
// a deletion that is interrupted must still be known for one that orphans.
func (s Store) DeleteAll(ctx context.Context) error {
	for _, label := range []string{v1alpha1.LabelRevisionOf, v1alpha1.LabelStateOf} {
		objects, err := s.list(ctx, label)
		for _, object := range objects {
			if err == nil && object.Name != s.witnessName() {
				err = s.delete(ctx, object.Name)
			}
		}
		if err != nil {
			return fmt.Errorf("deleting the history of %s: %w", s.Owner, err)
		}
	}
	return s.delete(ctx, s.witnessName())
}

// The witness is the one object that the Propagation owns. Kubernetes marks a deletion with --cascade=orphan
// by a finalizer, which it removes again within moments, perhaps while no controller runs. What lasts is
// that it has taken the owner reference off the witness.
func (s Store) witnessName() string { return s.label() + "-fleet-witness" }

// witnessData tells the witness of this Propagation from that of an earlier one of the same name.
type witnessData struct {
	UID string `json:"uid"`
}

// readWitness returns nil if there is none, and reports whether it is this Propagation's.
func (s Store) readWitness(ctx context.Context) (*appsv1.ControllerRevision, bool, error) {
	witness, err := s.get(ctx, s.witnessName())
	if kube.IsAbsent(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading ControllerRevision %s: %w", s.witnessName(), err)
	}
	var data witnessData
	return witness, json.Unmarshal(witness.Data.Raw, &data) == nil && data.UID == string(s.UID), nil
}

// Orphaned reports whether the Propagation has been deleted with the propagation policy Orphan.
func (s Store) Orphaned(ctx context.Context) (bool, error) {
	witness, ours, err := s.readWitness(ctx)
	return ours && len(witness.OwnerReferences) == 0, err
}

// PutWitness makes sure of the witness. If orphaned is true, one that is missing is made as Kubernetes would leave it.
func (s Store) PutWitness(ctx context.Context, orphaned bool) error {
	witness, ours, err := s.readWitness(ctx)
	if err != nil || (ours && (orphaned || len(witness.OwnerReferences) > 0)) {
		return err
	}
	if witness != nil {
		if err := s.delete(ctx, witness.Name); err != nil {
			return err
		}
	}
	meta := metav1.ObjectMeta{Name: s.witnessName()}
	if !orphaned {
		meta.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: kube.Propagations.APIVersion(), Kind: kube.Propagations.Kind,
			Name: s.Owner.Name, UID: s.UID, Controller: new(true),
		}}
	}
	data, _ := json.Marshal(witnessData{UID: string(s.UID)}) // A struct of strings encodes.
	if err := s.create(ctx, meta, v1alpha1.LabelStateOf, data, 0); err != nil {
		return fmt.Errorf("creating ControllerRevision %s: %w", meta.Name, err)
	}
	return nil
}
