package rollout

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	soak     = time.Minute
	deadline = 10 * time.Minute
)

// scene is a rollout from revision "old" to "new", with cluster 0 as the canary and two more in prod.
type scene struct {
	*testing.T
	in   Input
	last Decision
}

func newScene(t *testing.T) *scene {
	return &scene{T: t, last: Decision{State: State{Revision: "old", RolloutStatus: v1alpha1.RolloutStatus{LastGoodRevision: "old"}}}, in: Input{
		Now: epoch, Revision: "new",
		Policy: Policy{Deadline: deadline, Waves: []v1alpha1.Wave{
			{Name: "canary", Soak: &metav1.Duration{Duration: soak}},
			{Name: "prod", MaxConcurrentClusters: ptr.To(intstr.FromInt32(1))},
			{Name: v1alpha1.RemainingWave},
		}},
		Clusters: []Cluster{{Name: "canary", Evidence: Working}, {Name: "p1", Wave: 1, Evidence: Working}, {Name: "p2", Wave: 1, Evidence: Working}},
	}}
}

func (s *scene) after(d time.Duration) *scene {
	s.in.Now = s.in.Now.Add(d)
	s.last = Decide(s.last.State, s.in)
	// The host side accepts what a cluster runs once its trial has ended well, and distrusts it after a failure.
	for i, c := range s.in.Clusters {
		switch part := s.last.State.Clusters[c.Name]; {
		case part.Step == v1alpha1.StepFailed:
			s.in.Clusters[i].Unchanged = false
		case c.Current && !part.Probation.IsZero():
			s.in.Clusters[i].Unchanged = true
		}
	}
	return s
}

func (s *scene) shows(cluster int, e Evidence) *scene {
	s.in.Clusters[cluster].Evidence = e
	s.in.Clusters[cluster].Current = s.in.Clusters[cluster].Current || e.settled() || e == Broken
	return s.after(0)
}

func (s *scene) ask(action v1alpha1.RolloutAction, revision, to string) *scene {
	s.in.Controls.Request = v1alpha1.RolloutRequest{ID: s.in.Controls.Request.ID + "x", Action: action, Revision: revision, To: to}
	return s.after(0)
}

func (s *scene) passCanary() *scene { return s.after(0).shows(0, Healthy).after(soak) }

func (s *scene) is(phase v1alpha1.RolloutPhase, moves ...Move) *scene {
	s.Helper()
	if got := s.last.State; got.Phase != phase || !slices.Equal(s.last.Moves, moves) {
		s.Fatalf("got %s %v (%s), want %s %v", got.Phase, s.last.Moves, got.Message, phase, moves)
	}
	return s
}

func (s *scene) good(revision string) {
	s.Helper()
	if got := s.last.State.LastGoodRevision; got != revision {
		s.Fatalf("the last good revision is %q, want %q", got, revision)
	}
}

const (
	progressing = v1alpha1.PhaseProgressing
	soaking     = v1alpha1.PhaseSoaking
	halted      = v1alpha1.PhaseHalted
	rolledBack  = v1alpha1.PhaseRolledBack
	complete    = v1alpha1.PhaseComplete
	noEvidence  = v1alpha1.PhaseNoEvidence
	awaiting    = v1alpha1.PhaseAwaitingApproval
)

func TestDecide(t *testing.T) {
	for name, play := range map[string]func(*scene){
		"a good revision goes wave by wave, one cluster at a time": func(s *scene) {
			s.after(0).is(progressing, Advance, Stay, Stay)
			s.shows(0, Healthy).after(soak-time.Microsecond).is(soaking, Advance, Stay, Stay)
			s.after(time.Microsecond).is(progressing, Advance, Advance, Stay)
			s.shows(1, Healthy).is(progressing, Advance, Advance, Advance).good("old")
			s.shows(2, Healthy).is(complete, Advance, Advance, Advance).good("new")
		},
		"a failure during the soak halts, and recovering does not lift the halt": func(s *scene) {
			s.after(0).shows(0, Healthy).after(soak/2).shows(0, Broken).is(halted, Finish, Stay, Stay)
			s.shows(0, Healthy).after(time.Hour).is(halted, Finish, Stay, Stay)
		},
		"a retry repeats the soak of the wave that failed": func(s *scene) {
			s.after(0).shows(0, Healthy).after(soak/2).shows(0, Broken).shows(0, Healthy)
			s.ask(v1alpha1.ActionRetry, "new", "").after(soak/2).is(soaking, Advance, Stay, Stay)
		},
		"a rollback holds until there is a new revision": func(s *scene) {
			s.in.Policy.Rollback = true
			s.after(0).shows(0, Broken).after(time.Hour).is(rolledBack, Revert, Revert, Revert)
			s.in.Revision, s.in.Clusters[0] = "fixed", Cluster{Name: "canary", Evidence: Working}
			s.after(0).is(progressing, Advance, Stay, Stay)
		},
		"a first revision that fails has nothing to roll back to": func(s *scene) {
			s.in.Policy.Rollback, s.last.State = true, State{}
			s.after(0).shows(0, Broken).is(halted, Finish, Stay, Stay)
		},
		"an adopted cluster can roll back from a first revision": func(s *scene) {
			s.in.Policy.Rollback, s.last.State = true, State{}
			s.in.Clusters[0].CanReturn = true
			s.after(0).shows(0, Broken).is(rolledBack, Revert, Revert, Revert)
		},
		"a canary with no eligible node proves nothing": func(s *scene) {
			s.after(0).shows(0, Inconclusive).after(time.Hour).is(noEvidence, Advance, Stay, Stay)
		},
		"a paused canary proves nothing": func(s *scene) {
			s.in.Clusters[0].Paused = true
			s.after(time.Hour).is(noEvidence, Stay, Stay, Stay)
		},
		"a canary that is skipped proves nothing, and starts when it returns": func(s *scene) {
			s.shows(0, Unreachable).after(deadline).is(noEvidence, Stay, Stay, Stay)
			s.shows(0, Working).is(progressing, Advance, Stay, Stay)
		},
		"a cluster that is unreachable before its write is skipped, and catches up later": func(s *scene) {
			s.shows(1, Unreachable).passCanary().shows(2, Healthy).is(progressing, Advance, Stay, Advance)
			s.after(deadline).is(complete, Advance, Stay, Advance).good("new")
			s.shows(1, Working)
			if s.last.Moves[1] != Advance {
				s.Fatal("the skipped cluster does not catch up")
			}
		},
		"a cluster that goes dark after its write fails at the deadline": func(s *scene) {
			s.after(0).shows(0, Unreachable).after(deadline-time.Second).is(progressing, Advance, Stay, Stay)
			s.after(time.Second).is(halted, Finish, Stay, Stay)
		},
		"a cluster that a rollback could not reach fails the retry too": func(s *scene) {
			s.in.Policy.Rollback = true
			s.passCanary().in.Clusters[1].Current = true
			s.shows(1, Unreachable).after(deadline).is(rolledBack, Revert, Revert, Revert)
			s.ask(v1alpha1.ActionRetry, "new", "").after(soak).is(progressing, Advance, Advance, Stay)
			s.after(deadline).is(rolledBack, Revert, Revert, Revert)
		},
		"progress moves the deadline": func(s *scene) {
			s.after(0).after(deadline / 2)
			s.in.Clusters[0].Progress = 1
			s.after(0).after(deadline/2).is(progressing, Advance, Stay, Stay)
			s.after(deadline/2).is(halted, Finish, Stay, Stay)
		},
		"a pause stops starts and deadlines": func(s *scene) {
			s.passCanary().in.Controls.Paused = true
			s.after(0).after(time.Hour).is(v1alpha1.PhasePaused, Finish, Finish, Stay)
			if got := s.last.State.Waves[1].Phase; got != v1alpha1.PhasePaused {
				s.Fatalf("the wave is %s", got)
			}
			s.in.Controls.Paused = false
			s.after(0).is(progressing, Advance, Advance, Stay)
		},
		"a wave waits for its own approval": func(s *scene) {
			s.in.Policy.Waves[1].RequireApproval, s.in.Controls.Approved = true, []string{"canary"}
			s.passCanary().is(awaiting, Advance, Stay, Stay)
			s.in.Controls.Approved = []string{"prod"}
			s.after(0).is(progressing, Advance, Advance, Stay)
		},
		"a wave that is unreachable or paused still needs its approval": func(s *scene) {
			s.in.Policy.Waves[1].RequireApproval, s.in.Clusters[2].Paused = true, true
			s.passCanary().shows(1, Unreachable).after(deadline).is(awaiting, Advance, Stay, Stay).good("old")
			s.in.Clusters[2].Paused = false
			s.shows(1, Working).is(awaiting, Advance, Stay, Stay)
		},
		"a failure while catching up spares the agents that run, until it is over": func(s *scene) {
			s.shows(1, Unreachable).shows(2, Unreachable).passCanary().after(deadline).good("new")
			s.shows(1, Working).shows(2, Working).shows(1, Broken).is(complete, Advance, Advance, Stay)
			s.in.Clusters = append(s.in.Clusters, Cluster{Name: "joiner", Wave: 1, Evidence: Working, Empty: true})
			s.after(0).is(complete, Advance, Advance, Stay, Advance)
			s.shows(3, Healthy).shows(1, Healthy).is(complete, Advance, Advance, Stay, Advance)
			s.after(0).is(complete, Advance, Advance, Advance, Advance)
		},
		"a pod that falters starts the soak again": func(s *scene) {
			s.after(0).shows(0, Healthy).in.Clusters[0].SteadySince = epoch.Add(soak / 2)
			s.after(soak).after(soak/2-time.Second).is(soaking, Advance, Stay, Stay)
			s.after(time.Second).is(progressing, Advance, Advance, Stay)
		},
		"a soak that is broken off is not resumed by a restart": func(s *scene) {
			s.after(0).shows(0, Healthy).shows(0, Unreachable)
			if !s.last.Commit || s.last.State.Waves[0].SoakStarted != nil {
				s.Fatalf("the end of the soak is not stored: %+v", s.last)
			}
		},
		"a promotion skips soaks and approvals, and stops on failure": func(s *scene) {
			s.in.Policy.Waves[1].RequireApproval, s.in.Controls.Promoted = true, true
			s.after(0).shows(0, Healthy).is(progressing, Advance, Advance, Stay)
			s.shows(1, Broken).is(halted, Finish, Finish, Stay)
		},
		"an unchanged canary needs no soak": func(s *scene) {
			s.in.Clusters[0].Current, s.in.Clusters[0].Unchanged = true, true
			s.after(0).is(progressing, Advance, Advance, Stay)
		},
		"a canary that still runs a failed revision is not unchanged": func(s *scene) {
			s.shows(0, Broken).after(0).is(halted, Finish, Stay, Stay)
		},
		"a failure within maxFailedClusters frees its slot": func(s *scene) {
			s.in.Policy.Waves[1].MaxFailedClusters = ptr.To(intstr.FromString("50%"))
			s.passCanary().shows(1, Broken).is(progressing, Advance, Advance, Advance)
		},
		"an undo of a complete revision goes to the one named": func(s *scene) {
			s.passCanary().shows(1, Healthy).shows(2, Healthy)
			s.ask(v1alpha1.ActionUndo, "new", "old").is(rolledBack, Revert, Revert, Revert).good("old")
		},
		"a revision that failed is never the previous good one": func(s *scene) {
			s.after(0).shows(0, Broken)
			s.in.Revision, s.in.Clusters[0] = "fixed", Cluster{Name: "canary", Evidence: Working}
			s.passCanary().shows(1, Healthy).shows(2, Healthy).after(time.Hour).good("fixed")
			if got := s.last.State.PreviousGoodRevision; got != "old" {
				s.Fatalf("the previous good revision is %q", got)
			}
			if got := s.ask(v1alpha1.ActionUndo, "fixed", "old").last.State.PreviousGoodRevision; got != "" {
				s.Fatalf("after an undo, the previous good revision is %q", got)
			}
		},
		"a second undo with nowhere to go leaves the rollback, so a retry starts from the canary": func(s *scene) {
			s.passCanary().ask(v1alpha1.ActionUndo, "new", "").is(rolledBack, Revert, Revert, Revert)
			s.in.Lost, s.in.Clusters[0].Current, s.in.Clusters[0].Evidence = []string{"old"}, false, Working
			s.ask(v1alpha1.ActionUndo, "new", "").is(rolledBack, Revert, Revert, Revert)
			s.ask(v1alpha1.ActionRetry, "new", "").is(progressing, Advance, Stay, Stay)
		},
		"waves that are added take up a revision which has gone out and never run": func(s *scene) {
			waves := s.in.Policy.Waves
			s.in.Policy.Waves = nil
			s.shows(0, Inconclusive).shows(1, Inconclusive).shows(2, Inconclusive)
			s.is(complete, Advance, Advance, Advance).good("old")
			s.in.Policy.Waves = waves
			s.after(0).is(noEvidence, Advance, Stay, Stay).good("old")
		},
		"an undo about another revision does nothing": func(s *scene) {
			s.ask(v1alpha1.ActionUndo, "old", "").is(progressing, Advance, Stay, Stay)
		},
		"without waves every cluster goes at once, but for one that waits": func(s *scene) {
			s.in.Policy.Waves, s.in.Clusters[2].Waiting = nil, true
			s.shows(0, Broken).is(progressing, Advance, Advance, Stay)
		},
	} {
		t.Run(name, func(t *testing.T) { play(newScene(t)) })
	}
}
