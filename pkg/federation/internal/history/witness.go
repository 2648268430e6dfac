package history

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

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
