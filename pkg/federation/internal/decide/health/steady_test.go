package health

import (
	"testing"
	"time"
)

func TestSteadySince(t *testing.T) {
	readyFor := func(d time.Duration) trait { return func(h *host) { h.pod.Since = ago(d) } }
	const long, short = 40 * time.Second, 5 * time.Second
	steady, flapped := readyFor(long), readyFor(short)
	for name, tc := range map[string]struct {
		snapshot snapshot
		want     time.Duration
	}{
		"a pod that turned ready again":    {cluster(trial(), steady, flapped), short},
		"a crash that readiness missed":    {cluster(trial(), steady, all(steady, restarted(1, short))), short},
		"a node that joined":               {cluster(trial(), steady, all(joined, flapped)), long},
		"a crash on a node that joined":    {cluster(trial(), steady, all(joined, restarted(1, short))), short},
		"a dead node that was repaired":    {cluster(trial("n1"), steady, flapped), long},
		"a draining node":                  {cluster(trial(), steady, all(draining, flapped)), long},
		"a tolerated node":                 {cluster(tolerating("1"), steady, flapped), long},
		"a tolerance that is used up":      {cluster(tolerating("1"), steady, flapped, crashing), short},
		"tolerance never covers all nodes": {cluster(tolerating("100%"), flapped, flapped), short},
	} {
		if v := judge(tc.snapshot); v.Outcome != Passed || !v.SteadySince.Equal(ago(tc.want)) {
			t.Errorf("%s: %s, and steady for %s, want %s", name, v.Outcome, now.Sub(v.SteadySince), tc.want)
		}
	}
}
