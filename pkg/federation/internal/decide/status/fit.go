package status

import (
	"cmp"
	"slices"

	"daemonfleet.io/daemonfleet/internal/phrase"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
)

const (
	maxClusterMessage   = 768
	maxConditionMessage = 1536
	// MaxObjectSize is the most that a Propagation takes, less room for conditions and managedFields.
	MaxObjectSize = 1<<20 - 48<<10
)

// fit returns the entries within room bytes. It gives up messages first, then
// node counts, and only then whole entries, starting with those that the
// controller can do without after a restart.
func fit(entries []Entry, room int) ([]v1alpha1.ClusterStatus, int32) {
	var list []v1alpha1.ClusterStatus
	for _, e := range entries {
		e.Message = phrase.Line(e.Message, maxClusterMessage)
		list = append(list, e.ClusterStatus)
	}
	// JSON escapes a byte as up to six.
	bound := 0
	for _, c := range list {
		bound += 320 + len(c.Name) + 6*len(c.Message)
	}
	if bound <= room {
		return list, 0
	}
	excess := len(digest.JSON(list)) - room
	leastNeeded := make([]int, len(list))
	for i := range list {
		leastNeeded[i] = len(list) - 1 - i
	}
	slices.SortStableFunc(leastNeeded, func(a, b int) int { return cmp.Compare(need(list[a]), need(list[b])) })
	for _, trim := range []func(*v1alpha1.ClusterStatus){
		func(c *v1alpha1.ClusterStatus) { c.Message = "" },
		func(c *v1alpha1.ClusterStatus) { c.Desired, c.Updated, c.Ready = 0, 0, 0 },
		func(c *v1alpha1.ClusterStatus) { *c = v1alpha1.ClusterStatus{} },
	} {
		for _, i := range leastNeeded {
			if excess <= 0 {
				break
			}
			excess -= size(list[i])
			trim(&list[i])
			excess += size(list[i])
		}
	}
	list = slices.DeleteFunc(list, func(c v1alpha1.ClusterStatus) bool { return c.Name == "" })
	return list, int32(len(entries) - len(list))
}

func size(c v1alpha1.ClusterStatus) int {
	if c.Name == "" {
		return 0
	}
	return len(digest.JSON(c)) + len(",")
}

func need(c v1alpha1.ClusterStatus) int {
	switch {
	case c.Removal != "" || c.State == v1alpha1.StateFailed:
		return 3
	case c.Step == v1alpha1.StepStarted || c.State == v1alpha1.StateUnknown:
		return 2
	case c.State != v1alpha1.StateReady:
		return 1
	}
	return 0
}
