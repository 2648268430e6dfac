package fleet

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

func TestDirectiveFor(t *testing.T) {
	type directive = assignment.Directive
	readOnly := directive{ReadOnly: true}
	complete := phase(v1alpha1.PhaseComplete)
	for name, tc := range map[string]struct {
		changes []change
		want    directive
	}{
		"a placed cluster gets its move": {nil, directive{Move: rollout.Advance}},
		"one that has started in a wave is on trial": {
			with(inWaves, step(v1alpha1.StepStarted, cause.Cause{})), directive{Move: rollout.Advance, OnTrial: true},
		},
		"after a rollout a cluster catches up":  {with(inWaves, complete), directive{Move: rollout.Advance, CatchUp: true}},
		"without one there is no catching up":   {with(complete), directive{Move: rollout.Advance}},
		"the base on the host is never written": {with(theHost), readOnly},
		"nor is a cluster that waits to leave":  {with(leaving), readOnly},
		"nor one that is not placed":            {with(deselected), readOnly},
		"nor any while suspended":               {with(suspend), readOnly},
		"nor any under an invalid spec":         {with(invalid), readOnly},
		"nor any without a base":                {with(baseNeverSeen), readOnly},
		"nor any once deleted":                  {with(deleted), readOnly},
		"nor any while the newest revision is unknown": {
			with(func(s *scene) { s.facts.history = historyOf(rev1) }), readOnly,
		},
		"a removal deletes by default": {with(deleted, removing), directive{Remove: v1alpha1.DeletionDelete}},
		"a removal follows the policy": {
			with(specified("deletionPolicy: Orphan"), removing), directive{Remove: v1alpha1.DeletionOrphan},
		},
		"a cluster that waits for its wave gets the last good revision": {with(inWaves, staying), directive{Install: true}},
		"so does one that an undo has passed over": {
			with(phase(v1alpha1.PhaseRolledBack), staying), directive{Install: true},
		},
		"one that has not been seen does not":    {with(inWaves, staying, unobserved), directive{}},
		"nor does one that is about to catch up": {with(inWaves, staying, complete), directive{CatchUp: true}},
		"nor does one without a rollout":         {with(staying), directive{}},
		"nor does one that something else holds": {
			with(inWaves, staying, func(s *scene) { s.cluster.waiting = waitingForTurn }), directive{},
		},
	} {
		s, want := newScene(tc.changes), tc.want
		s.state.sequence = 4
		want.Generation, want.Sequence, want.Newest, want.Good = 1, 4, rev2, rev1
		want.Attempt, want.PreferAdopted = "7", true
		equal(t, name, directiveFor(s.facts, s.state, v1alpha1.RolloutRequest{ID: "7"}, s.cluster), want)
	}
}

func TestAnUndoReturnsToWhatAdoptionReplacedUnlessItNamesARevision(t *testing.T) {
	for name, tc := range map[string]struct {
		request v1alpha1.RolloutRequest
		want    bool
	}{
		"it names none":                        {v1alpha1.RolloutRequest{Revision: rev2}, true},
		"it names one":                         {v1alpha1.RolloutRequest{Revision: rev2, To: rev1}, false},
		"it named one for an earlier revision": {v1alpha1.RolloutRequest{Revision: rev3, To: rev1}, true},
	} {
		s := newScene(nil)
		equal(t, name, directiveFor(s.facts, s.state, tc.request, s.cluster).PreferAdopted, tc.want)
	}
}

func TestAssign(t *testing.T) {
	type outcome struct {
		serial int64
		since  time.Time
	}
	later := now.Add(time.Minute)
	for name, tc := range map[string]struct {
		change change
		want   []outcome
	}{
		"an assignment is not repeated":        {func(*scene) {}, nil},
		"an unreachable cluster gets none":     {down, nil},
		"a new worker gets one":                {unassigned, []outcome{{0, later}}},
		"another move starts the clock again":  {staying, []outcome{{1, later}}},
		"so does another revision":             {func(s *scene) { s.facts.source.newest = rev1 }, []outcome{{1, later}}},
		"other news leaves the clock as it is": {paused, []outcome{{1, now}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(with(unassigned))
			first := assign(s.facts, s.state, []*cluster{s.cluster})[0]
			s = newScene(with(func(s *scene) { s.cluster.snapshot.Assigned, s.facts.in.Now = &first, later }, tc.change))
			var got []outcome
			for _, next := range assign(s.facts, s.state, []*cluster{s.cluster}) {
				got = append(got, outcome{next.Directive.Serial, next.Since})
			}
			equal(t, "assignments", got, tc.want)
			equal(t, "reassigned", s.cluster.reassigned, tc.want != nil)
		})
	}
}

func TestAClusterMayHoldSomethingOnceItIsAskedToWrite(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []change
		want    assignment.Installed
	}{
		"it is to advance":                   {nil, partial},
		"it is to install the good revision": {with(inWaves, staying), partial},
		"it is to stay":                      {with(staying), nothing},
		"it is only to look":                 {with(suspend), nothing},
		"it cannot be asked":                 {with(down), nothing},
	} {
		s := newScene(append(tc.changes, holding(nothing)))
		for _, next := range assign(s.facts, s.state, []*cluster{s.cluster}) {
			equal(t, name+": what the worker starts from", next.Installed, nothing)
		}
		equal(t, name, s.cluster.state.installed, tc.want)
	}
}

func TestOnlyTheHostIsAssignedTheBase(t *testing.T) {
	member, host := newScene(nil), newScene(with(theHost))
	equal(t, "a member's", assign(member.facts, member.state, []*cluster{member.cluster})[0].Base, nil)
	got := assign(host.facts, host.state, []*cluster{host.cluster})[0]
	equal(t, "the host's", got.Base, host.facts.in.Base)
	equal(t, "its UID", got.Directive.BaseUID, "base")
	equal(t, "its generation", got.Directive.BaseGeneration, 1)
}

func TestDependencyKinds(t *testing.T) {
	includes := specified("dependencies: {include: [{apiVersion: v1, kind: Service, name: metrics}]}")
	noRevisions := func(s *scene) { s.facts.history = History{} }
	older := func(s *scene) {
		s.facts.history = s.facts.history.with(rendererOf(revision.Content{
			DaemonSet: baseJSON("agent:0"), Secrets: []dependency.Ref{dependency.NewRef(kube.Secrets, "ns", "pull")},
			Objects: []json.RawMessage{
				[]byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`),
				[]byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}`),
			},
		}))
	}
	kind := func(res kube.Resource) dependency.Ref { return dependency.NewRef(res, "", "") }
	for name, tc := range map[string]struct {
		changes []change
		want    []dependency.Ref
	}{
		"every revision counts, and each kind once": {
			with(older), []dependency.Ref{kind(kube.ConfigMaps), kind(kube.Secrets)},
		},
		"an include that is in no revision does not": {with(includes, deleted), nil},
		"it does if the revisions were deleted first": {
			with(includes, deleted, noRevisions), []dependency.Ref{kind(kube.Services)},
		},
	} {
		equal(t, name, dependencyKinds(newScene(tc.changes).facts), tc.want)
	}
}

func TestUnassign(t *testing.T) {
	for name, tc := range map[string]struct{ assigned, kept, want string }{
		"a cluster that is kept keeps its assignment": {"a b c", "a b c", ""},
		"the others lose theirs":                      {"a b c", "b", "a c"},
		"one that has none is left alone":             {"c", "a", "c"},
		"all lose theirs if none is kept":             {"a b", "", "a b"},
	} {
		registered := snapshotOf("", "a", "b", "c").Clusters
		var kept []*cluster
		for i, c := range registered {
			if strings.Contains(tc.assigned, c.Metadata.Name) {
				registered[i].Assigned = &assignment.Assignment{}
			}
			if strings.Contains(tc.kept, c.Metadata.Name) {
				kept = append(kept, &cluster{snapshot: &registered[i]})
			}
		}
		equal(t, name, strings.Join(unassign(registered, kept), " "), tc.want)
	}
}
