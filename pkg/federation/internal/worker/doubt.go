package worker

import (
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

// An API server answers before it has loaded its roles and filled the caches of its
// admission plugins, and refuses meanwhile. Such a refusal is believed once it has
// lasted for warmUp, or a member's restart would fail a rollout.
const warmUp = 10 * time.Second

// doubt holds when the present run of such refusals began, or zero.
type doubt struct{ since time.Time }

// classify is cause.Of for the outcomes of one job, in order.
func (d *doubt) classify(err error, now time.Time) cause.Cause {
	why := cause.Of(err)
	if !kube.IsStartupRefusal(err) {
		d.since = time.Time{}
		return why
	}
	if d.since.IsZero() {
		d.since = now
	}
	if now.Sub(d.since) < warmUp {
		why.Reason = v1alpha1.ReasonRetrying
	}
	return why
}
