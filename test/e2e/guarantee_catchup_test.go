package e2e

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

func TestGuaranteeLetsOnePausedClusterCatchUpFirst(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	f.install(f.agent(), safeRollout)
	crashOn(rolloutV2, f.later...)
	f.pauseClusters(f.later...)
	released := f.release(rolloutV2)
	f.WaitPhase("agent", v1alpha1.PhaseComplete)

	f.resumeClusters(f.later...)
	first := f.waitOneTries(released, rolloutV2, rolloutV1, f.later...)
	f.Contains(f.WaitCluster("agent", first.Name, v1alpha1.StateFailed, "").Message, "keeps crashing")
	f.WaitCondition("agent", v1alpha1.ConditionStalled, metav1.ConditionTrue, "")
	f.Must(sent(f.canary, released, rolloutV2))

	t.Log("once the cause is gone, a retry again starts with one")
	for _, m := range f.later {
		m.Nodes.SetHook(nil)
	}
	retried := time.Now()
	f.rollout("retry").OK()
	f.waitInOrder(retried, rolloutV2, f.later...)
	f.WaitReady("agent")
}

// taggedFleet is a fleet of three whose clusters each take the image's tag from a label.
func taggedFleet(t *testing.T) *rolloutFleet {
	f := newRolloutFleet(t, 3, 1)
	f.setTag("1")
	f.install(f.agent(), safeRollout+containerOverride("", "image: 'example.com/agent:{{cluster.labels.tag}}'"))
	return f
}

func (f *rolloutFleet) setTag(tag string) {
	f.T.Helper()
	f.canary.Register("env=canary", "tag="+tag)
	for _, m := range f.later {
		m.Register("env=prod", "tag="+tag)
	}
}

func (f *rolloutFleet) deleteCopies(clusters ...*harness.Cluster) {
	f.T.Helper()
	for _, c := range clusters {
		c.Delete(&appsv1.DaemonSet{ObjectMeta: f.Meta("agent")})
	}
}

func TestGuaranteeStagesAnImageThatComesFromAClusterLabel(t *testing.T) {
	f := taggedFleet(t)
	f.rollout("pause").OK()
	relabelled := time.Now()
	f.setTag("2-crash")
	for _, m := range f.Members {
		f.WaitCluster("agent", m.Name, "", v1alpha1.ReasonPaused)
	}
	f.NoWritesSince(relabelled, rolloutQuiet, f.Members...)

	f.rollout("resume").OK()
	f.waitOneTries(relabelled, rolloutCrash, rolloutV1, f.Members...)
}

func TestGuaranteeKeepsTheGrantOfACopyDeletedWhileTheControllerIsDown(t *testing.T) {
	f := taggedFleet(t)
	f.rollout("pause").OK()
	f.Controller.Kill()
	stopped := time.Now()
	f.setTag("2-crash")
	f.deleteCopies(f.later...)
	f.Controller.Restart()
	for _, m := range f.later {
		f.waitSent(m, stopped, rolloutV1)
	}
	f.waitRunning(rolloutV1, f.later...)
	f.Must(sent(f.canary, stopped))

	t.Log("without a pause, a missing copy is still no reason to skip the queue")
	f.Controller.Kill()
	f.deleteCopies(f.later...)
	f.EditPropagation("agent", func(p *v1alpha1.Propagation) {
		delete(p.Annotations, v1alpha1.AnnotationRolloutPaused)
	})
	f.Controller.Restart()
	f.WaitCondition("agent", v1alpha1.ConditionStalled, metav1.ConditionTrue, "")
	f.waitRunning(rolloutV1, f.Members...)
	crashes := func(c harness.ImageChange) bool { return c.Image == rolloutCrash }
	f.Consistently("one cluster has tried the new tag", rolloutQuiet, func() error {
		var tried []string
		for _, m := range f.Members {
			if slices.ContainsFunc(m.ImageChanges("agent", stopped), crashes) {
				tried = append(tried, m.Name)
			}
		}
		return harness.Expect(len(tried) == 1, "%v have", tried)
	})
}

func TestGuaranteeGivesANewClusterItsFirstCopyUnderAPause(t *testing.T) {
	e := harness.New(t, harness.Options{Members: 3, Nodes: 1})
	f := &rolloutFleet{e, e.Members[0], e.Members[1:]}
	f.canary.Register("env=canary")
	e.Controller = e.StartController()
	f.install(f.agent(), safeRollout)
	f.rollout("pause").OK()
	paused := time.Now()
	f.later[0].Register("env=prod")
	f.waitRunning(rolloutV1, f.later[0])

	t.Log("while a change waits, the first copy is of the last good revision")
	f.release(rolloutCrash)
	f.WaitPhase("agent", v1alpha1.PhasePaused)
	f.later[1].Register("env=prod")
	f.waitRunning(rolloutV1, f.later[1])
	f.Must(sent(f.canary, paused))

	t.Log("and the rollback of that change leaves it")
	resumed := time.Now()
	f.rollout("resume").OK()
	f.waitRolledBack(rolloutV1)
	f.NoWritesSince(resumed, rolloutQuiet, f.later...)
	for _, m := range f.later {
		f.Must(sent(m, paused, rolloutV1))
	}
}
