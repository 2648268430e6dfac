package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

// selectNodes makes the base run only on nodes that have the labels, and returns the time just before.
func (f *rolloutFleet) selectNodes(labels ...string) time.Time {
	f.T.Helper()
	before := time.Now()
	f.Host.EditDaemonSet("agent", func(ds *appsv1.DaemonSet) {
		ds.Spec.Template.Spec.NodeSelector = f.NodeSelector()
		for _, label := range labels {
			ds.Spec.Template.Spec.NodeSelector[label] = "true"
		}
	})
	return before
}

// labelNodes gives a label to the first nodes of each cluster.
func (f *rolloutFleet) labelNodes(label string, count int, clusters ...*harness.Cluster) {
	f.T.Helper()
	for _, c := range clusters {
		for _, name := range c.Nodes.Names()[:count] {
			f.Must(c.Nodes.Edit(f.Ctx, name, func(node *corev1.Node) { node.Labels[label] = "true" }))
		}
	}
}

// waitLossHeld waits for a hold of exactly these counts, each written as "m1 2/3".
func (f *rolloutFleet) waitLossHeld(counts ...string) {
	f.T.Helper()
	f.WaitStatus("agent", fmt.Sprint("holds the loss of ", counts), func(s *v1alpha1.PropagationStatus) bool {
		same := func(c v1alpha1.ClusterCoverageLoss, want string) bool {
			return fmt.Sprintf("%s %d/%d", c.Name, c.LostNodes, c.Nodes) == want
		}
		return s.CoverageLoss != nil && slices.EqualFunc(s.CoverageLoss.Clusters, counts, same)
	})
	f.WaitCondition("agent", v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonCoverageLossHeld)
}

// waitCovered waits until the Propagation is Ready with no hold, and the members have these numbers of pods.
func (f *rolloutFleet) waitCovered(pods ...int) {
	f.T.Helper()
	hold := f.WaitReady("agent").Status.CoverageLoss
	f.Must(harness.Expect(hold == nil, "it is Ready with the hold %+v", hold))
	for i, m := range f.Members {
		f.waitPodsOfImage(m, rolloutV1, pods[i])
	}
}

func TestGuaranteeHoldsALossOfNodesBeforeAnyWrite(t *testing.T) {
	f := newRolloutFleet(t, 3, 3)
	f.labelNodes("ssd", 1, f.canary)
	f.install(f.agentUpdating("100%"), safeRollout)

	t.Log("one node of the canary matches")
	edited := f.selectNodes("ssd")
	f.waitLossHeld("m1 2/3", "m2 3/3", "m3 3/3")
	f.NoWritesSince(edited, rolloutQuiet, f.Members...)

	t.Log("no node matches, and a restart keeps the hold")
	f.selectNodes("sdd")
	f.waitLossHeld("m1 3/3", "m2 3/3", "m3 3/3")
	f.Controller.Restart()
	f.Controller.WaitReady()
	f.NoWritesSince(edited, rolloutQuiet, f.Members...)

	t.Log("taking the change back ends the hold")
	f.selectNodes()
	f.waitCovered(3, 3, 3)
	f.NoWritesSince(edited, 0, f.Members...)

	t.Log("so does labelling the nodes, and until then the canary waits for what production would lose")
	f.selectNodes("ssd")
	f.waitLossHeld("m1 2/3", "m2 3/3", "m3 3/3")
	f.labelNodes("ssd", 3, f.canary)
	f.waitLossHeld("m2 3/3", "m3 3/3")
	f.NoWritesSince(edited, rolloutQuiet, f.Members...)
	f.labelNodes("ssd", 3, f.later...)
	f.waitCovered(3, 3, 3)
}

func TestGuaranteeLetsAnApprovedLossOfNodesFollowTheWaves(t *testing.T) {
	f := newRolloutFleet(t, 2, 3)
	f.labelNodes("ssd", 2, f.Members...)
	f.labelNodes("gpu", 1, f.Members...)
	f.install(f.agentUpdating("100%"), canaryFirst("onFailure: Rollback", "soak: 1h"))

	edited := f.selectNodes("ssd")
	f.waitLossHeld("m1 1/3", "m2 1/3")
	f.NoWritesSince(edited, 0, f.Members...)
	f.Contains(f.rollout("approve", "--removals").OK(), "m1", "m2")
	f.waitWave("canary", v1alpha1.PhaseSoaking)
	f.waitPodsOfImage(f.canary, rolloutV1, 2)
	f.NoWritesSince(edited, rolloutQuiet, f.later...)
	f.setSoak(shortSoak)
	f.waitCovered(2, 2)

	t.Log("the approval covers no further loss")
	edited = f.selectNodes("ssd", "gpu")
	f.waitLossHeld("m1 1/2", "m2 1/2")
	f.NoWritesSince(edited, rolloutQuiet, f.Members...)

	t.Log("a higher limit does")
	f.EditPropagation("agent", func(p *v1alpha1.Propagation) {
		p.Spec.Rollout.MaxCoverageLoss = new(intstr.FromString("50%"))
	})
	f.waitCovered(1, 1)
}

func TestGuaranteeCountsAnEmptiedClusterAsARemovalWithoutARollout(t *testing.T) {
	f := newRolloutFleet(t, 3, 2)
	f.labelNodes("ssd", 1, f.Members...)
	f.labelNodes("gpu", 1, f.Members[:2]...)
	f.labelNodes("arm", 1, f.Members[0])
	f.install(f.agent(), "maxRemovals: 1")

	t.Log("a loss of some nodes needs no approval")
	f.selectNodes("ssd")
	f.waitCovered(1, 1, 1)

	t.Log("two clusters that lose all are one too many")
	edited := f.selectNodes("arm")
	f.waitLossHeld("m2 1/1", "m3 1/1")
	f.NoWritesSince(edited, rolloutQuiet, f.Members...)

	t.Log("one is within maxRemovals, and uses it up")
	f.selectNodes("gpu")
	f.waitCovered(1, 1, 0)
	edited = f.selectNodes("arm")
	f.waitLossHeld("m2 1/1")
	f.NoWritesSince(edited, rolloutQuiet, f.Members...)
	f.rollout("approve", "--removals").OK()
	f.waitCovered(1, 0, 0)
}
