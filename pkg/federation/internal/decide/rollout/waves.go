package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// wave is one wave during one decision.
type wave struct {
	spec     v1alpha1.Wave
	clusters []Cluster
	status   v1alpha1.WaveStatus
	tally    tally
	// leads is true of a first wave that others follow. Its clusters try a change together.
	leads bool
	// standInSoak is the longest soak of the waves that should have tried a change before this one.
	standInSoak time.Duration
}

// waveOf returns the index of the wave in which a cluster started, or else of the one that its labels put it in.
func (d *decider) waveOf(c Cluster) int {
	part := d.state.Clusters[c.Name]
	named := func(w v1alpha1.Wave) bool { return w.Name == part.Wave }
	i := slices.IndexFunc(d.in.Policy.Waves, named)
	if i >= 0 && (part.Begun() || d.state.OnProbation(c.Name, d.in.Now)) {
		return i
	}
	return c.Wave
}

func (d *decider) newWaves() []*wave {
	waves := make([]*wave, len(d.in.Policy.Waves))
	longest := soakOf(d.in.Policy.Waves[0])
	for i, spec := range d.in.Policy.Waves {
		status := v1alpha1.WaveStatus{Name: spec.Name, Phase: v1alpha1.PhasePending}
		for _, old := range d.state.Waves {
			if old.Name == spec.Name {
				status.SoakStarted, status.Soaked = old.SoakStarted, old.Soaked
			}
		}
		waves[i] = &wave{spec: spec, status: status, standInSoak: longest}
		longest = max(longest, soakOf(spec))
	}
	return waves
}

func soakOf(spec v1alpha1.Wave) time.Duration {
	if spec.Soak == nil {
		return 0
	}
	return spec.Soak.Duration
}

func (d *decider) inWaves() {
	waves, complete := d.newWaves(), d.state.Phase == v1alpha1.PhaseComplete
	for _, c := range d.in.Clusters {
		c = d.excuse(c)
		if complete {
			d.reconsider(c)
		}
		w := waves[d.waveOf(c)]
		if part := d.state.Clusters[c.Name]; part.Begun() && part.Wave == "" {
			// The part was read from a status entry, which has only its step.
			part.Wave, part.Soaked, part.CatchUp, part.Wanted = w.spec.Name, w.status.Soaked, complete, c.Wanted
			d.state.Clusters[c.Name] = part
		}
		d.watch(c)
		w.clusters = append(w.clusters, c)
	}
	for _, w := range waves {
		w.tally = d.count(w.clusters)
	}
	waves[0].leads = !complete && d.leads(waves)
	switch failed := slices.IndexFunc(waves, d.failsRevision); {
	case failed >= 0:
		d.fail(waves, failed)
	case complete:
		d.catchUp(waves)
	default:
		d.state.markUnproven()
		d.advance(waves)
	}
	d.state.Waves = nil
	for i, w := range waves {
		if implied := i == len(waves)-1; !implied || len(w.clusters) > 0 {
			d.state.Waves = append(d.state.Waves, w.report())
		}
	}
}

// leads reports whether the clusters of the first wave may try the revision together.
func (d *decider) leads(waves []*wave) bool {
	first := waves[0]
	// The waves may have been put in another order since that cluster started.
	startedElsewhere := slices.ContainsFunc(d.in.Clusters, func(c Cluster) bool {
		return d.state.Clusters[c.Name].Begun() && d.waveOf(c) > 0
	})
	// A first wave that takes the whole fleet protects nothing, so one of its clusters goes ahead.
	protects := len(first.clusters) < len(d.in.Clusters) || first.tally.changing < 2
	return protects && !first.status.Soaked && !startedElsewhere
}

func (w *wave) report() v1alpha1.WaveStatus {
	s := w.status
	s.Clusters, s.InFlight, s.Passed = int32(len(w.clusters)), int32(w.tally.inFlight), int32(w.tally.passed)
	s.Failed, s.Skipped = int32(len(w.tally.failed)), int32(w.tally.skipped)
	return s
}

// scale turns a count or percentage of the wave into a count.
func (w *wave) scale(limit *intstr.IntOrString, roundUp bool) int {
	// The schema admits no value that fails here, and 0 is the safe answer.
	n, _ := intstr.GetScaledValueFromIntOrPercent(limit, len(w.clusters), roundUp)
	return n
}

func (w *wave) hasRoom() bool {
	return w.spec.MaxConcurrentClusters == nil || w.tally.inFlight < max(1, w.scale(w.spec.MaxConcurrentClusters, true))
}

// failures returns the failed clusters of a wave whose parts match.
func (d *decider) failures(w *wave, match func(Part) bool) []Cluster {
	other := func(c Cluster) bool { return !match(d.state.Clusters[c.Name]) }
	return slices.DeleteFunc(slices.Clone(w.tally.failed), other)
}

// failsRevision reports whether too many clusters of a wave have failed in the revision's own rollout.
// Once that has completed, it takes a lost node: a wave that shrinks must not undo a revision long after.
func (d *decider) failsRevision(w *wave) bool {
	failed := d.failures(w, func(p Part) bool { return !p.CatchUp })
	justLostNodes := func(c Cluster) bool { return slices.Contains(d.lostNodes, c.Name) }
	if d.state.Phase == v1alpha1.PhaseComplete && !slices.ContainsFunc(failed, justLostNodes) {
		return false
	}
	return len(failed) > w.scale(w.spec.MaxFailedClusters, false)
}

func (d *decider) fail(waves []*wave, at int) {
	for _, w := range waves[:at] {
		w.status.Phase = v1alpha1.PhaseComplete
	}
	s, w := &d.state, waves[at]
	if s.Phase == v1alpha1.PhaseComplete && s.LastGoodRevision == d.in.Revision {
		s.LastGoodRevision, s.PreviousGoodRevision = s.PreviousGoodRevision, ""
	}
	s.markUnproven()
	w.status.Phase, s.Wave = v1alpha1.PhaseHalted, w.spec.Name
	first := d.failures(w, func(p Part) bool { return !p.CatchUp })[0].Name
	failure := s.Clusters[first].Failure
	message := fmt.Sprintf("revision %s failed in wave %s: cluster %s: %s: %s",
		d.in.Revision, w.spec.Name, first, failure.Reason, failure.Message)
	switch {
	case !d.in.Policy.Rollback:
		d.stop(v1alpha1.PhaseHalted, message)
	case !d.canReturn():
		d.stop(v1alpha1.PhaseHalted, message+"; there is no good revision to roll back to")
	default:
		d.stop(v1alpha1.PhaseRolledBack, message)
	}
}

// advance works on the first wave that has not passed.
func (d *decider) advance(waves []*wave) {
	s := &d.state
	s.Phase, s.Wave, s.Message = v1alpha1.PhaseProgressing, "", ""
	proved, tried := false, d.newTrials(waves)
	for i, w := range waves {
		// Evidence gates the waves that follow. The last one can do without its own.
		last := !slices.ContainsFunc(waves[i+1:], func(later *wave) bool { return later.tally.changing > 0 })
		w.status.Phase, s.Message = d.run(w, tried, last && proved)
		if w.status.Phase == v1alpha1.PhaseProgressing && d.in.Controls.Paused {
			w.status.Phase = v1alpha1.PhasePaused
		}
		if w.status.Phase != v1alpha1.PhaseComplete {
			s.Phase, s.Wave = w.status.Phase, w.spec.Name
			break
		}
		proved = proved || w.tally.healthy > 0
	}
	switch {
	case s.Wave == "" && len(d.in.Clusters) > 0:
		s.Phase, d.out.Commit, d.out.Ended = v1alpha1.PhaseComplete, true, true
		s.markGood(d.in.Revision)
		d.finishSettled(waves, false)
	case d.in.Controls.Paused:
		s.Phase, s.Message = v1alpha1.PhasePaused, pausedMessage
	}
}

// run starts what it can of a wave, and says what the wave waits for.
func (d *decider) run(w *wave, tried *trials, proved bool) (v1alpha1.RolloutPhase, string) {
	name, controls := w.spec.Name, d.in.Controls
	approved := !w.spec.RequireApproval || controls.Promoted || slices.Contains(controls.Approved, name)
	d.watchStandIns(w, tried)
	d.start(w, tried, approved)
	t := &w.tally
	if !w.status.Soaked && (t.unproven || len(t.waiting) > 0) {
		d.dropSoak(w)
	}
	switch standIn := d.standInOf(w); {
	// Those that are skipped count, since they catch up unasked once the revision has completed.
	case len(t.waiting)+t.skipped > 0 && !approved:
		return v1alpha1.PhaseAwaitingApproval,
			fmt.Sprintf("wave %s needs approval: run `daemonfleet rollout approve`", name)
	case standIn != "" && t.inFlight == 0:
		return v1alpha1.PhaseSoaking, fmt.Sprintf("wave %s: %s; it soaks for %s", name, standIn, w.standInSoak)
	case standIn != "":
		return v1alpha1.PhaseProgressing, fmt.Sprintf("wave %s: %s", name, standIn)
	case t.inFlight > 0:
		return v1alpha1.PhaseProgressing,
			fmt.Sprintf("wave %s: %d of %d clusters are done", name, t.passed, len(w.clusters))
	case len(t.waiting) > 0:
		c := t.waiting[0]
		why := cmp.Or(c.Cause.Message, "it has not answered yet")
		return v1alpha1.PhaseProgressing, fmt.Sprintf("wave %s waits for cluster %s: %s", name, c.Name, why)
	case t.changing == 0 || w.status.Soaked || (t.healthy == 0 && proved):
		return v1alpha1.PhaseComplete, ""
	case t.healthy == 0:
		d.dropSoak(w)
		return v1alpha1.PhaseNoEvidence, fmt.Sprintf("no cluster of wave %s runs revision %s: each is unreachable, "+
			"paused, failed, blocked or has no eligible node; fix one, or change the waves", name, d.in.Revision)
	case d.soaking(w):
		return v1alpha1.PhaseSoaking, fmt.Sprintf("wave %s soaks for %s", name, w.spec.Soak.Duration)
	}
	w.status.Soaked = true
	for _, c := range w.clusters {
		if part := d.state.Clusters[c.Name]; part.Step == v1alpha1.StepPassed && c.Evidence == Healthy {
			d.prove(c, tried)
		}
	}
	return v1alpha1.PhaseComplete, ""
}

// dropSoak commits, or a restart would find the old start and count the time since.
func (d *decider) dropSoak(w *wave) {
	if w.status.SoakStarted != nil {
		w.status.SoakStarted, d.out.Commit = nil, true
	}
}

func (d *decider) soaking(w *wave) bool {
	soak := soakOf(w.spec)
	if soak == 0 || d.in.Controls.Promoted {
		return false
	}
	var started time.Time
	if w.status.SoakStarted != nil {
		started = w.status.SoakStarted.Time
	}
	started, running := d.soak(started, w.tally.steadySince, soak)
	w.status.SoakStarted = &metav1.MicroTime{Time: started}
	return running
}

// soak returns when a soak began, which is now if started is zero, and whether it still runs.
func (d *decider) soak(started, steadySince time.Time, length time.Duration) (time.Time, bool) {
	if started.IsZero() {
		started = d.in.Now
	}
	// The pods' own times also cover what happened while no controller was looking.
	if steadySince.After(started) {
		started = steadySince
	}
	end := started.Add(length)
	if d.in.Now.Before(end) {
		d.wakeAt(end)
	}
	return started, d.in.Now.Before(end)
}
