package rollout

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/change"
)

// changeOf reads edits that are written as "image=2 args=x".
func changeOf(edits string) *change.Change {
	ch := &change.Change{}
	for edit := range strings.FieldsSeq(edits) {
		place, value, _ := strings.Cut(edit, "=")
		ch.Edits = append(ch.Edits, change.Edit{Place: place, Value: value})
	}
	return ch
}

// wideScene has a canary and three clusters in prod, which has no limit. All get the same edit.
func wideScene(t *testing.T) *scene {
	s := newScene(t)
	s.in.Policy.Waves[1].MaxConcurrentClusters = nil
	s.in.Clusters = append(s.in.Clusters, Cluster{Name: "p3", Wave: 1, Evidence: Working})
	return s.edits("image=2", "image=2", "image=2", "image=2")
}

// edits says what the revision does to each cluster. One without an edit is unchanged.
func (s *scene) edits(edits ...string) *scene {
	for i, text := range edits {
		c := &s.in.Clusters[i]
		c.Change, c.Wanted, c.Current, c.Unchanged = changeOf(text), text, text == "", text == ""
	}
	return s
}

func (s *scene) standIns(names ...string) *scene {
	s.Helper()
	if got := slices.Sorted(maps.Keys(s.last.StandIns)); !slices.Equal(got, names) {
		s.Fatalf("the stand-ins are %v, want %v", got, names)
	}
	return s
}

func (s *scene) says(part string) *scene {
	s.Helper()
	if got := s.last.State.Message; !strings.Contains(got, part) {
		s.Fatalf("the message %q lacks %q", got, part)
	}
	return s
}

func TestSomeoneGoesFirst(t *testing.T) {
	untriedByCanary := func(s *scene) *scene {
		return s.edits("").after(0).is(progressing, Advance, Advance, Stay, Stay)
	}
	for name, play := range map[string]func(*scene){
		"what the canary has tried needs no stand-in": func(s *scene) {
			s.passCanary().is(progressing, Advance, Advance, Advance, Advance).standIns()
		},
		"an unchanged canary has one, under the canary's soak": func(s *scene) {
			untriedByCanary(s).standIns("p1").says("cluster p1 goes first as a stand-in")
			s.shows(1, Healthy).after(soak-time.Second).is(soaking, Advance, Advance, Stay, Stay)
			s.after(time.Second).is(progressing, Advance, Advance, Advance, Advance).standIns()
		},
		"so has an empty canary wave": func(s *scene) {
			s.in.Clusters[0].Wave = 1
			s.after(0).is(progressing, Advance, Stay, Stay, Stay).standIns("canary")
		},
		"so has a first wave that takes the whole fleet": func(s *scene) {
			for i := range s.in.Clusters {
				s.in.Clusters[i].Wave = 0
			}
			s.after(0).is(progressing, Advance, Stay, Stay, Stay).standIns("canary")
		},
		"the clusters of a first wave that others follow go together": func(s *scene) {
			s.in.Clusters[1].Wave = 0
			s.after(0).is(progressing, Advance, Advance, Stay, Stay).standIns()
		},
		"a field that the canary did not edit has one": func(s *scene) {
			s.edits("image=2", "image=2", "image=2 gpu=on", "image=2 gpu=on").passCanary()
			s.is(progressing, Advance, Stay, Advance, Stay).standIns("p2").says("its change to gpu")
		},
		"so has a value that the canary did not get": func(s *scene) {
			s.edits("image=pinned").passCanary().is(progressing, Advance, Advance, Stay, Stay).standIns("p1")
		},
		"a value that is each cluster's own has none": func(s *scene) {
			s.edits("id=c", "id=1", "id=2", "id=3").passCanary()
			s.is(progressing, Advance, Advance, Advance, Advance).standIns()
		},
		"unless its field is untried": func(s *scene) {
			s.edits("image=2", "id=1", "id=2", "id=3").passCanary().is(progressing, Advance, Advance, Stay, Stay)
		},
		"two untried edits are tried side by side": func(s *scene) {
			s.edits("image=2", "gpu=on", "arm=on", "gpu=on").passCanary().standIns("p1", "p2")
		},
		"within maxConcurrentClusters": func(s *scene) {
			s.in.Policy.Waves[1].MaxConcurrentClusters = new(intstr.FromInt32(1))
			s.edits("image=2", "gpu=on", "arm=on", "gpu=on").passCanary().standIns("p1")
		},
		"a canary without nodes proves nothing of its edits, though another passes the wave": func(s *scene) {
			s.in.Clusters[1].Wave = 0
			s.edits("image=2", "gpu=on", "gpu=on", "gpu=on").after(0).shows(1, Inconclusive).passCanary()
			s.is(progressing, Advance, Advance, Advance, Stay).standIns("p2")
		},
		"an unreachable canary has none": func(s *scene) {
			s.shows(0, Unreachable).after(deadline).is(noEvidence, Stay, Stay, Stay, Stay).standIns()
		},
		"a stand-in that fails halts the rollout": func(s *scene) {
			untriedByCanary(s).shows(1, Broken).is(halted, Advance, Finish, Stay, Stay)
		},
		"one whose failure is tolerated yields its turn": func(s *scene) {
			s.in.Policy.Waves[1].MaxFailedClusters = new(intstr.FromInt32(1))
			untriedByCanary(s).shows(1, Broken).is(progressing, Advance, Advance, Advance, Stay).standIns("p2")
		},
		"so does one that can give no evidence": func(s *scene) {
			untriedByCanary(s).shows(1, Inconclusive).is(progressing, Advance, Advance, Advance, Stay).standIns("p2")
		},
		"so does one that is paused": func(s *scene) {
			untriedByCanary(s).in.Clusters[1].Paused = true
			s.after(0).is(progressing, Advance, Stay, Advance, Stay).standIns("p2")
		},
		"so does one that cannot start": func(s *scene) {
			s.in.Clusters[1].Waiting, s.in.Clusters[2].Evidence = true, Unreachable
			s.edits("").after(0).is(progressing, Advance, Stay, Stay, Advance)
		},
		"so does one that lacks a dependency, but only once": func(s *scene) {
			missing := cause.New(v1alpha1.ReasonDependencyMissing, "Secret a is missing")
			untriedByCanary(s).in.Clusters[1].Cause = missing
			s.after(0).is(progressing, Advance, Stay, Advance, Stay).standIns("p2")
			s.in.Clusters[2].Cause, s.in.Clusters[3].Cause = missing, missing
			s.after(0).after(0).after(0).is(progressing, Advance, Advance, Stay, Stay).standIns("p1")
			s.after(deadline).is(halted, Advance, Finish, Stay, Stay)
		},
		"a cluster with working pods is preferred": func(s *scene) {
			s.in.Clusters[2].Pods = Pods{Ready: 2, Failing: 1, Proven: true}
			s.in.Clusters[3].Pods = Pods{Ready: 3, Proven: true}
			s.in.Clusters[1].Pods.Proven = true
			s.edits("").after(0).standIns("p3")
		},
		"a stand-in waits for its wave's approval": func(s *scene) {
			s.in.Policy.Waves[1].RequireApproval = true
			s.edits("").after(0).is(awaiting, Advance, Stay, Stay, Stay)
		},
		"a promotion skips its soak, but not its turn": func(s *scene) {
			s.in.Controls.Promoted = true
			untriedByCanary(s).shows(1, Healthy).is(progressing, Advance, Advance, Advance, Advance)
		},
		"its soak starts again after it was out of sight": func(s *scene) {
			untriedByCanary(s).shows(1, Healthy).after(soak/2).shows(1, Unreachable)
			if !s.last.Commit {
				s.Fatal("the end of the soak is not stored")
			}
			s.shows(1, Healthy).after(soak/2).is(soaking, Advance, Advance, Stay, Stay)
		},
		"and after a pod has faltered": func(s *scene) {
			untriedByCanary(s).shows(1, Healthy).in.Clusters[1].SteadySince = epoch.Add(soak / 2)
			s.after(soak).is(soaking, Advance, Advance, Stay, Stay)
		},
	} {
		t.Run(name, func(t *testing.T) { play(wideScene(t)) })
	}
}

func TestAClusterStaysInTheWaveInWhichItStarted(t *testing.T) {
	for name, play := range map[string]func(*scene){
		"a canary that is relabelled goes on soaking": func(s *scene) {
			s.after(0).shows(0, Healthy).in.Clusters[0].Wave = 2
			s.after(soak/2).is(soaking, Advance, Stay, Stay, Stay)
			s.after(soak/2).is(progressing, Advance, Advance, Advance, Advance)
		},
		"its failure is not tolerated by the limit of its new wave": func(s *scene) {
			s.in.Policy.Waves[1].MaxFailedClusters = new(intstr.FromInt32(1))
			s.after(0).in.Clusters[0].Wave = 1
			s.shows(0, Broken).is(halted, Finish, Stay, Stay, Stay).says("in wave canary")
		},
		"a stand-in stays first when an edit puts others in an earlier wave": func(s *scene) {
			s.edits("").after(0).standIns("p1")
			s.in.Clusters[2].Wave = 0
			s.after(0).is(progressing, Advance, Advance, Stay, Stay).standIns("p1").says("cluster p1 goes first")
			s.shows(1, Healthy).after(soak).is(progressing, Advance, Advance, Advance, Stay)
		},
		"one that proves nothing starts again when its labels ask for something else": func(s *scene) {
			s.after(0).shows(0, Inconclusive).is(noEvidence, Advance, Stay, Stay, Stay)
			s.edits("image=3").in.Clusters[0].Current = true
			s.after(0).is(progressing, Stay, Stay, Stay, Stay)
			s.edits("image=3").shows(0, Working).is(progressing, Advance, Stay, Stay, Stay)
			if got := s.last.State.Clusters["canary"].Wanted; got != "image=3" {
				s.Fatalf("the canary has started for %q", got)
			}
		},
		"one that has not started follows its labels": func(s *scene) {
			s.after(0).in.Clusters[3].Wave = 0
			s.after(0).is(progressing, Advance, Stay, Stay, Advance)
		},
		"so does one whose wave is no longer in the spec": func(s *scene) {
			s.after(0).in.Policy.Waves[0].Name = "renamed"
			s.shows(0, Healthy).is(soaking, Advance, Stay, Stay, Stay)
		},
		"a new revision goes by the labels again": func(s *scene) {
			s.after(0).in.Revision = "next"
			s.in.Clusters[0].Wave, s.in.Clusters[3].Wave = 1, 0
			s.after(0).is(progressing, Stay, Stay, Stay, Advance)
		},
	} {
		t.Run(name, func(t *testing.T) { play(wideScene(t)) })
	}
}
