package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/fleet"
)

func TestGuaranteeRollsBackACompletedRevisionThatKillsItsNodes(t *testing.T) {
	f := newRolloutFleet(t, 2, 2)
	f.install(f.agentUpdating("100%"), safeRollout)
	released := f.release(rolloutV2)
	f.WaitReady("agent")

	// A delay in the image's name would race with the end of the rollout.
	for _, m := range f.Members {
		for _, pod := range f.waitPodsOfImage(m, rolloutV2, 2) {
			f.Must(m.Nodes.SetBehavior(&pod, fleet.Behavior{KillNode: true}))
		}
	}
	f.Contains(f.waitRolledBack(rolloutV1).Status.Rollout.Message, v1alpha1.ReasonNodesLost)
	f.WaitCondition("agent", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonRolledBack)
	for _, m := range f.Members {
		f.waitSent(m, released, rolloutV2, rolloutV1)
	}
}

func TestGuaranteeGoesOnPastATerminatingNamespace(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	stuck, healthy := f.later[0], f.later[1]
	f.install(f.agent(), safeRollout)
	obstacle := &corev1.ConfigMap{ObjectMeta: f.Meta("obstacle")}
	obstacle.Finalizers = []string{"example.com/hold"}
	stuck.Apply(obstacle)
	// The namespace controller of a shared cluster would otherwise retry until the last test ends.
	t.Cleanup(func() { stuck.Edit(obstacle, func() { obstacle.Finalizers = nil }) })
	stuck.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}})
	f.WaitCluster("agent", stuck.Name, "", v1alpha1.ReasonNamespaceTerminating)

	released := f.release(rolloutV2)
	f.WaitPhase("agent", v1alpha1.PhaseComplete)
	f.WaitCluster("agent", stuck.Name, "", v1alpha1.ReasonNamespaceTerminating)
	f.WaitCondition("agent", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonNamespaceTerminating)
	f.waitRunning(rolloutV2, f.canary, healthy)
	f.Must(sent(f.canary, released, rolloutV2))
	f.Must(sent(healthy, released, rolloutV2))
}
