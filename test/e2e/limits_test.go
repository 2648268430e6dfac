package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

func TestOverridesThatMultiplyAValueAreRefused(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1, Nodes: 1})
	m := e.Members[0]
	e.Host.Apply(settingsOf(e, "info"))
	base := agentWithSettings(e, "agent", "example.com/agent:1")
	base.Spec.Template.Spec.Containers[0].Args = []string{strings.Repeat("x", 100_000)}
	e.Propagate(base)
	e.WaitReady("agent")
	since := time.Now()

	const args = "/spec/template/spec/containers/0/args"
	operation := fmt.Sprintf("{op: copy, from: %s/0, path: %s/-}", args, args)
	override := "{jsonPatch: [" + strings.Join(slices.Repeat([]string{operation}, 13), ",") + "]}"
	e.EditPropagation("agent", func(p *v1alpha1.Propagation) {
		e.SpecYAML("overrides: [" + strings.Join(slices.Repeat([]string{override}, 60), ",") + "]")(&p.Spec)
	})
	entry := e.WaitCluster("agent", m.Name, v1alpha1.StateFailed, v1alpha1.ReasonInvalidOverride)
	e.Contains(entry.Message, "overrides[0]")
	e.Contains(entry.Message, "copies more than the limit of 256 KiB")
	e.NoWritesSince(since, 100*time.Millisecond, m)

	e.EditPropagation("agent", func(p *v1alpha1.Propagation) { p.Spec.Overrides = nil })
	e.WaitReady("agent")
}
