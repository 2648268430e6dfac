package health

import (
	"fmt"
	"slices"
	"time"

	"daemonfleet.io/daemonfleet/internal/phrase"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

// steadySince returns when the working pods, but for the spare most recent,
// last crashed or turned ready. A pod that fails now and then looks fine at
// most moments, and could otherwise sit out a soak.
func (j *judgement) steadySince(spare int) time.Time {
	if !j.policy.OnTrial {
		return time.Time{}
	}
	var times []time.Time
	for _, pair := range j.pairs {
		if !pair.Wanted() || !pair.Done() || pair.Node.Leaving {
			continue
		}
		pod, at := pair.Current, pair.Current.CrashedAt
		// Turning ready is no news on a node that joined, rebooted or was repaired,
		// or no soak would end under an autoscaler.
		late := j.joinedLater(pair.Node) || j.baseline.Has(pair.Node.Name) ||
			j.history[pair.Node.Name].incidents.reboots() > 0
		if !late && pod.Since.After(at) {
			at = pod.Since
		}
		times = append(times, at)
	}
	if len(times) == 0 {
		return time.Time{}
	}
	slices.SortFunc(times, time.Time.Compare)
	// As in judge, tolerance does not cover every node.
	return times[max(len(times)-1-spare, 0)]
}

// recentCrashes describes the current pods that have not run stably since they crashed, and is empty if there are none.
func (j *judgement) recentCrashes() string {
	var worst nodestate.NodePods
	var count int
	for _, pair := range j.pairs {
		pod := pair.Current
		if pod == nil || !pair.Wanted() || pod.CrashedAt.IsZero() {
			continue
		}
		if left := pod.CrashedAt.Add(nodestate.StableRun).Sub(j.now); left > 0 {
			j.verdict.recheckIn(left)
			count++
			if count == 1 || pod.Restarts > worst.Current.Restarts {
				worst = pair
			}
		}
	}
	if count == 0 {
		return ""
	}
	restarts := phrase.Count(int(worst.Current.Restarts), "restart")
	return firstOf(fmt.Sprintf("%s%s; %s", where(worst), restarts, worst.Current.LastCrash), count)
}
