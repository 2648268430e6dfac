package e2e

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// soakingFleet is a canary of three nodes in the long soak of a new image.
func soakingFleet(t *testing.T, edit func(*corev1.PodSpec)) *rolloutFleet {
	f := newRolloutFleet(t, 1, 3)
	base := f.agentUpdating("100%")
	edit(&base.Spec.Template.Spec)
	f.install(base, canaryFirst("", "soak: 1h"))
	f.release(rolloutV2)
	f.waitWave("canary", v1alpha1.PhaseSoaking)
	return f
}

// nothingFails watches for longer than it takes to confirm that a silent node is lost.
func (f *rolloutFleet) nothingFails(period time.Duration) {
	f.T.Helper()
	f.Consistently("no cluster fails", period, func() error {
		p, err := f.Propagation("agent")
		return errors.Join(err, harness.Expect(p.Status.Summary.Failed == 0, "status is %+v", p.Status.Clusters))
	})
}

func TestVerdictOnReboots(t *testing.T) {
	f := soakingFleet(t, func(pod *corev1.PodSpec) {
		pod.Containers = append(pod.Containers,
			corev1.Container{Name: "second", Image: rolloutV1}, corev1.Container{Name: "third", Image: rolloutV1})
	})
	nodes := f.canary.Nodes.Names()
	f.Must(f.canary.Nodes.Reboot(f.Ctx, nodes[0]))
	f.Eventually("each of the three containers has restarted", func() error {
		var restarts int32
		for _, pod := range f.canary.Pods("agent") {
			for _, s := range pod.Status.ContainerStatuses {
				restarts += s.RestartCount
			}
		}
		return harness.Expect(restarts == 3, "there are %d restarts", restarts)
	})
	f.WaitCluster("agent", "m1", v1alpha1.StateReady, "")
	f.nothingFails(rolloutQuiet)
	f.waitWave("canary", v1alpha1.PhaseSoaking)

	t.Log("a second node's reboot is no coincidence")
	f.Must(f.canary.Nodes.Reboot(f.Ctx, nodes[1]))
	f.Contains(f.WaitCluster("agent", "m1", v1alpha1.StateFailed, v1alpha1.ReasonNodesLost).Message, "rebooted")
}

func TestVerdictExcusesAGracefulShutdown(t *testing.T) {
	f := soakingFleet(t, func(*corev1.PodSpec) {})
	node := f.canary.Nodes.Names()[0]
	f.Must(f.canary.Nodes.Shutdown(f.Ctx, node))
	f.nothingFails(fleet.QuickTimings.NodeGrace + 5*time.Second)
	f.Contains(f.WaitCluster("agent", "m1", v1alpha1.StateReady, "").Message, "excused", node)
	f.waitWave("canary", v1alpha1.PhaseSoaking)
}

func TestVerdictBlamesAPodThatKillsItsNode(t *testing.T) {
	f := newRolloutFleet(t, 1, 2)
	f.install(f.agentUpdating("100%"), canaryFirst("", "soak: 1h"))
	f.release("example.com/agent:2-kill-node-after-1s")
	failed := f.WaitCluster("agent", "m1", v1alpha1.StateFailed, v1alpha1.ReasonNodesLost)
	f.Contains(failed.Message, "under the new pod")
}

func TestVerdictWaitsForARateLimitedPull(t *testing.T) {
	f := newRolloutFleet(t, 1, 1)
	f.install(f.agent(), canaryFirst("onFailure: Rollback", ""))
	const image = "example.com/agent:2-ratelimited"
	f.release(image)
	f.Eventually("the back-off is reported with its cause", func() error {
		entry := f.WaitCluster("agent", "m1", v1alpha1.StateProgressing, v1alpha1.ReasonPodsUnavailable)
		return containsAll(entry.Message, "ImagePullBackOff", "429 Too Many Requests", "pull rate limit")
	})
	f.nothingFails(rolloutQuiet)
	f.Must(f.canary.Nodes.SetBehavior(&f.waitPodsOfImage(f.canary, image, 1)[0], fleet.Behavior{}))
	f.WaitReady("agent")
	f.requireImage(image, f.canary)
}

func TestVerdictLetsASurgePassADeadNode(t *testing.T) {
	for name, tolerations := range map[string][]corev1.Toleration{
		"tainted out": nil, "tolerated": {{Operator: corev1.TolerationOpExists}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRolloutFleet(t, 1, 3)
			base := f.agentUpdating("0")
			base.Spec.UpdateStrategy.RollingUpdate.MaxSurge = new(intstr.FromInt32(1))
			base.Spec.Template.Spec.Tolerations = tolerations
			f.install(base, canaryFirst("", ""))
			f.Must(f.canary.Nodes.SetReady(f.Ctx, false, f.canary.Nodes.Names()[0]))
			const image = "example.com/agent:2-ready-after-1s"
			f.release(image)
			f.canary.WaitImage("agent", image)
			var blocked bool
			f.WaitStatus("agent", "is complete", func(s *v1alpha1.PropagationStatus) bool {
				blocked = blocked || harness.ClusterIn(s, "m1").Reason == v1alpha1.ReasonBlockedByDeadNodes
				return s.Rollout.Phase == v1alpha1.PhaseComplete
			})
			f.Must(harness.Expect(!blocked, "the cluster read as blocked while Kubernetes went on"))
		})
	}
}

func TestVerdictOnAClusterOfDeadNodes(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1, Nodes: 2})
	m := e.Members[0]
	e.Propagate(e.NewDaemonSet("agent", rolloutV1))
	e.WaitReady("agent")
	e.Must(m.Nodes.SetReady(e.Ctx, false, m.Nodes.Names()...))
	e.WaitCluster("agent", "m1", v1alpha1.StateProgressing, v1alpha1.ReasonAllNodesNotReady)

	t.Log("a new copy has no pod on them to tell by, and one for other nodes is not held up")
	elsewhere := e.NewDaemonSet("elsewhere", rolloutV1)
	elsewhere.Spec.Template.Spec.NodeSelector["gpu"] = "true"
	for _, base := range []*appsv1.DaemonSet{e.NewDaemonSet("late", rolloutV1), elsewhere} {
		e.Propagate(base)
	}
	e.WaitCluster("late", "m1", v1alpha1.StateProgressing, v1alpha1.ReasonAllNodesNotReady)
	e.WaitCluster("elsewhere", "m1", v1alpha1.StateReady, v1alpha1.ReasonNoEligibleNodes)

	e.Must(m.Nodes.SetReady(e.Ctx, true, m.Nodes.Names()...))
	e.WaitReady("agent")
	e.WaitReady("late")
}

func TestVerdictShowsRestartsAfterARollout(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1, Nodes: 1})
	m := e.Members[0]
	m.Nodes.SetTimings(fleet.RealTimings)
	e.Propagate(e.NewDaemonSet("agent", rolloutV1))
	e.WaitReady("agent")
	pod := m.Pods("agent")[0]
	e.Must(m.Nodes.SetBehavior(&pod, fleet.Behavior{Crash: true, CrashAfter: 5 * time.Second}))
	entry := e.WaitCluster("agent", "m1", v1alpha1.StateReady, v1alpha1.ReasonRestarting)
	e.Contains(entry.Message, pod.Name, "1 restart", "exit code 1")

	t.Log("a pod that takes its place has no restarts to show")
	m.Delete(&pod)
	e.WaitStatus("agent", "has nothing to tell", func(s *v1alpha1.PropagationStatus) bool {
		entry := harness.ClusterIn(s, "m1")
		return entry.State == v1alpha1.StateReady && entry.Reason == "" && entry.Message == ""
	})
}
