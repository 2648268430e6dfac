package e2e

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

func TestGuaranteeUndoesToWhatAClusterRanIfItMissedTheRevision(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	f.install(f.agent(), safeRollout)
	crashOn(rolloutV2, f.later...)
	f.pauseClusters(f.later...)
	f.release(rolloutV2)
	f.waitRunning(rolloutV2, f.canary)
	f.WaitPhase("agent", v1alpha1.PhaseComplete)
	released := f.release(rolloutV3)
	f.waitRunning(rolloutV3, f.canary)
	f.resumeClusters(f.later...)
	f.WaitReady("agent")

	f.rollout("undo").OK()
	f.WaitPhase("agent", v1alpha1.PhaseRolledBack)
	f.requireImage(rolloutV2, f.canary)
	for _, m := range f.later {
		f.Must(sent(m, released, rolloutV3, rolloutV1))
	}
}

func TestGuaranteeTakesBackAnOptionalConfigMap(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	base, config := f.agent(), &corev1.ConfigMap{ObjectMeta: f.Meta("config")}
	f.configure(base)
	base.Spec.Template.Spec.Containers[0].EnvFrom[0].ConfigMapRef.Optional = new(true)
	f.Host.Delete(config)
	f.install(base, safeRollout)

	released := time.Now()
	f.setConfig("bad")
	f.waitRolledBack(rolloutV1)
	f.Must(f.canary.Absent(config))
	f.canary.WaitRolledOut("agent")
	f.NoWritesSince(released, 0, f.later...)
}

// agentWithRights applies an account, and a role for it that reads ConfigMaps and Secrets.
func (f *rolloutFleet) agentWithRights() *appsv1.DaemonSet {
	f.Host.Apply(&corev1.ServiceAccount{ObjectMeta: f.Meta("agent")})
	f.Host.ApplyYAML(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role,
 metadata: {namespace: %s, name: agent}, rules: [{apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}]}`,
		f.Namespace))
	f.Host.ApplyYAML(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
 metadata: {namespace: %s, name: agent}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: agent},
 subjects: [{kind: ServiceAccount, namespace: %[1]s, name: agent}]}`, f.Namespace))
	base := f.agent()
	base.Spec.Template.Spec.ServiceAccountName = "agent"
	return base
}

// crashWhenGone waits until one of the clusters has lost an object, crashes the agent there, and returns the cluster.
func (f *rolloutFleet) crashWhenGone(object runtime.Object, clusters ...*harness.Cluster) (first *harness.Cluster) {
	f.T.Helper()
	f.Eventually("a cluster does without the object", func() (err error) {
		for _, first = range clusters {
			err = first.Absent(object)
			if err == nil {
				break
			}
		}
		return err
	})
	for _, pod := range first.Pods("agent") {
		f.Must(first.Nodes.SetBehavior(&pod, fleet.Behavior{Crash: true}))
	}
	return first
}

func TestGuaranteeTriesTheLossOfWhatAnAgentReadsThroughTheAPI(t *testing.T) {
	const longSoak = "soak: 15s"
	spec := canaryFirst("onFailure: Rollback", longSoak)
	for name, drop := range map[string]func(*rolloutFleet, *appsv1.DaemonSet) runtime.Object{
		"a Secret that is no longer included": func(f *rolloutFleet, base *appsv1.DaemonSet) runtime.Object {
			f.Host.Apply(&corev1.Secret{ObjectMeta: f.Meta("key"), StringData: map[string]string{"key": "1"}})
			const include = "dependencies: {include: [{apiVersion: v1, kind: Secret, name: key}]}\n"
			f.Propagate(base, f.SpecYAML(include))
			f.WaitReady("agent")
			f.Propagate(base, f.SpecYAML(spec+include))
			f.WaitReady("agent")
			f.EditPropagation("agent", func(p *v1alpha1.Propagation) { p.Spec.Dependencies = nil })
			return &corev1.Secret{ObjectMeta: f.Meta("key")}
		},
		"a ConfigMap that the pods no longer name": func(f *rolloutFleet, base *appsv1.DaemonSet) runtime.Object {
			f.configure(base)
			f.install(base, spec)
			f.Host.EditDaemonSet("agent", func(ds *appsv1.DaemonSet) {
				ds.Spec.Template.Spec.Containers[0].EnvFrom = nil
			})
			return &corev1.ConfigMap{ObjectMeta: f.Meta("config")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRolloutFleet(t, 2, 1)
			object := drop(f, f.agentWithRights())
			f.crashWhenGone(object, f.canary)
			f.Must(f.later[0].Get(object))
			f.waitRolledBack(rolloutV1)
			for _, m := range f.Members {
				f.Must(m.Get(object))
			}
		})
	}
}

func TestGuaranteeFindsAStandInForACanaryThatKeepsWhatIsDropped(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	const include = "dependencies: {include: [{apiVersion: v1, kind: ConfigMap, name: config}]}\n"
	config := &corev1.ConfigMap{ObjectMeta: f.Meta("config")}
	f.canary.Apply(config.DeepCopy())
	f.setConfig("good")
	f.Propagate(f.agent(), f.SpecYAML(include))
	f.WaitReady("agent")
	f.Propagate(f.agent(), f.SpecYAML(canaryFirst("onFailure: Rollback", "soak: 8s")+include))
	f.WaitReady("agent")

	released := time.Now()
	f.EditPropagation("agent", func(p *v1alpha1.Propagation) { p.Spec.Dependencies = nil })
	standIn := f.crashWhenGone(config, f.later...)
	for _, m := range f.later {
		if m != standIn {
			f.NoWritesSince(released, rolloutQuiet, m)
		}
	}
	f.waitRolledBack(rolloutV1)
	f.Must(f.hasConfig(standIn, "good"))
}

func TestGuaranteeRestartsNoPodForTheUndoOfAnotherPropagation(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	base, other := f.agent(), f.NewDaemonSet("other", rolloutV1)
	f.configure(base)
	f.configure(other)
	f.install(base, safeRollout)
	f.install(other, safeRollout)
	f.setConfig("new")
	f.Eventually("the change has reached production", func() error { return f.hasConfig(f.later[0], "new") })
	f.rollout("status").OK()
	f.CLI("rollout", "status", "other").OK()
	before := f.later[0].WaitImage("other", rolloutV1).Generation

	f.rollout("undo").OK()
	f.waitRolledBack(rolloutV1)
	f.WaitCluster("other", f.later[0].Name, "", v1alpha1.ReasonDependencyShared)
	after := f.later[0].WaitImage("other", rolloutV1).Generation
	f.Must(harness.Expect(after == before, "the other copy went from generation %d to %d", before, after))
}

func TestGuaranteeFindsAStandInForACanaryThatAnOverrideRescues(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	f.install(f.agent(), safeRollout)
	for _, m := range f.Members {
		m.Nodes.SetHook(func(_ *corev1.Pod, container corev1.Container, b *fleet.Behavior) {
			b.Crash = container.Image == rolloutV2 && len(container.Args) == 0
		})
	}
	released := f.release(rolloutV2)
	f.waitRolledBack(rolloutV1)

	spec := safeRollout + containerOverride("env: canary", "args: [--compatible]")
	f.Propagate(f.NewDaemonSet("agent", rolloutV2), f.SpecYAML(spec))
	f.waitOneTries(released, rolloutV2, rolloutV1, f.later...)
}

// The ConfigMap is still ours when the DaemonSet is adopted again, so it is not among the objects that are taken over.
func TestACopyThatWasReplacedByHandGetsItsConfigBackInARollback(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	base := f.agent()
	f.configure(base)
	good := f.install(base, "conflictPolicy: Adopt\n"+canaryFirst("onFailure: Rollback", ""))

	f.rollout("pause").OK()
	f.setConfig("bad")
	f.WaitStatus("agent", "a new revision", func(s *v1alpha1.PropagationStatus) bool { return s.Revision != good })
	f.canary.EditDaemonSet("agent", func(ds *appsv1.DaemonSet) { ds.Labels, ds.Annotations = nil, nil })
	f.rollout("resume").OK()

	f.WaitPhase("agent", v1alpha1.PhaseRolledBack)
	f.Must(f.hasConfig(f.canary, "good"))
	f.canary.WaitRolledOut("agent")
}

func TestADeletedCopyComesBackWhileAnotherAgentHasTakenTheirConfigBack(t *testing.T) {
	f := newRolloutFleet(t, 1, 1)
	agent, logger := f.agent(), f.NewDaemonSet("logger", rolloutV1)
	f.configure(agent)
	logger.Spec.Template.Spec.Containers[0].EnvFrom = agent.Spec.Template.Spec.Containers[0].EnvFrom
	first := map[string]string{}
	for _, base := range []*appsv1.DaemonSet{agent, logger} {
		f.Propagate(base)
		first[base.Name] = f.WaitReady(base.Name).Status.Revision
	}
	f.setConfig("newer")
	for name, revision := range first {
		f.WaitStatus(name, "a new revision", func(s *v1alpha1.PropagationStatus) bool { return s.Revision != revision })
		f.WaitReady(name)
	}
	f.rollout("undo").OK()
	f.WaitCluster("logger", f.canary.Name, v1alpha1.StatePending, v1alpha1.ReasonDependencyShared)

	f.canary.Delete(f.NewDaemonSet("logger", rolloutV1))
	f.canary.WaitImage("logger", rolloutV1)
	f.Must(f.hasConfig(f.canary, "good"))
}
