package clusters

import (
	"encoding/json"
	"maps"

	"github.com/golang/glog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	fedv1 "sigs.k8s.io/kubefed/pkg/apis/core/v1beta1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// ownedBySecret reports whether the controller made a KubeFedCluster for the
// Secret of the same name, whose labels it then follows.
func ownedBySecret(fedCluster metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(fedCluster)
	return owner != nil && owner.APIVersion == "v1" && owner.Kind == kube.Secrets.Kind &&
		owner.Name == fedCluster.GetName()
}

func decodeKubeFedCluster(o *kube.Object) (*fedv1.KubeFedCluster, bool) {
	fedCluster, err := kube.As[fedv1.KubeFedCluster](o)
	if err != nil {
		// The cluster stays registered, with a spec that is reported as invalid.
		glog.Warningf("Cluster %s: %q", o.Name, err)
		return &fedv1.KubeFedCluster{ObjectMeta: o.ObjectMeta}, true
	}
	return fedCluster, true
}

// userAnnotations leaves out the annotations that tools write, whose changes mean nothing to observers.
func userAnnotations(all map[string]string) map[string]string {
	annotations := maps.Clone(all)
	delete(annotations, IdentityAnnotation)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return annotations
}

// secret is the part of a Secret that is cached.
type secret struct {
	name        string
	uid         types.UID
	labels      map[string]string
	terminating bool
	data        secretData
}

// secretData has a nil field for a missing key, and an empty one for an empty key.
type secretData struct {
	Token, Kubeconfig, Value []byte
}

func decodeSecret(o *kube.Object) (*secret, bool) {
	var data map[string][]byte
	// Data that a server cannot have stored reads as a Secret without keys.
	_ = json.Unmarshal(o.Field("data"), &data)
	return &secret{
		name: o.Name, uid: o.UID, labels: o.Labels, terminating: o.DeletionTimestamp != nil,
		data: secretData{Token: data["token"], Kubeconfig: data["kubeconfig"], Value: data["value"]},
	}, true
}

// registers reports whether a Secret registers a cluster. One that is being deleted does not:
// the garbage collector is then removing or orphaning its KubeFedCluster, which must not be made again.
func (s *secret) registers() bool {
	return s != nil && !s.terminating && s.labels[v1alpha1.LabelCluster] == "true"
}
