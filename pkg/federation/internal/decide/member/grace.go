package member

import (
	"time"

	"daemonfleet.io/daemonfleet/internal/deadline"
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

// An API server answers before it has loaded its roles and filled the caches of its
// admission plugins, and refuses meanwhile. Such a refusal is believed once it has
// lasted for startupGrace, or a member's restart would fail a rollout.
const startupGrace = 10 * time.Second

// forbiddenGrace holds when the present run of such refusals began, or zero.
type forbiddenGrace struct{ since time.Time }

// classify is cause.Of for the outcomes of one Propagation's syncs, in order.
func (g forbiddenGrace) classify(err error, now time.Time) (forbiddenGrace, cause.Cause) {
	why := cause.Of(err)
	if !kube.IsStartupRefusal(err) {
		return forbiddenGrace{}, why
	}
	g.since = deadline.Earliest(g.since, now)
	if now.Sub(g.since) < startupGrace {
		why.Reason = v1alpha1.ReasonRetrying
	}
	return g, why
}
