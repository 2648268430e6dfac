package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// endlessList answers every list of DaemonSets with some large ones, and says that there is another page.
func endlessList(perPage int) fleet.Fault {
	var pages atomic.Int64
	padding := strings.Repeat("x", 1<<20)
	return fleet.Fault{
		Match: func(r fleet.Request) bool { return r.Resource == "daemonsets" && r.Verb == "list" },
		Answer: func(w http.ResponseWriter, _ *http.Request) {
			page, items := pages.Add(1), make([]string, perPage)
			for i := range items {
				items[i] = fmt.Sprintf(`{"metadata":{"name":"d-%d-%d"},"spec":{"a":"%s"}}`, page, i, padding)
			}
			_, _ = fmt.Fprintf(w, `{"kind":"DaemonSetList","metadata":{"continue":"%d"},"items":[%s]}`,
				page, strings.Join(items, ","))
		},
	}
}

func TestAMemberThatListsWithoutEndIsRefusedAndHoldsUpNoRemoval(t *testing.T) {
	for limit, perPage := range map[string]int{"1000 pages": 0, "128 MiB": 4} {
		t.Run(limit, func(t *testing.T) {
			e := harness.New(t, harness.Options{Members: 2})
			healthy, endless := e.Members[0], e.Members[1]
			healthy.Register("agent=on")
			e.Controller = e.StartController()
			e.Propagate(e.NewDaemonSet("agent", "example.com/agent:1"),
				e.SpecYAML(`placement: {clusterSelector: {matchLabels: {agent: "on"}}}`))
			e.WaitSynced("agent")

			lists := endless.Proxy.Inject(endlessList(perPage))
			endless.Register()
			e.Eventually("it is being listed", func() error { return harness.Expect(lists.Hits() > 0, "not yet") })
			e.DeletePropagation("agent")
			e.Contains(waitReason(e, endless.Name, "LimitExceeded"), limit)
			pages := lists.Hits()
			healthy.WaitGone("agent")
			e.WaitDeleted("agent")
			e.Consistently("it is left alone", 2*time.Second, func() error {
				return harness.Expect(lists.Hits() == pages, "%d more pages were read", lists.Hits()-pages)
			})
		})
	}
}

func TestALargeConfigMapCrossesASlowLinkWhileTheMemberStaysReady(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1})
	m := e.Members[0]
	config := agentWithConfig(e)
	e.WaitSynced("agent")
	waitReason(e, m.Name, clusters.ReasonReady)

	// Random text does not shrink when the API server compresses its reply.
	var large strings.Builder
	for large.Len() < 900<<10 {
		large.WriteString(rand.Text())
	}
	m.Proxy.Throttle(45_000)
	started := time.Now()
	e.Host.Edit(config, func() { config.Data["level"] = large.String() })
	// The copy is restarted only once the ConfigMap has gone there and come back, which takes about a minute.
	restarted := func() bool { return len(m.Writes().Of("daemonsets").Since(started)) > 0 }
	for !restarted() && time.Since(started) < 3*time.Minute {
		e.Consistently("the member stays Ready", time.Second, func() error {
			return harness.Expect(!strings.Contains(e.Controller.Log(), "is not ready"), "%s", e.Controller.Tail(5))
		})
	}
	waitLevel(e, m, large.String())
	e.WaitSynced("agent")
	writes := m.Writes().Of("configmaps").Since(started)
	e.Must(harness.Expect(restarted() && len(writes) == 1, "the ConfigMap was written %d times", len(writes)))
}
