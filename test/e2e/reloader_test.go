package e2e

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

func addVariable(name string) func(*appsv1.DaemonSet) {
	return func(ds *appsv1.DaemonSet) {
		container := &ds.Spec.Template.Spec.Containers[0]
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: "da39a3ee5e6b4b0d"})
	}
}

func addPodAnnotation(key string) func(*appsv1.DaemonSet) {
	return func(ds *appsv1.DaemonSet) { metav1.SetMetaDataAnnotation(&ds.Spec.Template.ObjectMeta, key, "1") }
}

func TestAReloadersRestartCompletes(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1, Nodes: 3})
	m := e.Members[0]
	e.Propagate(e.NewDaemonSet("agent", rolloutV1))
	e.WaitReady("agent")
	var reloaded *appsv1.DaemonSet
	quietSince := waitAtRest(e, m)
	for _, reload := range []func(*appsv1.DaemonSet){
		addVariable("STAKATER_TLS_SECRET"),
		addPodAnnotation("reloader.stakater.com/last-reloaded-from"),
		addPodAnnotation("wave.pusher.com/config-hash"),
	} {
		old := m.PodUIDs("agent")
		reloaded = m.EditDaemonSet("agent", reload)
		e.Eventually("every pod is replaced", func() error {
			isNew := func(uid types.UID) bool { return !slices.Contains(old, uid) }
			left := slices.DeleteFunc(m.PodUIDs("agent"), isNew)
			return harness.Expect(len(left) == 0, "%d are not", len(left))
		})
		m.WaitRolledOut("agent")
	}
	e.NoWritesSince(quietSince, rolloutQuiet, m)

	t.Log("other drift is repaired, and the stamps stay")
	m.EditDaemonSet("agent", func(ds *appsv1.DaemonSet) { ds.Spec.MinReadySeconds = 30 })
	waitCopyLike(e, m, "the edit is undone", reloaded)

	t.Log("an unknown stamp is drift, and status says so until the pods are restarted")
	m.EditDaemonSet("agent", addVariable("RELOADED_AT"))
	waitCopyLike(e, m, "the variable is taken out", reloaded)
	e.Contains(e.WaitCluster("agent", m.Name, v1alpha1.StateReady, "RestartUndone").Message, "RELOADED_AT")
	m.Kubectl("rollout", "restart", "daemonset/agent", "-n", reloaded.Namespace).OK()
	e.WaitStatus("agent", "has no note", func(s *v1alpha1.PropagationStatus) bool {
		entry := harness.ClusterIn(s, m.Name)
		return entry.State == v1alpha1.StateReady && entry.Reason == ""
	})
}
