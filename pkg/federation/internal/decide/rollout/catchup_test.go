package rollout

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// pauseProd sets whether the three clusters of prod are paused.
func (s *scene) pauseProd(paused bool) *scene {
	for i := 1; i < len(s.in.Clusters); i++ {
		s.in.Clusters[i].Paused = paused
	}
	return s
}

func (s *scene) waitsFor(reason string) *scene {
	s.Helper()
	if got := s.last.Waits.Reason; got != reason {
		s.Fatalf("the others wait for %q, want %q", got, reason)
	}
	return s
}

func TestCatchingUpIsARolloutToo(t *testing.T) {
	join := func(s *scene) *scene {
		s.in.Clusters = append(s.in.Clusters, Cluster{Name: "p4", Wave: 1, Evidence: Working, Empty: true})
		return s.after(0)
	}
	// In each case the revision has completed without prod, which is no longer paused.
	for name, play := range map[string]func(*scene){
		"one goes first, and the rest follow its soak": func(s *scene) {
			s.after(0).is(complete, Advance, Advance, Stay, Stay).standIns("p1").waitsFor(v1alpha1.ReasonCatchingUp)
			s.shows(1, Healthy).after(soak-time.Second).is(complete, Advance, Advance, Stay, Stay)
			s.after(time.Second).is(complete, Advance, Advance, Advance, Advance).standIns()
		},
		"the rest keep to maxConcurrentClusters, and need no further stand-in": func(s *scene) {
			s.in.Policy.Waves[1].MaxConcurrentClusters = new(intstr.FromInt32(1))
			s.after(0).shows(1, Healthy).after(soak).is(complete, Advance, Advance, Advance, Stay)
			s.shows(2, Healthy).is(complete, Advance, Advance, Advance, Advance).standIns()
		},
		"the trials end together": func(s *scene) {
			s.after(0).shows(1, Healthy).after(soak).shows(2, Healthy)
			if !s.last.State.OnTrial("p1") || s.last.Ended {
				s.Fatal("a trial ends while others rely on it")
			}
			s.shows(3, Healthy)
			if s.last.State.OnTrial("p1") || !s.last.Ended || !s.last.Commit {
				s.Fatalf("the trials do not end: %+v", s.last)
			}
		},
		"a pause holds them": func(s *scene) {
			s.in.Controls.Paused = true
			s.after(0).is(complete, Advance, Stay, Stay, Stay).waitsFor(v1alpha1.ReasonPaused)
		},
		"under Rollback a failure returns that cluster, and holds the rest": func(s *scene) {
			s.in.Policy.Rollback = true
			s.after(0).shows(1, Broken).is(complete, Advance, Revert, Stay, Stay).good("new")
			if !s.last.Commit {
				s.Fatal("the return is not stored")
			}
			s.in.Clusters[1].Current = false
			s.shows(1, Working).after(time.Hour).is(complete, Advance, Revert, Stay, Stay)
			s.ask(v1alpha1.ActionRetry, "new", "").is(complete, Advance, Advance, Stay, Stay)
		},
		"one that waits goes back if an earlier trial fails there": func(s *scene) {
			s.in.Policy.Rollback = true
			s.after(0).shows(1, Broken)
			s.in.Clusters[2].Superseded, s.in.Clusters[2].Pods.Failing = true, 1
			s.in.Clusters[3].Superseded = true
			s.after(0).is(complete, Advance, Revert, Revert, Stay)
			s.in.Policy.Rollback = false
			s.after(0).is(complete, Advance, Advance, Stay, Stay)
		},
		"a failure within maxFailedClusters passes the turn on": func(s *scene) {
			s.in.Policy.Rollback, s.in.Policy.Waves[1].MaxFailedClusters = true, new(intstr.FromInt32(1))
			s.after(0).shows(1, Broken).is(complete, Advance, Revert, Advance, Stay)
		},
		"a failure is forgotten when the cluster's inputs change": func(s *scene) {
			s.in.Policy.Rollback = true
			s.after(0).shows(1, Broken).edits("", "image=3", "image=3", "image=3")
			s.shows(1, Working).is(complete, Advance, Advance, Stay, Stay)
		},
		"a cluster that was never given the revision is not returned, and is judged once it has it": func(s *scene) {
			s.in.Policy.Rollback = true
			s.after(0).after(deadline).is(complete, Advance, Advance, Stay, Stay).standIns()
			s.shows(1, Healthy).standIns("p1")
		},
		"a first copy waits for no pause and no other cluster": func(s *scene) {
			s.after(0).shows(1, Broken).in.Controls.Paused = true
			join(s).is(complete, Advance, Finish, Stay, Stay, Advance)
		},
		"no rollback removes it, and its failure holds nobody": func(s *scene) {
			s.in.Policy.Rollback = true
			join(s).shows(4, Broken).shows(1, Healthy).after(soak).
				is(complete, Advance, Advance, Advance, Advance, Advance)
		},
		"it proves nothing for those that have something to lose": func(s *scene) {
			join(s).shows(4, Healthy).after(soak).is(complete, Advance, Advance, Stay, Stay, Advance)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := wideScene(t)
			s.pauseProd(true).passCanary().is(complete, Advance, Stay, Stay, Stay).pauseProd(false)
			play(s)
		})
	}
}
