package e2e

import (
	"encoding/json"
	"testing"
	"time"
)

func TestGuaranteeCoversTheChangeThatComesWithTheFirstCanaryFlag(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	file := func(image string) string {
		base := f.NewDaemonSet("agent", image)
		base.APIVersion, base.Kind = "apps/v1", "DaemonSet"
		manifest, err := json.Marshal(base)
		f.Must(err)
		return f.File("agent.json", manifest)
	}
	f.CLI("propagate", "-f", file(rolloutV1), "--all-clusters").OK()
	f.WaitReady("agent")

	released := time.Now()
	f.CLI("propagate", "-f", file(rolloutCrash), "--canary", "env=canary", "--soak", shortSoak.String()).OK()
	f.keepImages(released, f.later...)
	f.waitRolledBack(rolloutV1)
	f.keepImages(released, f.later...)
}
