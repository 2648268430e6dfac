package fleet

import (
	"strings"
	"testing"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
)

// selective is a revision that has a node selector.
func selective(tag string) *render.Renderer {
	return agentOf(tag, patched("", "nodeSelector: {pool: x}"))
}

// wouldLose sets how many of their three nodes a, b and c count as lost.
func (s *story) wouldLose(a, b, c int32) {
	s.member("a").lost, s.member("b").lost, s.member("c").lost = a, b, c
}

func (s *story) shows(want, reason string) {
	s.t.Helper()
	if got, why := s.play(), readyReason(&s.in.Propagation.Status); got != want || why != reason {
		s.t.Fatalf("got %q and %s, want %q and %s", got, why, want, reason)
	}
}

func (s *story) approveLoss() {
	s.annotate(v1alpha1.AnnotationApprovedCoverageLoss, s.in.Propagation.Status.CoverageLoss.HoldID)
}

func TestLosingNodesIsARemoval(t *testing.T) {
	const held, ready = v1alpha1.ReasonCoverageLossHeld, v1alpha1.ReasonReady
	tolerant := strings.Replace(canaryFirst, "settle:", "maxCoverageLoss: 1, settle:", 1)
	for name, tc := range map[string]struct {
		spec string
		tell func(*story)
	}{
		"a change that loses no node goes ahead": {canaryFirst, func(s *story) { s.shows("111 211 222", ready) }},
		"so does one within maxCoverageLoss": {tolerant, func(s *story) {
			s.wouldLose(1, 1, 1)
			s.shows("111 211 222", ready)
		}},
		"a loss in the last wave holds the canary, until it is approved": {canaryFirst, func(s *story) {
			s.wouldLose(0, 0, 1)
			s.shows("111", held)
			equal(s.t, "the counts", s.in.Propagation.Status.CoverageLoss.Clusters,
				[]v1alpha1.ClusterCoverageLoss{{Name: "c", Nodes: 3, LostNodes: 1}})
			s.approveLoss()
			s.shows("111 211 222", ready)
		}},
		"an approval covers only the counts that were shown": {canaryFirst, func(s *story) {
			s.wouldLose(0, 0, 1)
			s.shows("111", held)
			s.approveLoss()
			s.wouldLose(0, 0, 2)
			s.answer()
			s.shows("111", held)
		}},
		"a hold and its id outlast a restart": {canaryFirst, func(s *story) {
			s.wouldLose(0, 0, 1)
			s.shows("111", held)
			s.approveLoss()
			s.restart()
			s.shows("111 211 222", ready)
		}},
		"labelling the nodes ends a hold": {canaryFirst, func(s *story) {
			s.wouldLose(3, 3, 3)
			s.shows("111", held)
			s.wouldLose(0, 0, 0)
			s.shows("111 211 222", ready)
		}},
		"so does taking the change back": {canaryFirst, func(s *story) {
			s.wouldLose(3, 3, 3)
			s.shows("111", held)
			s.apply(agentOf("1"))
			s.shows("111", ready)
		}},
		"a new cluster gets its first copy during a hold": {canaryFirst, func(s *story) {
			s.wouldLose(3, 3, 3)
			s.shows("111", held)
			s.join("d")
			s.shows("111- 1111", held)
		}},
		"a cluster that was down is counted before it catches up": {canaryFirst, func(s *story) {
			s.wouldLose(0, 0, 3)
			s.connect(Unreachable, "c")
			s.play()
			s.wait(defaultDeadline)
			s.connect(Connected, "c")
			s.shows("221", held)
		}},
		"a cluster that cannot count is not written": {canaryFirst, func(s *story) {
			s.between = func() { s.cluster("c").Observed.Loss.Error = "forbidden" }
			equal(s.t, "the clusters", s.play(), "111 211 221")
		}},
		"one that does not answer holds the others only for a while": {canaryFirst, func(s *story) {
			s.between = func() { s.cluster("c").Observed.Loss.Of = "" }
			start := s.in.Now
			for s.tags() == "111" && s.in.Now.Before(start.Add(2*countTimeout)) {
				s.step()
			}
			equal(s.t, "it has waited", s.in.Now.After(start.Add(countTimeout)), true)
			equal(s.t, "the clusters", s.play(), "211 221")
		}},
		"a return is never held": {canaryFirst, func(s *story) {
			s.shows("111 211 222", ready)
			s.wouldLose(3, 3, 3)
			s.ask(v1alpha1.ActionUndo, rev1)
			s.goes("222 111", isRolledBack)
		}},
		"a retry is counted again": {canaryFirst, func(s *story) {
			s.crash("2")
			s.goes("111 211 111", isRolledBack)
			s.wouldLose(3, 3, 3)
			s.ask(v1alpha1.ActionRetry, "")
			s.shows("111", held)
		}},
		"without a rollout a cluster may lose some nodes": {"", func(s *story) {
			s.wouldLose(2, 2, 2)
			s.shows("111 222", ready)
		}},
		"losing all of them counts as a removal": {"maxRemovals: 1", func(s *story) {
			s.wouldLose(0, 0, 3)
			s.shows("111 222", ready)
			equal(s.t, "removals", s.in.Propagation.Status.Removals.Recent[0].Count, 1)
		}},
		"and is held beyond maxRemovals": {"maxRemovals: 1", func(s *story) {
			s.wouldLose(0, 3, 3)
			s.shows("111", held)
			s.approveLoss()
			s.shows("111 222", ready)
		}},
		"no limit lets the agent vanish from the fleet": {"maxRemovals: 100", func(s *story) {
			s.wouldLose(3, 3, 3)
			s.shows("111", held)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, tc.spec)
			s.apply(selective("2"))
			tc.tell(s)
		})
	}
}

func TestAChangeThatKeepsItsNodesCountsNone(t *testing.T) {
	for _, fields := range []string{"", canaryFirst} {
		s := newStory(t, fields)
		s.between = func() {
			for _, c := range s.in.Clusters {
				equal(t, "the bundle to count for", c.Assigned.Grant.Proposed, nil)
			}
		}
		s.apply(agentOf("2"))
		s.play()
		equal(t, "the clusters", s.tags(), "222")
	}
}
