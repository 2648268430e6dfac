package rollout

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

const probation = 2 * time.Minute

func (s *scene) finish() *scene {
	s.Helper()
	return s.passCanary().shows(1, Healthy).shows(2, Healthy).is(complete, Advance, Advance, Advance)
}

func (s *scene) losesNode(cluster int) *scene {
	s.in.Clusters[cluster].Pods.NodesLost = cause.New(v1alpha1.ReasonNodesLost, "node n1 is NotReady")
	return s.shows(cluster, Broken)
}

func TestProbation(t *testing.T) {
	for name, play := range map[string]func(*scene){
		"a node that dies just after the end rolls the revision back": func(s *scene) {
			s.finish().after(probation-time.Second).losesNode(2).is(rolledBack, Revert, Revert, Revert).good("old")
			s.says("cluster p2: NodesLost").unproven("new")
		},
		"or halts it": func(s *scene) {
			s.in.Policy.Rollback = false
			s.finish().losesNode(2).after(0).is(halted, Advance, Advance, Finish).good("old")
		},
		"a first revision has nothing to roll back to": func(s *scene) {
			s.last.State = State{}
			s.finish().losesNode(2).after(0).is(halted, Advance, Advance, Finish)
		},
		"one that dies later does nothing": func(s *scene) {
			s.finish().after(probation).losesNode(2).is(complete, Advance, Advance, Advance).good("new")
		},
		"nor does a pod that crashes": func(s *scene) {
			s.finish().shows(2, Broken).is(complete, Advance, Advance, Advance).good("new")
		},
		"nor does a loss within maxFailedClusters, even if the wave shrinks later": func(s *scene) {
			s.in.Policy.Waves[1].MaxFailedClusters = new(intstr.FromString("50%"))
			s.finish().losesNode(1).is(complete, Advance, Advance, Advance)
			s.in.Clusters = s.in.Clusters[:2]
			s.after(0).is(complete, Advance, Advance).good("new")
		},
		"a cluster that has caught up returns alone": func(s *scene) {
			s.in.Clusters[2].Paused = true
			s.passCanary().shows(1, Healthy).after(time.Hour).in.Clusters[2].Paused = false
			s.after(0).shows(2, Healthy).after(soak).losesNode(2).is(complete, Advance, Advance, Revert).good("new")
		},
		"its end is waited for": func(s *scene) {
			s.finish()
			if !s.last.Wake.Equal(s.in.Now.Add(probation)) {
				s.Fatalf("the next look is at %s", s.last.Wake)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.in.Policy.Rollback, s.in.Policy.Probation = true, probation
			play(s)
		})
	}
}

func TestARevisionIsBlamedOnlyForWhatItDid(t *testing.T) {
	failing := func(ready int32, proven bool) Pods {
		return Pods{Ready: ready, Failing: 3 - ready, AtRest: true, Proven: proven}
	}
	refused := func(reason string) Cluster { return Cluster{Cause: cause.New(reason, "no")} }
	for name, tc := range map[string]struct {
		before, after Cluster
		blamed        bool
	}{
		"pods that failed before": {
			Cluster{Pods: failing(2, true)}, Cluster{Current: true, Pods: failing(2, false)}, false,
		},
		"more of them than before": {
			Cluster{Pods: failing(2, true)}, Cluster{Current: true, Pods: failing(1, false)}, true,
		},
		"pods that were healthy before": {
			Cluster{Pods: Pods{Proven: true}}, Cluster{Current: true, Pods: failing(2, false)}, true,
		},
		"pods that failed on a revision which never ran well": {
			Cluster{Pods: failing(2, false)}, Cluster{Current: true, Pods: failing(2, false)}, true,
		},
		"a lost node, where pods failed before": {
			Cluster{Pods: failing(2, true)},
			Cluster{Current: true, Pods: Pods{Ready: 2, NodesLost: cause.New(v1alpha1.ReasonNodesLost, "n1")}}, true,
		},
		"a refusal that was there before": {Cluster{Refusal: "Rejected"}, refused("Rejected"), false},
		"another refusal":                 {Cluster{Refusal: "Conflict"}, refused("Rejected"), true},
		"a first refusal":                 {Cluster{}, refused("Rejected"), true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			tc.before.Name, tc.before.Evidence, tc.after.Name, tc.after.Evidence = "canary", Working, "canary", Broken
			s.in.Clusters[0] = tc.before
			s.after(0).in.Clusters[0] = tc.after
			if tc.blamed {
				s.after(0).is(halted, Finish, Stay, Stay)
			} else {
				s.after(0).after(time.Hour).is(noEvidence, Advance, Stay, Stay)
			}
		})
	}
}

func TestAClusterThatWasFailingIsJudgedUntilItsPodsAreReplaced(t *testing.T) {
	started := func(t *testing.T) *scene {
		s := newScene(t)
		s.in.Clusters[0].Pods = Pods{Ready: 9, Failing: 1, Proven: true}
		canary := &s.after(0).in.Clusters[0]
		canary.Current, canary.Evidence, canary.Pods = true, Broken, Pods{Ready: 8, Failing: 1}
		return s.after(0).is(v1alpha1.PhaseProgressing, Advance, Stay, Stay)
	}
	t.Run("a second failing pod counts", func(t *testing.T) {
		s := started(t)
		s.in.Clusters[0].Pods.Failing = 2
		s.after(0).is(halted, Finish, Stay, Stay)
	})
	t.Run("the old one holding up the roll does not", func(t *testing.T) {
		started(t).after(time.Hour).after(0).is(noEvidence, Advance, Stay, Stay)
	})
}

func (s *scene) unproven(revisions ...string) *scene {
	s.Helper()
	if got := s.last.State.UnprovenRevisions; !slices.Equal(got, revisions) {
		s.Fatalf("the unproven revisions are %v, want %v", got, revisions)
	}
	return s
}

func TestUnprovenRevisions(t *testing.T) {
	replace := func(s *scene, revision string) *scene {
		s.in.Revision, s.in.Clusters = revision, newScene(s.T).in.Clusters
		return s.after(0)
	}
	for name, play := range map[string]func(*scene){
		"a revision is unproven until it completes": func(s *scene) { s.after(0).unproven("new").finish().unproven() },
		"one that is replaced stays so": func(s *scene) {
			replace(s.after(0), "next").finish().unproven("new")
		},
		"an undo to it is acknowledged and does nothing": func(s *scene) {
			replace(s.after(0), "next").finish().ask(v1alpha1.ActionUndo, "next", "new")
			s.is(complete, Advance, Advance, Advance).good("next")
			if s.last.State.HandledRequest != s.in.Controls.Request.ID || s.last.UndoneTo != "" {
				s.Fatalf("got %+v", s.last)
			}
		},
		"the last good revision does not become unproven by coming again": func(s *scene) {
			replace(s.after(0), "old").unproven("new")
		},
		"without waves none is": func(s *scene) {
			s.in.Policy.Waves = nil
			s.after(0).unproven()
		},
	} {
		t.Run(name, func(t *testing.T) { play(newScene(t)) })
	}
}

func TestARolloutEndsOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		play func(*scene)
		want bool
	}{
		"not while it goes on": {func(s *scene) { s.passCanary() }, false},
		"not with a halt":      {func(s *scene) { s.after(0).shows(0, Broken) }, false},
		"when it completes":    {func(s *scene) { s.finish() }, true},
		"not again afterwards": {func(s *scene) { s.finish().after(0) }, false},
		"when it is undone":    {func(s *scene) { s.after(0).ask(v1alpha1.ActionUndo, "new", "") }, true},
	} {
		s := newScene(t)
		tc.play(s)
		if s.last.Ended != tc.want {
			t.Errorf("%s: Ended is %t", name, s.last.Ended)
		}
	}
}
