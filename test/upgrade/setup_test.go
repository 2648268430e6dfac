package upgrade

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

//go:embed testdata/agent.yaml
var agentTemplate string

const (
	everywhere = "placement: {clusterSelector: {}}"
	canaryWave = "{name: canary, clusterSelector: {matchLabels: {env: canary}}"
	rollsBack  = "rollout: {settle: 0s, onFailure: Rollback, waves: [" + canaryWave + "}]}"
	policies   = "conflictPolicy: Adopt, ignoreFields: ['spec.template.spec.containers[name=agent].resources']"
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
	"rolled-back": rollsBack,
	"halted":      "rollout: {settle: 0s, waves: [" + canaryWave + "}]}",
	"held":        "maxRemovals: 0",
	"orphaned":    rollsBack,
	// The release stored neither policy in a revision. The members have tuned the ignored field of these.
	"tuned":             policies,
	"tuned-in-waves":    policies + ", " + rollsBack,
	"tuned-rolled-back": policies + ", " + rollsBack,
}

var tuned = []string{"tuned", "tuned-in-waves", "tuned-rolled-back"}

// tunedMemory is what the members request for an agent, in place of what its base does.
var tunedMemory = resource.MustParse("64Mi")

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
	for _, name := range tuned {
		for _, m := range e.Members {
			m.EditDaemonSet(name, func(ds *appsv1.DaemonSet) {
				ds.Spec.Template.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = tunedMemory
			})
		}
	}
	for _, name := range tuned {
		waitRunning(e, name, "1", e.Members...)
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
		"orphaned": "2", "tuned-in-waves": "2", "tuned-rolled-back": "2-crash",
	} {
		e.CLI("propagate", "-f", "-").Input(agentManifest(e, name, version)).OK()
	}
	e.Controller.Restart()
	e.EditPropagation("held", func(p *v1alpha1.Propagation) { p.Spec.Placement.Exclude = []string{prod.Name} })

	for _, name := range []string{"updated", "undone", "orphaned", "tuned-in-waves"} {
		waitRunning(e, name, "2", e.Members...)
		e.WaitReady(name)
	}
	e.CLI("rollout", "undo", "undone").OK()
	waitRunning(e, "undone", "1", e.Members...)
	e.WaitPhase("soaking", v1alpha1.PhaseSoaking)
	e.WaitPhase("waiting", v1alpha1.PhaseAwaitingApproval)
	for _, name := range []string{"rolled-back", "tuned-rolled-back"} {
		e.WaitPhase(name, v1alpha1.PhaseRolledBack)
		waitRunning(e, name, "1", canary)
	}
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
