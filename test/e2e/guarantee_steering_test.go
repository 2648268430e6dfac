package e2e

import (
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

func TestGuaranteeKeepsARelabelledCanaryInItsSoak(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	f.install(f.agent(), canaryFirst("onFailure: Rollback", "soak: 1h"))
	released := f.release(rolloutV2)
	f.waitWave("canary", v1alpha1.PhaseSoaking)

	f.canary.Register("env=canry")
	f.Eventually("the KubeFedCluster has the label", func() error {
		found := f.Host.Kubectl("get", "kubefedclusters", "-n", f.RegistryNamespace, "-l", "env=canry").OK()
		return containsAll(found, f.canary.Name)
	})
	f.NoWritesSince(released, rolloutQuiet, f.later...)

	t.Log("also after a restart; the edit makes the new controller write a status")
	f.Controller.Restart()
	f.setSoak(2 * time.Hour)
	f.waitWave("canary", v1alpha1.PhaseSoaking)
	f.NoWritesSince(released, rolloutQuiet, f.later...)

	f.setSoak(shortSoak)
	f.waitCanaryFirst(released, rolloutV2)
	f.WaitReady("agent")
}

func TestGuaranteeUsesAPromotionOrAnApprovalOnce(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	f.install(f.agent(), safeRollout+"  - {name: prod, requireApproval: true}\n")
	f.release(rolloutV2)
	f.waitWave("prod", v1alpha1.PhaseAwaitingApproval)
	f.rollout("promote").OK()
	f.WaitReady("agent")

	// The first of these has no consent yet. The second was promoted before, and the third approved.
	for _, image := range []string{rolloutV3, rolloutV2, rolloutV3} {
		released := f.release(image)
		f.waitWave("prod", v1alpha1.PhaseAwaitingApproval)
		f.Must(harness.Expect(time.Since(released) >= shortSoak, "%s skipped its soak", image))
		f.NoWritesSince(released, 0, f.later...)
		f.rollout("approve").OK()
		f.waitCanaryFirst(released, image)
		f.WaitReady("agent")
	}
}

func TestGuaranteeReturnsAClusterThatMissedAnUndo(t *testing.T) {
	f := newRolloutFleet(t, 3, 1)
	cutOff := f.later[1]
	f.install(f.agent(), safeRollout)
	f.complete(rolloutV2)
	cutOff.Proxy.Refuse()
	f.WaitCluster("agent", cutOff.Name, v1alpha1.StateUnknown, "")

	undone := time.Now()
	f.Contains(f.rollout("undo").Exits(0).Stderr, "cluster "+cutOff.Name+" cannot move")
	f.waitRunning(rolloutV1, f.canary, f.later[0])
	f.Contains(f.WaitPhase("agent", v1alpha1.PhaseRollingBack).Status.Rollout.Message, cutOff.Name)

	f.setSoak(time.Hour)
	f.release(rolloutV3)
	f.waitWave("canary", v1alpha1.PhaseSoaking)
	// Only the host remembers the undo now.
	f.Controller.Kill()
	cutOff.Heal()
	f.Controller.Restart()
	f.waitRunning(rolloutV1, cutOff)
	for _, m := range f.later {
		f.waitSent(m, undone, rolloutV1)
	}
}

func TestGuaranteeSaysWhatAnUndoCannotMove(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	f.install(f.agent(), safeRollout)
	f.complete(rolloutV2)
	f.pauseClusters(f.Members...)

	undone := time.Now()
	result := f.rollout("undo").Exits(1)
	f.Contains(result.Stderr, "m1", "m2", "paused")
	message := f.WaitPhase("agent", v1alpha1.PhaseRollingBack).Status.Rollout.Message
	f.Contains(message, "m1", "m2", v1alpha1.AnnotationPaused)
	f.NoWritesSince(undone, rolloutQuiet, f.Members...)

	f.resumeClusters(f.Members...)
	f.waitRolledBack(rolloutV1)
}
