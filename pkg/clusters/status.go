package clusters

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/kubefed/pkg/apis/core/common"
	fedv1 "sigs.k8s.io/kubefed/pkg/apis/core/v1beta1"
)

// writeStatus brings a KubeFedCluster's identity and status up to date.
func (r *Registry) writeStatus(ctx context.Context, name string) error {
	reg := r.registration(name)
	fedCluster, ok := r.fedClusters.Get(r.key(name))
	if reg == nil || !ok || fedCluster.UID != reg.uid {
		return nil
	}
	cluster, version, _ := reg.state()
	// Until the first attempt ends, the status from before a restart is the best there is.
	if cluster == nil || !cluster.Probed {
		return nil
	}
	// The identity goes first, so that a cluster that shows Ready stays the original.
	fedCluster, identityErr := r.recordIdentity(ctx, fedCluster, r.identities.toRecord(reg.candidate))
	if apierrors.IsConflict(identityErr) {
		return identityErr
	}
	status, changed := nextStatus(fedCluster.Status, cluster, version, time.Now())
	if !changed {
		return identityErr
	}
	_, err := r.patch(ctx, fedCluster, "status", &mergePatch{Status: &status})
	return errors.Join(identityErr, err)
}

// recordIdentity returns the newest version of the KubeFedCluster, also on failure.
func (r *Registry) recordIdentity(
	ctx context.Context, fedCluster *fedv1.KubeFedCluster, identity string,
) (*fedv1.KubeFedCluster, error) {
	if fedCluster.Annotations[IdentityAnnotation] == identity {
		return fedCluster, nil
	}
	annotations := map[string]*string{IdentityAnnotation: nil}
	if identity != "" {
		annotations[IdentityAnnotation] = &identity
	}
	patched, err := r.patch(ctx, fedCluster, "", &mergePatch{Metadata: metadataPatch{Annotations: annotations}})
	return cmp.Or(patched, fedCluster), err
}

// nextStatus drops KubeFed's conditions for an unhealthy cluster, which
// nothing would update, and keeps those of other writers.
func nextStatus(
	old fedv1.KubeFedClusterStatus, cluster *Cluster, version string, now time.Time,
) (next fedv1.KubeFedClusterStatus, changed bool) {
	stamp := metav1.NewTime(now)
	ready := fedv1.ClusterCondition{
		Type: common.ClusterReady, Status: corev1.ConditionFalse, Reason: &cluster.Reason, Message: &cluster.Message,
		LastProbeTime: stamp, LastTransitionTime: &stamp,
	}
	if cluster.Connection != nil {
		ready.Status = corev1.ConditionTrue
	}
	was := readyCondition(old)
	if was.Status == ready.Status && was.LastTransitionTime != nil {
		ready.LastTransitionTime = was.LastTransitionTime
	}
	others := slices.DeleteFunc(slices.Clone(old.Conditions), func(c fedv1.ClusterCondition) bool {
		return c.Type == common.ClusterReady || c.Type == common.ClusterOffline ||
			c.Type == common.ClusterConfigMalformed
	})
	next = old
	next.Conditions = append([]fedv1.ClusterCondition{ready}, others...)
	next.KubernetesVersion = cmp.Or(version, old.KubernetesVersion)
	changed = was.Status != ready.Status ||
		ptr.Deref(was.Reason, "") != cluster.Reason || ptr.Deref(was.Message, "") != cluster.Message ||
		next.KubernetesVersion != old.KubernetesVersion || len(next.Conditions) != len(old.Conditions)
	return next, changed
}

// readyCondition is the zero condition if there is none.
func readyCondition(status fedv1.KubeFedClusterStatus) fedv1.ClusterCondition {
	for _, condition := range status.Conditions {
		if condition.Type == common.ClusterReady {
			return condition
		}
	}
	return fedv1.ClusterCondition{}
}
