package rollout

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

func soakOf(spec v1alpha1.Wave) time.Duration {
	if spec.Soak == nil {
		return 0
	}
	return spec.Soak.Duration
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
