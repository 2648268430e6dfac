package upgrade

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

//go:embed testdata/agent.yaml
var agentTemplate string

const (
	everywhere = "placement: {clusterSelector: {}}"
	canaryWave = "{name: canary, clusterSelector: {matchLabels: {env: canary}}"
	overrides  = `overrides: [
		{clusterSelector: {matchLabels: {env: prod}}, registry: mirror.example.com},
		{target: {kind: ConfigMap, name: overridden}, patch: {data: {cluster: "{{cluster.name}}"}}}]`
)

// specs has the fields of a Propagation for each state that the release leaves behind.
var specs = map[string]string{
	"updated":     "",
	"overridden":  overrides,
	"adopted":     "conflictPolicy: Adopt",
	"undone":      "",
	"soaking":     "rollout: {settle: 0s, waves: [" + canaryWave + "}]}",
	"waiting":     "rollout: {settle: 0s, waves: [" + canaryWave + "}]}",
	"rolled-back": "rollout: {settle: 0s, onFailure: Rollback, waves: [" + canaryWave + "}]}",
	"halted":      "rollout: {settle: 0s, waves: [" + canaryWave + "}]}",
	"held":        "maxRemovals: 0",
}

func agentManifest(e *harness.Env, name, version string) string {
	return strings.NewReplacer("AGENT", name, "NAMESPACE", e.Namespace, "VERSION", version).Replace(agentTemplate)
}

// propagate sends a version of an agent with the CLI. The version is in its image and in its ConfigMap.
func propagate(e *harness.Env, name, version string) {
	e.T.Helper()
	const propagation = "{apiVersion: daemonfleet.io/v1alpha1, kind: Propagation, metadata: {name: %s}, spec: {%s, %s}}"
	manifest := agentManifest(e, name, version) + "---\n" + fmt.Sprintf(propagation, name, everywhere, specs[name])
	e.CLI("propagate", "-f", "-").Input(manifest).OK()
}

// setUp brings each Propagation into the state that it is named after, and adds a WarmImage.
func setUp(e *harness.Env) {
	canary, prod := e.Members[0], e.Members[1]
	canary.ApplyYAML(agentManifest(e, "adopted", "0"))
	prod.ApplyYAML(agentManifest(e, "adopted", "1"))
	for name := range specs {
		propagate(e, name, "1")
	}
	e.Host.Apply(e.NewWarmImage("models", "example.com/model:1"))
	for name := range specs {
		e.WaitReady(name)
	}

	// The controller is down meanwhile, so that a new image and a new ConfigMap make one revision.
	e.Must(e.Controller.Terminate(e.Ctx))
	// A soak and an approval would have held up the first revision too.
	e.EditPropagation("soaking", func(p *v1alpha1.Propagation) {
		p.Spec.Rollout.Waves[0].Soak = &metav1.Duration{Duration: time.Hour}
	})
	e.EditPropagation("waiting", func(p *v1alpha1.Propagation) {
		p.Spec.Rollout.Waves = append(p.Spec.Rollout.Waves, v1alpha1.Wave{Name: "prod", RequireApproval: true})
	})
	for name, version := range map[string]string{
		"updated": "2", "undone": "2", "soaking": "2", "waiting": "2", "rolled-back": "2-crash", "halted": "2-missing",
	} {
		e.CLI("propagate", "-f", "-").Input(agentManifest(e, name, version)).OK()
	}
	e.Controller.Restart()
	e.EditPropagation("held", func(p *v1alpha1.Propagation) { p.Spec.Placement.Exclude = []string{prod.Name} })

	waitRunning(e, "updated", "2", e.Members...)
	e.WaitReady("updated")
	waitRunning(e, "undone", "2", e.Members...)
	e.WaitReady("undone")
	e.CLI("rollout", "undo", "undone").OK()
	waitRunning(e, "undone", "1", e.Members...)
	e.WaitPhase("soaking", v1alpha1.PhaseSoaking)
	e.WaitPhase("waiting", v1alpha1.PhaseAwaitingApproval)
	e.WaitPhase("rolled-back", v1alpha1.PhaseRolledBack)
	waitRunning(e, "rolled-back", "1", canary)
	e.WaitPhase("halted", v1alpha1.PhaseHalted)
	e.WaitCluster("held", prod.Name, "", v1alpha1.ReasonRemovalHeld)
	e.WaitWarm("models", v1alpha1.ReasonReady)
}

// waitRunning waits until the members have a version's ConfigMap, and only ready pods of its image.
func waitRunning(e *harness.Env, name, version string, members ...*harness.Cluster) {
	e.T.Helper()
	for _, m := range members {
		m.WaitImage(name, "example.com/agent:"+version)
		m.WaitRolledOut(name)
		config := &corev1.ConfigMap{ObjectMeta: e.Meta(name)}
		err := m.Get(config)
		e.Must(errors.Join(err, harness.Expect(config.Data["version"] == version, "%s has %v", m.Name, config.Data)))
	}
}
