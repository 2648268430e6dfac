package upgrade

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// rounds is how often each kind of change is made. A conflict, or a status that falls
// into the next second, adds a request now and then, so no single round is compared.
const rounds = 3

// costs holds the requests of each round, by the kind of change and the cluster that got them.
type costs map[string][]fleet.AuditEvents

func TestAChangeWithoutARolloutCostsNoMoreRequests(t *testing.T) {
	released, current := harness.Builds(t)
	e := harness.New(t, harness.Options{Members: 1, Nodes: 1})
	e.Members[0].Register()
	before, now := measure(e, released, "released"), measure(e, current, "current")
	byCount := func(a, b fleet.AuditEvents) int { return len(a) - len(b) }
	for name := range before {
		usual := slices.SortedFunc(slices.Values(before[name]), byCount)[rounds/2]
		least := slices.MinFunc(now[name], byCount)
		t.Logf("%s: usually %d requests by the release, and at least %d now", name, len(usual), len(least))
		if len(least) > len(usual) {
			t.Errorf("%s costs more now. The release sent:%s\nand the working tree:%s", name, usual, least)
		}
	}
}

// measure has a build's controller deliver an agent, and then changes to its image and to its ConfigMap.
func measure(e *harness.Env, build fleet.Build, agent string) costs {
	e.Use(build)
	controller := e.StartController()
	defer controller.Kill()
	e.WaitConnected()
	propagate(e, agent, "1")
	revision := waitForNext(e, agent, "")

	found := costs{}
	count := func(kind string, change func()) {
		since := time.Now()
		change()
		revision = waitForNext(e, agent, revision)
		for _, c := range append([]*harness.Cluster{e.Host}, e.Members...) {
			name, requests := fmt.Sprintf("a new %s, in %s", kind, c.Name), requestsSince(c, since)
			found[name] = append(found[name], requests)
			if c == e.Host {
				// The number of status writes varies, and could hide one more request of another kind.
				name += ", apart from status"
				others := requests.Where(func(r fleet.AuditEvent) bool { return r.Subresource == "" })
				found[name] = append(found[name], others)
			}
		}
	}
	for round := range rounds {
		version := strconv.Itoa(round + 2)
		count("image", func() { e.SetImage(agent, "example.com/agent:"+version) })
		count("configuration", func() {
			config := &corev1.ConfigMap{ObjectMeta: e.Meta(agent)}
			e.Host.Edit(config, func() { config.Data["version"] = version })
		})
	}
	return found
}

// waitForNext waits until another revision is Ready and the requests have ended, and returns its name.
func waitForNext(e *harness.Env, agent, previous string) string {
	e.T.Helper()
	p := e.WaitStatus(agent, "is Ready at a new revision", func(s *v1alpha1.PropagationStatus) bool {
		return s.Revision != previous && meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionReady)
	})
	// Status is written at most once a second, so a shorter silence would not show that it is done.
	const silence = 1200 * time.Millisecond
	e.Eventually("the controller is silent", func() error {
		var recent fleet.AuditEvents
		for _, c := range append([]*harness.Cluster{e.Host}, e.Members...) {
			recent = append(recent, requestsSince(c, time.Now().Add(-silence))...)
		}
		return harness.Expect(len(recent) == 0, "it has just sent:%s", recent)
	})
	return p.Status.Revision
}

// requestsSince leaves out the probes of members, which come by the clock whatever changes.
func requestsSince(c *harness.Cluster, since time.Time) fleet.AuditEvents {
	return c.Requests().Since(since).Where(func(r fleet.AuditEvent) bool { return r.Resource != "" })
}
