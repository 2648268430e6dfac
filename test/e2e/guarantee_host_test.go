package e2e

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

func TestGuaranteeRollsOutARestoredHostFromTheFirstWave(t *testing.T) {
	e := harness.New(t, harness.Options{Members: 2, Nodes: 1, PrivateHost: true, Host: bareCluster})
	f := &rolloutFleet{e, e.Members[0], e.Members[1:]}
	f.canary.Register("env=canary")
	f.later[0].Register("env=prod")
	e.Controller = e.StartController()
	e.WaitConnected()
	f.install(f.agent(), safeRollout)
	backup, err := e.Host.Backup()
	e.Must(err)
	f.complete(rolloutV2)

	t.Log("the controller starts after the restore, and production waits for a canary that is out of reach")
	e.Controller.Kill()
	f.canary.Proxy.Refuse()
	restored := time.Now()
	e.Must(e.Host.Restore(e.Ctx, backup))
	e.Controller.Restart()
	f.waitWave("canary", v1alpha1.PhaseProgressing)
	f.keepImages(restored, f.later...)

	t.Log("the old image fails, and the canary returns to what it ran")
	crashOn(rolloutV1, f.canary)
	f.canary.Heal()
	f.waitSent(f.canary, restored, rolloutV1, rolloutV2)
	f.waitRolledBack(rolloutV2)
	f.keepImages(restored, f.later...)

	t.Log("the controller runs during the restore")
	f.canary.Nodes.SetHook(nil)
	f.complete(rolloutV3)
	advance(e, e.Host, 200)
	restored = time.Now()
	e.Must(e.Host.Restore(e.Ctx, backup))
	f.waitCanaryFirst(restored, rolloutV1)
	f.Contains(e.Controller.Log(), "The host was restored")
	f.WaitReady("agent")
	f.waitCanaryFirst(f.release(rolloutV2), rolloutV2)
}

func (f *rolloutFleet) deleteControllerRevisions() {
	f.T.Helper()
	revisions := f.Host.Client.AppsV1().ControllerRevisions(f.Namespace)
	for _, label := range []string{v1alpha1.LabelRevisionOf, v1alpha1.LabelStateOf} {
		f.Must(revisions.DeleteCollection(f.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: label}))
	}
}

func TestGuaranteeRollsBackAgainAfterARestoreWithoutStatus(t *testing.T) {
	for name, keepRevisions := range map[string]bool{"with its revisions": true, "without them": false} {
		t.Run(name, func(t *testing.T) {
			f := newRolloutFleet(t, 2, 1)
			f.install(f.agent(), safeRollout)
			released := f.release(rolloutCrash)
			f.waitRolledBack(rolloutV1)
			f.canary.WaitRolledOut("agent")

			f.Controller.Kill()
			revisions := waitHistory(f.Env, "agent", 2)
			f.EditPropagation("agent", func(p *v1alpha1.Propagation) { p.Finalizers = nil })
			f.DeletePropagation("agent")
			f.WaitDeleted("agent")
			f.deleteControllerRevisions()
			if keepRevisions {
				// A backup tool makes new objects, and drops the references to owners that no longer exist.
				for _, revision := range revisions {
					revision.ObjectMeta = metav1.ObjectMeta{
						Name: revision.Name, Labels: revision.Labels, Annotations: revision.Annotations,
					}
					client := f.Host.Client.AppsV1().ControllerRevisions(f.Namespace)
					_, err := client.Create(f.Ctx, &revision, metav1.CreateOptions{})
					f.Must(err)
				}
			}
			f.Propagate(f.NewDaemonSet("agent", rolloutCrash), f.SpecYAML(safeRollout))
			f.Controller.Restart()

			f.waitRolledBack(rolloutV1)
			f.canary.WaitRolledOut("agent")
			f.keepImages(released, f.later...)
			f.Must(sent(f.canary, released, rolloutCrash, rolloutV1, rolloutCrash, rolloutV1))
		})
	}
}

func TestGuaranteeRollsBackAndRepairsWithoutControllerRevisions(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	base := f.agent()
	f.configure(base)
	f.install(base, safeRollout)
	for _, m := range f.Members {
		m.Nodes.SetHook(nil)
	}

	// A controller that ran meanwhile would store the revisions again from its memory.
	f.Controller.Kill()
	f.deleteControllerRevisions()
	released := f.release(rolloutCrash)
	f.Controller.Restart()
	f.waitRolledBack(rolloutV1)
	f.waitSent(f.canary, released, rolloutCrash, rolloutV1)
	f.keepImages(released, f.later...)

	f.deleteCopies(f.Members...)
	f.waitRunning(rolloutV1, f.Members...)
	f.waitSent(f.canary, released, rolloutCrash, rolloutV1, rolloutV1)
	for _, m := range f.later {
		f.Must(errors.Join(sent(m, released, rolloutV1), f.hasConfig(m, "good")))
	}
}

func TestGuaranteeRefreshesPullSecretsOnACapturedRevision(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	base := f.agent()
	base.Spec.Template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}}
	f.putSecret("pull", "token=1")
	f.install(base, canaryFirst("onFailure: Rollback", "soak: 1h"))
	pods := f.later[0].PodUIDs("agent")

	f.Controller.Kill()
	f.deleteControllerRevisions()
	f.release(rolloutV2)
	f.Controller.Restart()
	f.waitWave("canary", v1alpha1.PhaseSoaking)

	f.putSecret("pull", "token=2")
	f.waitSecret("pull", "token=2", f.Members...)
	f.Must(podsKept(f.Env, f.later[0], "agent", pods))
}
