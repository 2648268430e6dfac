package health

import (
	"slices"
	"time"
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
		// Turning ready is no news on a node that joined or was repaired, or no soak would end under an autoscaler.
		late := pair.Node.Created.After(j.template.Arrived) || j.baseline.Has(pair.Node.Name)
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
