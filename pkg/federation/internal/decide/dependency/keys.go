package dependency

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/kube"
)

// SecretKeys lists keys by the Secret that has them. It is never changed once it is made.
type SecretKeys map[Ref][]string

// RequiredKeys returns the keys of Secrets without which a pod in a namespace does not start.
func RequiredKeys(pod *corev1.PodSpec, namespace string) SecretKeys {
	keys := SecretKeys{}
	require := func(name string, optional *bool, items ...corev1.KeyToPath) {
		if ptr.Deref(optional, false) {
			return
		}
		ref := NewRef(kube.Secrets, namespace, name)
		for _, item := range items {
			keys[ref] = append(keys[ref], item.Key)
		}
	}
	for _, volume := range pod.Volumes {
		if s := volume.Secret; s != nil {
			require(s.SecretName, s.Optional, s.Items...)
		}
		for _, projected := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if s := projected.Secret; s != nil {
				require(s.Name, s.Optional, s.Items...)
			}
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range container.Env {
			if s := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{}).SecretKeyRef; s != nil {
				require(s.Name, s.Optional, corev1.KeyToPath{Key: s.Key})
			}
		}
	}
	return keys
}

// With returns the keys of both, sorted.
func (k SecretKeys) With(other SecretKeys) SecretKeys {
	if len(other) == 0 {
		return k
	}
	all := SecretKeys{}
	maps.Copy(all, k)
	for ref, keys := range other {
		all[ref] = sets.List(sets.New(keys...).Insert(k[ref]...))
	}
	return all
}

// Equal reports whether both list the same keys in the same order.
func (k SecretKeys) Equal(other SecretKeys) bool { return maps.EqualFunc(k, other, slices.Equal) }
