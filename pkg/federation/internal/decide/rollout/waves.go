package rollout

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// wave is one wave during one decision.
type wave struct {
	v1alpha1.Wave
	clusters []Cluster
	status   v1alpha1.WaveStatus
	tally
}

func (d *decider) inWaves() {
	waves := make([]*wave, len(d.Policy.Waves))
	for i, spec := range d.Policy.Waves {
		waves[i] = &wave{Wave: spec, status: v1alpha1.WaveStatus{Name: spec.Name, Phase: v1alpha1.PhasePending}}
		for _, old := range d.State.Waves {
			if old.Name == spec.Name {
				waves[i].status.SoakStarted, waves[i].status.Soaked = old.SoakStarted, old.Soaked
			}
		}
	}
	for _, c := range d.Clusters {
		d.watch(c)
		waves[c.Wave].clusters = append(waves[c.Wave].clusters, c)
	}
	for _, w := range waves {
		w.tally = d.count(w.clusters)
	}
	if d.State.Phase == v1alpha1.PhaseComplete {
		d.catchUp(waves)
	} else if failed := slices.IndexFunc(waves, (*wave).tooManyFailed); failed >= 0 {
		d.fail(waves, failed)
	} else {
		d.advance(waves)
	}
	d.State.Waves = nil
	for i, w := range waves {
		if implied := i == len(waves)-1; !implied || len(w.clusters) > 0 {
			d.State.Waves = append(d.State.Waves, w.report())
		}
	}
}

func (w *wave) report() v1alpha1.WaveStatus {
	s := w.status
	s.Clusters, s.InFlight, s.Passed = int32(len(w.clusters)), int32(w.inFlight), int32(w.passed)
	s.Failed, s.Skipped = int32(len(w.failed)), int32(w.skipped)
	return s
}

// scale turns a count or percentage of the wave into a count.
func (w *wave) scale(limit *intstr.IntOrString, roundUp bool) int {
	// The schema admits no value that fails here, and 0 is the safe answer.
	n, _ := intstr.GetScaledValueFromIntOrPercent(limit, len(w.clusters), roundUp)
	return n
}

func (w *wave) tooManyFailed() bool { return len(w.failed) > w.scale(w.MaxFailedClusters, false) }

func (w *wave) hasRoom() bool {
	return w.MaxConcurrentClusters == nil || w.inFlight < max(1, w.scale(w.MaxConcurrentClusters, true))
}

func (d *decider) fail(waves []*wave, at int) {
	for _, w := range waves[:at] {
		w.status.Phase = v1alpha1.PhaseComplete
	}
	w := waves[at]
	w.status.Phase, d.State.Wave = v1alpha1.PhaseHalted, w.Name
	first := w.failed[0].Name
	failure := d.State.Clusters[first].Failure
	message := fmt.Sprintf("revision %s failed in wave %s: cluster %s: %s: %s", d.Revision, w.Name, first, failure.Reason, failure.Message)
	switch {
	case !d.Policy.Rollback:
		d.stop(v1alpha1.PhaseHalted, message)
	case d.State.LastGoodRevision == "" && !d.anyAdopted():
		d.stop(v1alpha1.PhaseHalted, message+"; there is no good revision to roll back to")
	default:
		d.stop(v1alpha1.PhaseRolledBack, message)
	}
}

// advance works on the first wave that has not passed.
func (d *decider) advance(waves []*wave) {
	s := &d.State
	s.Phase, s.Wave, s.Message = v1alpha1.PhaseProgressing, "", ""
	proved := false
	for i, w := range waves {
		// Evidence gates the waves that follow. The last one can do without its own.
		last := !slices.ContainsFunc(waves[i+1:], func(later *wave) bool { return later.changing > 0 })
		w.status.Phase, s.Message = d.run(w, last && proved)
		if w.status.Phase == v1alpha1.PhaseProgressing && d.Controls.Paused {
			w.status.Phase = v1alpha1.PhasePaused
		}
		if w.status.Phase != v1alpha1.PhaseComplete {
			s.Phase, s.Wave = w.status.Phase, w.Name
			break
		}
		proved = proved || w.healthy > 0
	}
	switch {
	case s.Wave == "" && len(d.Clusters) > 0:
		s.Phase, d.Commit = v1alpha1.PhaseComplete, true
		s.markGood(d.Revision)
		d.forgetSettled()
	case d.Controls.Paused:
		s.Phase, s.Message = v1alpha1.PhasePaused, pausedMessage
	}
}

// run starts what it can of a wave, and says what the wave waits for.
func (d *decider) run(w *wave, proved bool) (v1alpha1.RolloutPhase, string) {
	approved := !w.RequireApproval || d.Controls.Promoted || slices.Contains(d.Controls.Approved, w.Name)
	d.start(w, func(Cluster) bool { return approved })
	if !w.status.Soaked && (w.unproven || len(w.waiting) > 0) {
		d.dropSoak(w)
	}
	switch {
	// Those that are skipped count, since they catch up unasked once the revision has completed.
	case len(w.waiting)+w.skipped > 0 && !approved:
		return v1alpha1.PhaseAwaitingApproval, fmt.Sprintf("wave %s needs approval: run `daemonfleet rollout approve`", w.Name)
	case w.inFlight > 0:
		return v1alpha1.PhaseProgressing, fmt.Sprintf("wave %s: %d of %d clusters are done", w.Name, w.passed, len(w.clusters))
	case len(w.waiting) > 0:
		c := w.waiting[0]
		return v1alpha1.PhaseProgressing, fmt.Sprintf("wave %s waits for cluster %s: %s", w.Name, c.Name, c.Cause.Message)
	case w.changing == 0 || w.status.Soaked || (w.healthy == 0 && proved):
		return v1alpha1.PhaseComplete, ""
	case w.healthy == 0:
		d.dropSoak(w)
		return v1alpha1.PhaseNoEvidence, fmt.Sprintf(
			"no cluster of wave %s runs revision %s: each is unreachable, paused, failed, blocked or has no eligible node; fix one, or change the waves",
			w.Name, d.Revision)
	case d.soaking(w):
		return v1alpha1.PhaseSoaking, fmt.Sprintf("wave %s soaks for %s", w.Name, w.Soak.Duration)
	}
	w.status.Soaked = true
	return v1alpha1.PhaseComplete, ""
}

// dropSoak commits, or a restart would find the old start and count the time since.
func (d *decider) dropSoak(w *wave) {
	if w.status.SoakStarted != nil {
		w.status.SoakStarted, d.Commit = nil, true
	}
}

func (d *decider) soaking(w *wave) bool {
	if w.Soak == nil || w.Soak.Duration == 0 || d.Controls.Promoted {
		return false
	}
	if w.status.SoakStarted == nil {
		w.status.SoakStarted = &metav1.MicroTime{Time: d.Now}
	}
	// The pods' own times also cover what happened while no controller was looking.
	if w.steadySince.After(w.status.SoakStarted.Time) {
		w.status.SoakStarted = &metav1.MicroTime{Time: w.steadySince}
	}
	end := w.status.SoakStarted.Add(w.Soak.Duration)
	if d.Now.Before(end) {
		d.wakeAt(end)
		return true
	}
	return false
}

// start admits waiting clusters, and skips those that stay unreachable.
func (d *decider) start(w *wave, allowed func(Cluster) bool) {
	if d.Controls.Paused {
		return
	}
	// Those that hold the revision already go first, since they are in flight whatever is decided here.
	for _, current := range []bool{true, false} {
		for _, c := range w.waiting {
			part := d.State.Clusters[c.Name]
			switch {
			case c.Current != current:
				continue
			// One that was lost from sight with the revision is never skipped, not even after a retry.
			case c.Evidence.unobserved() && !c.Current:
				if d.overdue(&part, 0) {
					part = Part{Step: v1alpha1.StepSkipped}
				}
			case c.Current || (allowed(c) && !c.Waiting && w.hasRoom()):
				part, d.Commit = Part{Step: v1alpha1.StepStarted, since: d.Now}, true
				d.wakeAt(d.Now.Add(d.Policy.Deadline))
				if !c.Evidence.settled() {
					w.inFlight++
				}
			default:
				part = Part{}
			}
			d.State.Clusters[c.Name] = part
		}
	}
	w.tally = d.count(w.clusters)
}

// catchUp brings a completed revision to clusters that join or return, a few at a time.
// Too many failures in a wave keep it from replacing further agents there, but hold up no first install.
func (d *decider) catchUp(waves []*wave) {
	for _, w := range waves {
		failing := w.tooManyFailed()
		d.start(w, func(c Cluster) bool { return !failing || !c.Installed })
		w.status.Phase = v1alpha1.PhaseComplete
	}
	d.forgetSettled()
}

// forgetSettled keeps a finished rollout from taking room in status.
func (d *decider) forgetSettled() {
	for _, c := range d.Clusters {
		if c.Current && c.Evidence.settled() {
			delete(d.State.Clusters, c.Name)
		}
	}
}
