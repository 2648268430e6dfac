package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

func TestDiff(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 3, Nodes: 2})
	strict := e.Members[2]
	rejectSecondVersion(strict, "version 2 is not approved")
	agent := func(password string, pairs ...string) string {
		pull := []string{"      containers:", "      imagePullSecrets: [{name: pull}]\n      containers:"}
		return exampleFor(e, "log-agent.yaml", append(pairs, pull...)...) +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: pull}, stringData: {password: " + password + "}}\n"
	}
	diff := func(manifest string, code int, args ...string) string {
		t.Helper()
		result := withManifest(e, manifest, append([]string{"diff", logAgent}, args...)...).Exits(code)
		if text := result.Stdout + result.Stderr; strings.Contains(text, "s3cr3t") || strings.Contains(text, "czNjcjN0") {
			t.Errorf("a Secret's value is in\n%s", text)
		}
		return result.Stdout + result.Stderr
	}
	e.WaitConnected()
	e.Contains(diff(agent("s3cr3t-1"), 1, "--all-clusters"), "=== m1, m2, m3: 6 objects would change, 0 pods", "create DaemonSet", "create Secret")
	withManifest(e, agent("s3cr3t-1"), "propagate", "--all-clusters", "--wait").OK()
	since := time.Now()

	e.Contains(e.CLI("diff", logAgent).OK(), "=== m1, m2, m3: no change")
	diff(agent("s3cr3t-1"), 0)
	e.Contains(diff(agent("s3cr3t-2"), 1), "update Secret "+e.Namespace+"/pull", "0 pods would restart")
	e.Contains(diff(agent("s3cr3t-1", "log-agent:1", "log-agent:2"), 1),
		"=== m1, m2: 1 object would change, 4 pods would restart", "\n-      - image: example.com/log-agent:1\n+      - image: example.com/log-agent:2\n",
		"=== m3: would not take it (Rejected)", "version 2 is not approved", "2 clusters would change, 0 would not, 1 would refuse")

	t.Log("a file may hold only a dependency, or only the Propagation")
	var reports []struct{ Groups []struct{ PodRestarts int } }
	e.Must(json.Unmarshal([]byte(diff("{apiVersion: v1, kind: ConfigMap, metadata: {name: log-agent}, data: {level: debug}}", 1, "-o", "json")), &reports))
	e.Must(harness.Expect(len(reports[0].Groups) == 1 && reports[0].Groups[0].PodRestarts == 6, "got %+v", reports))
	e.Contains(diff(`{apiVersion: daemonfleet.io/v1alpha1, kind: Propagation, metadata: {name: log-agent}, spec: {placement: {clusters: [m1, m2]}}}`, 1),
		"=== m1, m2: no change", "=== m3: the DaemonSet would be removed", "remove ClusterRole", "1 would lose the DaemonSet")

	e.Contains(diff(agent("s3cr3t-1", "volumeMounts", "volumeMount"), 2), "unknown field")
	e.CLI("diff", "absent").Exits(2)
	e.CLI("diff", "--no-such-flag").Exits(2)
	e.NoWritesSince(since, 100*time.Millisecond, e.Members...)
	e.Must(noUserWrites(e, since, ofThisTest(e)))

	t.Log("drift shows against the current base, and a cluster that cannot be asked hides no other")
	e.EditPropagation(logAgent, func(p *v1alpha1.Propagation) { p.Spec.Suspend = true })
	e.WaitStatus(logAgent, "is suspended", func(*v1alpha1.PropagationStatus) bool { return true })
	e.Members[0].EditDaemonSet(logAgent, func(ds *appsv1.DaemonSet) { ds.Spec.MinReadySeconds = 9 })
	strict.Proxy.Refuse()
	e.Contains(e.CLI("diff", logAgent).Exits(2).Stdout, "-  minReadySeconds: 9", "=== m2: no change", "=== m3: could not be asked")
}

func TestDiffCountsTheNodesThatWouldLoseThePod(t *testing.T) {
	f := newRolloutFleet(t, 2, 3)
	f.labelNodes("fast", 1, f.canary)
	f.labelNodes("fast", 3, f.later...)
	f.install(f.agent(), canaryFirst("", ""))
	f.selectNodes("fast")
	f.waitLossHeld("m1 2/3")
	f.Contains(f.CLI("diff", "agent").Exits(1).Stdout,
		"=== m1: 1 object would change, 1 pod would restart, 2 of 3 nodes would lose the pod\n",
		"=== m2: 1 object would change, 3 pods would restart\n",
		"; 4 pods would restart, 2 nodes would lose the pod\n")
	f.Contains(f.CLI("diff", "agent", "-o", "yaml").Exits(1).Stdout, "lostNodes: 2")
}
