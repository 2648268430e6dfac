package e2e

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// containerOverride is a spec that sets fields of the agent's container in the clusters with some labels.
func containerOverride(labels, fields string) string {
	return "overrides: [{clusterSelector: {matchLabels: {" + labels + "}}, " +
		"patch: {spec: {template: {spec: {containers: [{name: agent, " + fields + "}]}}}}}]\n"
}

func TestGuaranteeFindsAStandInForAWaveThatSelectsNothing(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	f.install(f.agent(), safeRollout)
	f.EditPropagation("agent", func(p *v1alpha1.Propagation) {
		p.Spec.Rollout.Waves[0].ClusterSelector = harness.Selector("env=canry")
	})
	f.WaitReady("agent")

	f.waitOneTries(f.release(rolloutCrash), rolloutCrash, rolloutV1, f.Members...)
	f.waitRolledBack(rolloutV1)

	t.Log("a good image soaks in the stand-in for as long as the empty wave says")
	f.setSoak(time.Hour)
	released := f.release(rolloutV2)
	f.waitWave("remaining", v1alpha1.PhaseSoaking)
	p := f.WaitCondition("agent", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonStandIn)
	f.setSoak(shortSoak)
	standIn := f.waitInOrder(released, rolloutV2, f.Members...)
	f.Contains(p.Status.Rollout.Message, "cluster "+standIn.Name, "no earlier wave has tried")
	f.WaitReady("agent")
}

func TestGuaranteeFindsAStandInForACanaryWithAPinnedImage(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	f.install(f.agent(), safeRollout+containerOverride("env: canary", "image: '"+rolloutV1+"'"))

	released := f.release(rolloutCrash)
	f.waitOneTries(released, rolloutCrash, rolloutV1, f.later...)
	f.waitRolledBack(rolloutV1)
	f.Must(sent(f.canary, released))
}

func TestGuaranteeFindsAStandInForAnOverrideThatTheCanaryDoesNotGet(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	f.install(f.agent(), safeRollout+containerOverride("env: prod", "args: [--good]"))
	for _, m := range f.Members {
		m.Nodes.SetHook(func(_ *corev1.Pod, container corev1.Container, b *fleet.Behavior) {
			b.Crash = slices.Contains(container.Args, "--bad")
		})
	}

	// The controller is down meanwhile, so that the image and the override make one revision.
	f.Controller.Kill()
	released := time.Now()
	spec := safeRollout + containerOverride("env: prod", "args: [--bad]")
	f.Propagate(f.NewDaemonSet("agent", rolloutV2), f.SpecYAML(spec))
	f.Controller.Restart()

	standIn := f.waitOneTries(released, rolloutV2, rolloutV1, f.later...)
	f.waitRolledBack(rolloutV1)
	f.waitSent(f.canary, released, rolloutV2, rolloutV1)
	f.Contains(standIn.WaitImage("agent", rolloutV1).Spec.Template.Spec.Containers[0].Args[0], "--good")
}

func TestGuaranteeFindsAStandInForACanaryWithItsOwnConfigMap(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	f.canary.Apply(&corev1.ConfigMap{ObjectMeta: f.Meta("config"), Data: map[string]string{"mode": "own"}})
	base := f.agent()
	f.configure(base)
	f.install(base, safeRollout)

	f.setConfig("bad")
	f.waitRolledBack(rolloutV1)
	gotBad := func(write fleet.AuditEvent) bool {
		var config corev1.ConfigMap
		f.Must(json.Unmarshal(write.Body, &config))
		return config.Data["mode"] == "bad"
	}
	var tried []string
	for _, m := range f.later {
		f.Must(f.hasConfig(m, "good"))
		m.WaitRolledOut("agent")
		if len(m.Writes().Of("configmaps").Where(gotBad)) > 0 {
			tried = append(tried, m.Name)
		}
	}
	f.Must(harness.Expect(len(tried) == 1, "%v were sent the bad configuration, want one stand-in", tried))
	f.Must(f.hasConfig(f.canary, "own"))
}

func TestGuaranteeStagesAnEditOfIgnoreFields(t *testing.T) {
	const ignored = "ignoreFields: ['spec.template.spec.containers[name=agent].image']\n"
	installs := map[string]func(*rolloutFleet, *appsv1.DaemonSet){
		"ignored under the rollout": func(f *rolloutFleet, base *appsv1.DaemonSet) {
			f.install(base, safeRollout+ignored)
		},
		"ignored before the rollout": func(f *rolloutFleet, base *appsv1.DaemonSet) {
			f.install(base, ignored)
			f.Propagate(base, f.SpecYAML(safeRollout+ignored))
		},
	}
	for name, install := range installs {
		t.Run(name, func(t *testing.T) {
			f := newRolloutFleet(t, 2, 1)
			install(f, f.agent())
			released := f.release(rolloutCrash)
			f.WaitReady("agent")

			f.EditPropagation("agent", func(p *v1alpha1.Propagation) {
				p.Spec.IgnoreFields = []string{"spec.template.spec.containers[name=agnet].image"}
			})
			f.waitRolledBack(rolloutV1)
			f.waitSent(f.canary, released, rolloutCrash, rolloutV1)
			f.canary.WaitRolledOut("agent")
			f.keepImages(released, f.later...)
		})
	}
}
