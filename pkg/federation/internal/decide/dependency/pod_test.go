package dependency

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

func TestEveryWayThatAPodRefersToAnObject(t *testing.T) {
	type need int
	const (
		required need = iota
		optional
		// asMarked is optional if the reference says so. OPTIONAL stands for that field.
		asMarked
	)
	for name, tc := range map[string]struct {
		spec string
		res  kube.Resource
		need need
	}{
		"its account":               {"serviceAccountName: a", kube.ServiceAccounts, required},
		"its account, the old way":  {"serviceAccount: a", kube.ServiceAccounts, required},
		"the new way outranks that": {"serviceAccountName: a, serviceAccount: b", kube.ServiceAccounts, required},
		"its priority":              {"priorityClassName: a", kube.PriorityClasses, required},
		"a pull Secret":             {"imagePullSecrets: [{name: a}]", kube.Secrets, optional},
		"a ConfigMap volume": {
			"volumes: [{emptyDir: {}}, {configMap: {name: a, OPTIONAL}}]", kube.ConfigMaps, asMarked,
		},
		"a Secret volume": {"volumes: [{secret: {secretName: a, OPTIONAL}}]", kube.Secrets, asMarked},
		"the Secret of a CSI volume": {
			"volumes: [{csi: {}}, {csi: {nodePublishSecretRef: {name: a}}}]", kube.Secrets, required,
		},
		"a projected ConfigMap": {
			"volumes: [{projected: {sources: [{configMap: {name: a, OPTIONAL}}]}}]", kube.ConfigMaps, asMarked,
		},
		"a projected Secret": {
			"volumes: [{projected: {sources: [{}, {secret: {name: a, OPTIONAL}}]}}]", kube.Secrets, asMarked,
		},
		"a variable from a ConfigMap": {
			"containers: [{env: [{valueFrom: {configMapKeyRef: {name: a, OPTIONAL}}}]}]", kube.ConfigMaps, asMarked,
		},
		"a variable from a Secret": {
			"containers: [{}, {env: [{valueFrom: {secretKeyRef: {name: a, OPTIONAL}}}]}]", kube.Secrets, asMarked,
		},
		"all of a ConfigMap": {
			"containers: [{envFrom: [{configMapRef: {name: a, OPTIONAL}}]}]", kube.ConfigMaps, asMarked,
		},
		"all of a Secret": {
			"containers: [{envFrom: [{secretRef: {name: a, OPTIONAL}}]}]", kube.Secrets, asMarked,
		},
		"from an init container": {
			"initContainers: [{envFrom: [{secretRef: {name: a, OPTIONAL}}]}]", kube.Secrets, asMarked,
		},
	} {
		t.Run(name, func(t *testing.T) {
			ref := NewRef(tc.res, "ns", "a")
			for _, marked := range []string{"null", "false", "true"} {
				spec := podSpec(strings.ReplaceAll(tc.spec, "OPTIONAL", "optional: "+marked))
				needs := must(Discover(Pool{}, Query{Namespace: "ns", Pods: []*corev1.PodSpec{spec}, Secrets: v1alpha1.SecretsAll}))
				pull := strings.HasPrefix(tc.spec, "imagePullSecrets")
				want := Need{Ref: ref, Copy: true, Mentioned: true, Pull: pull}
				want.Required = tc.need == required || (tc.need == asMarked && marked != "true")
				if !slices.Equal(needs, []Need{want}) {
					t.Errorf("with optional: %s, got %q, want %q", marked, describe(needs), describe([]Need{want}))
				}
				if !Uses(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}, Spec: *spec}, ref) {
					t.Errorf("with optional: %s, the pod does not use %s", marked, ref)
				}
			}
		})
	}
}

func TestUses(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}, Spec: *podSpec("volumes: [{configMap: {name: a}}]"),
	}
	for name, tc := range map[string]struct {
		ref  Ref
		want bool
	}{
		"the object that it names":     {NewRef(kube.ConfigMaps, "ns", "a"), true},
		"not one of another name":      {NewRef(kube.ConfigMaps, "ns", "b"), false},
		"not one of another kind":      {NewRef(kube.Secrets, "ns", "a"), false},
		"not one in another namespace": {NewRef(kube.ConfigMaps, "other", "a"), false},
	} {
		if got := Uses(pod, tc.ref); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
