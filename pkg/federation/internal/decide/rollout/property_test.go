package rollout

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// simCluster is a simulated member, which knows nothing of the decision's state.
type simCluster struct {
	name string
	wave int
	// holds is its revision, and healthyAt when that first ran there, or zero.
	holds        string
	healthyAt    time.Time
	down, broken bool
	// fresh is true if the rollout under way has written to it.
	fresh bool
	// unobserved is true from a restart until its first report.
	unobserved bool
	// labelled is the wave of its labels. It becomes wave unless the cluster has started.
	labelled int
	// variant is an edit that it gets beside the one that all get, or "".
	variant string
}

type sim struct {
	t        *rapid.T
	now      time.Time
	policy   Policy
	controls Controls
	newest   int
	clusters []*simCluster
	// state is in memory, and stored is what survives a restart.
	state, stored State
	// statusOnly is true if no grants are stored, so that only each cluster's step survives.
	// No cluster is relabelled then.
	statusOnly bool
}

func (s *sim) revision() string { return fmt.Sprint("r", s.newest) }

func (s *sim) snapshot() Input {
	in := Input{Now: s.now, Revision: s.revision(), Policy: s.policy, Controls: s.controls}
	for _, c := range s.clusters {
		seen := Cluster{Name: c.name, Wave: c.labelled, Evidence: Working, Current: c.holds == in.Revision}
		seen.Wanted, seen.Change = in.Revision, changeOf("image=new "+c.variant)
		seen.Unchanged = seen.Current && s.state.LastGoodRevision == in.Revision && !s.state.Clusters[c.name].Begun()
		switch {
		case c.down:
			seen.Evidence = Unreachable
		case c.unobserved:
			seen.Evidence = Unobserved
		case seen.Current && c.broken:
			seen.Evidence = Broken
		case seen.Current && !c.healthyAt.IsZero():
			seen.Evidence = Healthy
		}
		in.Clusters = append(in.Clusters, seen)
	}
	return in
}

// decide makes one decision and checks each write that follows from it.
func (s *sim) decide() {
	retried := s.controls.Request.ID != s.state.HandledRequest && s.controls.Request.Revision == s.revision()
	for _, c := range s.clusters {
		part := s.state.Clusters[c.name]
		startsAgain := retried && (s.state.Phase == v1alpha1.PhaseRolledBack || part.Step == v1alpha1.StepFailed)
		if s.state.Revision != s.revision() || !part.Begun() || startsAgain {
			c.wave = c.labelled
		}
	}
	d := Decide(s.state, s.snapshot())
	s.state = d.State
	if d.Commit {
		s.stored = d.State
	}
	for i, c := range s.clusters {
		switch {
		case c.down || c.unobserved:
		case d.Moves[i] == Revert && c.holds != d.State.LastGoodRevision:
			c.holds, c.healthyAt, c.broken, c.fresh = d.State.LastGoodRevision, time.Time{}, false, false
		case d.Moves[i] == Advance && c.holds != s.revision():
			s.checkWrite(c)
			c.holds, c.healthyAt, c.broken, c.fresh = s.revision(), time.Time{}, false, true
		}
	}
}

func (s *sim) checkWrite(to *simCluster) {
	if !s.stored.Clusters[to.name].Begun() || s.stored.Revision != s.revision() {
		s.t.Fatalf("%s is written before its start is stored", to.name)
	}
	size, inFlight := 0, 1
	for _, c := range s.clusters {
		if c.wave == to.wave {
			size++
			if c.fresh && c.healthyAt.IsZero() && !c.broken && s.state.Clusters[c.name].Step != v1alpha1.StepFailed {
				inFlight++
			}
		}
	}
	spec := s.policy.Waves[to.wave]
	if limit, err := intstr.GetScaledValueFromIntOrPercent(spec.MaxConcurrentClusters, size, true); err == nil && inFlight > limit {
		s.t.Fatalf("writing %s makes %d in flight in wave %s, and the limit is %d", to.name, inFlight, spec.Name, limit)
	}
	s.checkTried(to)
	if s.state.Phase == v1alpha1.PhaseComplete {
		return
	}
	if spec.RequireApproval && len(s.controls.Approved) == 0 {
		s.t.Fatalf("%s is written without approval", to.name)
	}
	for wave := range to.wave {
		s.checkPassed(wave, to)
	}
}

// checkTried demands that, past the first wave, no cluster gets an edit beside the one that is trying it.
func (s *sim) checkTried(to *simCluster) {
	if to.wave == 0 && s.state.Phase != v1alpha1.PhaseComplete {
		return
	}
	var trying *simCluster
	for _, c := range s.clusters {
		if c.holds != s.revision() || (to.variant != "" && c.variant != to.variant) {
			continue
		}
		if !c.healthyAt.IsZero() && s.now.Sub(c.healthyAt) >= s.policy.Waves[0].Soak.Duration {
			return
		}
		if c.fresh && s.state.OnTrial(c.name) {
			trying = c
		}
	}
	if trying != nil {
		s.t.Fatalf("%s is written while %s has yet to prove the edit %q", to.name, trying.name, to.variant)
	}
}

// checkPassed demands that a wave had a healthy cluster for its whole soak, and has none left out without cause.
func (s *sim) checkPassed(wave int, to *simCluster) {
	spec, members, proved := s.policy.Waves[wave], 0, false
	for _, c := range s.clusters {
		if c.wave != wave {
			continue
		}
		members++
		ran := c.holds == s.revision() && !c.healthyAt.IsZero()
		proved = proved || (ran && s.now.Sub(c.healthyAt) >= spec.Soak.Duration)
		if step := s.state.Clusters[c.name].Step; !ran && step != v1alpha1.StepSkipped && step != v1alpha1.StepFailed {
			s.t.Fatalf("%s is written while %s, of an earlier wave, is at step %q", to.name, c.name, step)
		}
	}
	if members > 0 && !proved {
		s.t.Fatalf("%s is written although wave %s has not been healthy for its soak", to.name, spec.Name)
	}
}

// restart keeps only what is stored.
func (s *sim) restart() {
	status := v1alpha1.PropagationStatus{Revision: s.stored.Revision, Rollout: &s.stored.RolloutStatus}
	for _, c := range s.clusters {
		status.Clusters = append(status.Clusters, v1alpha1.ClusterStatus{Name: c.name, Step: s.stored.Clusters[c.name].Step})
		c.unobserved = true
	}
	s.state = Restore(status)
	if s.statusOnly {
		return
	}
	for name, part := range s.stored.Clusters {
		s.state.Clusters[name] = part.Stored()
	}
}

func (s *sim) work(c *simCluster) {
	c.unobserved = false
	if c.healthyAt.IsZero() && !c.broken && !c.down {
		c.healthyAt = s.now
	}
}

func (s *sim) request(action v1alpha1.RolloutAction) {
	s.controls.Request = v1alpha1.RolloutRequest{ID: s.controls.Request.ID + "x", Action: action, Revision: s.revision()}
}

func (s *sim) approveAll() {
	s.controls.Approved = nil
	for _, wave := range s.policy.Waves {
		s.controls.Approved = append(s.controls.Approved, wave.Name)
	}
}

func drawSim(t *rapid.T) *sim {
	good := State{Revision: "r0", RolloutStatus: v1alpha1.RolloutStatus{Phase: v1alpha1.PhaseComplete, LastGoodRevision: "r0"}}
	s := &sim{t: t, now: epoch, newest: 1, state: good, stored: good, policy: Policy{Deadline: deadline, Rollback: rapid.Bool().Draw(t, "rollback")}}
	limits := []*intstr.IntOrString{nil, ptr.To(intstr.FromInt32(1)), ptr.To(intstr.FromInt32(2)), ptr.To(intstr.FromString("30%"))}
	for i := range rapid.IntRange(1, 4).Draw(t, "waves") {
		s.policy.Waves = append(s.policy.Waves, v1alpha1.Wave{
			Name:                  fmt.Sprint("w", i),
			Soak:                  &metav1.Duration{Duration: time.Duration(rapid.IntRange(0, 3).Draw(t, "soak")) * time.Minute},
			MaxConcurrentClusters: rapid.SampledFrom(limits).Draw(t, "concurrent"),
			MaxFailedClusters:     rapid.SampledFrom(limits).Draw(t, "failed"),
			RequireApproval:       rapid.Bool().Draw(t, "approval"),
		})
	}
	for i := range rapid.IntRange(1, 10).Draw(t, "clusters") {
		s.clusters = append(s.clusters, &simCluster{
			name: fmt.Sprint("c", i), holds: "r0", labelled: rapid.IntRange(0, len(s.policy.Waves)-1).Draw(t, "wave"),
			variant: rapid.SampledFrom([]string{"", "", "gpu=on", "arm=on"}).Draw(t, "variant"),
		})
	}
	s.statusOnly = rapid.IntRange(0, 3).Draw(t, "storage") == 0
	return s
}

func (s *sim) event() {
	c := rapid.SampledFrom(s.clusters).Draw(s.t, "cluster")
	switch rapid.IntRange(0, 19).Draw(s.t, "event") {
	case 0, 1, 2:
		s.now = s.now.Add(time.Duration(rapid.IntRange(1, 400).Draw(s.t, "seconds")) * time.Second)
	case 3:
		s.restart()
	case 4:
		c.down = !c.down
	case 5:
		c.broken = c.fresh && c.healthyAt.IsZero()
	case 6:
		s.newest, s.controls.Approved = s.newest+1, nil
		for _, c := range s.clusters {
			c.fresh = false
		}
	case 7:
		s.controls.Paused = !s.controls.Paused
	case 8, 9:
		s.approveAll()
	case 10:
		s.stored = s.state
	case 11:
		if s.state.Phase == v1alpha1.PhaseRolledBack {
			s.request(v1alpha1.ActionRetry)
		}
	case 12:
		// Only a cluster that has started is relabelled, and only to a later wave,
		// which leaves each wave's past as it was.
		if !s.statusOnly && c.fresh && s.state.Clusters[c.name].Begun() {
			c.labelled = rapid.IntRange(c.labelled, len(s.policy.Waves)-1).Draw(s.t, "wave")
		}
	default:
		s.work(c)
	}
}

func TestARolloutIsSafeUnderAnyEventsAndConvergesAfterThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSim(t)
		for range rapid.IntRange(20, 200).Draw(t, "events") {
			s.event()
			s.decide()
		}
		s.controls.Paused = false
		s.approveAll()
		for _, c := range s.clusters {
			c.down, c.broken = false, false
			s.work(c)
		}
		s.request(v1alpha1.ActionRetry)
		for range 40 {
			s.decide()
			for _, c := range s.clusters {
				s.work(c)
			}
			s.now = s.now.Add(time.Minute)
		}
		for _, c := range s.clusters {
			if c.holds != s.revision() || s.state.Phase != v1alpha1.PhaseComplete {
				t.Fatalf("after the faults stopped, %s holds %s of %s, in phase %s: %s", c.name, c.holds, s.revision(), s.state.Phase, s.state.Message)
			}
		}
	})
}
