package e2e

import (
	"errors"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

func TestRolloutTriesTheLossOfABindingOnTheCanary(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	withManifest(f.Env, exampleFor(f.Env, "log-agent.yaml"), "propagate", "--all-clusters", "--wait").OK()
	f.EditPropagation(logAgent, func(p *v1alpha1.Propagation) {
		f.SpecYAML(canaryFirst("onFailure: Rollback", "soak: 1h"))(&p.Spec)
	})
	f.WaitReady(logAgent)
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace + "-reader"}}

	f.Host.Delete(binding)
	f.WaitStatus(logAgent, "soaks", func(s *v1alpha1.PropagationStatus) bool {
		return s.Rollout.Phase == v1alpha1.PhaseSoaking
	})
	f.Must(errors.Join(f.canary.Absent(binding), f.later[0].Get(binding)))

	t.Log("an undo gives it back")
	f.CLI("rollout", "undo", logAgent).OK()
	f.WaitStatus(logAgent, "is rolled back", func(s *v1alpha1.PropagationStatus) bool {
		return s.Rollout.Phase == v1alpha1.PhaseRolledBack
	})
	deletes := f.later[0].Writes().Verb("delete")
	f.Must(errors.Join(f.canary.Get(binding), harness.Expect(len(deletes) == 0, "production got%s", deletes)))
}
