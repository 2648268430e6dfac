package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/grant"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// reader is a revision that reads the label tag and the annotation note.
var reader = agentOf("0", patched("",
	`containers: [{name: agent, image: "agent:{{cluster.labels.tag}}", args: ["{{cluster.annotations.note}}"]}]`))

func readerGrant(cluster, tag, note string) grant.Grant {
	return grant.Grant{Revision: "r", Cluster: render.Cluster{
		Name: cluster, Labels: map[string]string{"tag": tag}, Annotations: map[string]string{"note": note},
	}}
}

func ledgerOf(state State, clusters map[string]clusterState) []Chunk {
	s := newScene(with(inWaves))
	s.facts.history = History{Revisions: render.Library{"r": reader}}
	var all []*cluster
	for name, c := range clusters {
		all = append(all, &cluster{snapshot: &Cluster{Metadata: render.Cluster{Name: name}}, state: c})
	}
	return encodeLedger(s.facts, state, all)
}

func restored(chunks ...Chunk) State {
	state := NewState(propagation(canaryFirst))
	for _, chunk := range chunks {
		state = must(state.RestoreGrants(chunk.Data))
	}
	return state
}

// storedChunk has every field of format 1. Later releases must read it, so it never changes.
const storedChunk = `{"format":1,` +
	`"impliedPolicy":{"ignoreFields":["spec.minReadySeconds"],"keepPods":true,"onDelete":true,"adopt":true},` +
	`"clusters":[{"name":"a","grants":{` +
	`"held":{"revision":"r","labels":{"tag":"2"},"annotations":{"note":"y"}},` +
	`"next":{"revision":"r","labels":{"tag":"3"},"annotations":{"note":"z"},"isHost":true},` +
	`"previous":{"revision":"r","labels":{"tag":"1"},"annotations":{"note":"x"}},"onTrial":true},` +
	`"rollout":{"step":"Failed","wave":"canary","failure":{"reason":"Rejected","message":"no"},"undelivered":true,` +
	`"wanted":"digest","catchUp":true,"first":true,"failingBefore":2,"stuck":true,"refusalBefore":"Conflict",` +
	`"soakStarted":"2001-09-09T01:46:40Z","soaked":true,"probation":"2001-09-09T01:47:40Z"},` +
	`"allowedLoss":{"of":"digest","lost":3}},` +
	`{"name":"b","grants":{"onTrial":true,"returning":true}}]}`

func TestTheStoredFormOfTheLedger(t *testing.T) {
	next := readerGrant("a", "3", "z")
	next.Cluster.IsHost = true
	found := grant.Record{}.Found(readerGrant("a", "1", "x"))
	grants := found.Advance(readerGrant("a", "2", "y")).Arrived().Advance(next)
	clusters := map[string]clusterState{
		"a": {grants: grants, allowedLoss: allowedLoss{"digest", 3}}, "b": {grants: grant.Record{}.Return()},
	}
	state := State{
		implied: &revision.Policy{
			IgnoreFields: []string{"spec.minReadySeconds"}, KeepPods: true, OnDelete: true, Adopt: true,
		},
		rollout: rollout.State{Clusters: map[string]rollout.Part{"b": {}, "a": {
			Step: v1alpha1.StepFailed, Wave: "canary",
			Failure: cause.New(v1alpha1.ReasonRejected, "no"), Undelivered: true,
			Wanted: "digest", CatchUp: true, First: true, FailingBefore: 2, Stuck: true, RefusalBefore: "Conflict",
			SoakStarted: now, Soaked: true, Probation: now.Add(time.Minute),
		}}},
	}
	equal(t, "what is written", string(ledgerOf(state, clusters)[0].Data), storedChunk)

	got := restored(Chunk{Data: []byte(storedChunk)})
	equal(t, "the implied policy", got.implied, state.implied)
	equal(t, "the parts", got.rollout.Clusters, state.rollout.Clusters)
	for name, want := range clusters {
		equal(t, "the grants of "+name, got.clusters[name].grants, want.grants)
		equal(t, "the loss of "+name, got.clusters[name].allowedLoss, want.allowedLoss)
	}
	equal(t, "what a holds", got.clusters["a"].installed, copyOf("r"))
	equal(t, "what b holds", got.clusters["b"].installed, partial)
}

func TestAChunkThatCannotBeReadChangesNothing(t *testing.T) {
	for name, data := range map[string]string{
		"a later format": `{"format":2,"clusters":[{"name":"a"}]}`,
		"no format":      `{"clusters":[{"name":"a"}]}`,
		"damaged JSON":   `{"format":1,"clusters":[{"name":"a"},`,
	} {
		state, err := NewState(propagation("")).RestoreGrants([]byte(data))
		equal(t, name+": refused", err != nil, true)
		equal(t, name+": clusters", state.HasClusters(), false)
	}
}

func TestWithoutARolloutThereIsNoLedger(t *testing.T) {
	c := atRest("", "a", "b")
	c.push(rev2)
	c.run()
	equal(t, "chunks", len(c.ledger), 0)
}

func TestTheLedgerOfFiveThousandClustersFitsInItsChunks(t *testing.T) {
	// An object's annotations may take 256 KiB in all.
	const largest = 255 << 10
	for name, note := range map[string]string{
		"plain text":                     strings.Repeat("n", largest),
		"JSON, whose quotes are escaped": strings.Repeat(`{"a":"b"},`, largest/10),
	} {
		t.Run(name, func(t *testing.T) {
			clusters, parts := map[string]clusterState{}, map[string]rollout.Part{}
			failure := cause.Cause{Reason: v1alpha1.ReasonRejected, Message: note[:2000]}
			for i := range 5000 {
				name := fmt.Sprintf("prod-eu-central-1-%05d", i)
				g := readerGrant(name, "1", note[:100])
				g.Cluster.Annotations["unread"] = note
				switch i {
				case 0:
					g = readerGrant(name, "1", note[:120<<10])
				case 1, 2, 2500:
					g = readerGrant(name, "1", note)
				}
				clusters[name] = clusterState{grants: grant.Record{}.Found(g).Advance(g)}
				parts[name] = rollout.Part{Step: v1alpha1.StepFailed, Failure: failure}
			}
			chunks := ledgerOf(State{rollout: rollout.State{Clusters: parts}}, clusters)
			for _, chunk := range chunks {
				if len(chunk.Data) > revision.MaxSize {
					t.Fatalf("a chunk takes %d KiB", len(chunk.Data)>>10)
				}
			}
			if len(chunks) > 50 {
				t.Errorf("there are %d chunks", len(chunks))
			}
			got := restored(chunks...).clusters
			for name, c := range clusters {
				if got[name].grants.Next().Cluster.Annotations["note"] != c.grants.Next().Cluster.Annotations["note"] {
					t.Fatalf("the grant of %s is lost", name)
				}
			}
		})
	}
}

func TestAChangeToOneClusterRewritesOneChunk(t *testing.T) {
	clusters := map[string]clusterState{}
	for i := range 3 * maxChunkClusters {
		clusters[fmt.Sprintf("c%04d", i)] = clusterState{}
	}
	before := chunkNames(ledgerOf(State{}, clusters))
	clusters["c0700"] = clusterState{allowedLoss: allowedLoss{"digest", 1}}
	after := chunkNames(ledgerOf(State{}, clusters))
	equal(t, "which names stay", []bool{before[0] == after[0], before[1] == after[1], before[2] == after[2]},
		[]bool{true, false, true})
}

func TestARestartChangesNoDecisionEvenIfStatusListsNoCluster(t *testing.T) {
	for name, tell := range grantStories {
		for suffix, omitted := range map[string]bool{"": false, ", without status.clusters": true} {
			t.Run(name+suffix, func(t *testing.T) {
				s := newStory(t, canaryFirst)
				s.interrupt = func() {
					// It takes a few rounds to hear from new workers and to publish what they say.
					if s.in.Now.Unix()%7 != 0 {
						return
					}
					if omitted {
						s.in.Propagation.Status.Clusters = nil
					}
					s.restart()
				}
				tell(s)
			})
		}
	}
}
