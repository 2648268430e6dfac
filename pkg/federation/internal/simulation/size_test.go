package simulation

import (
	"math/rand/v2"
	"time"
)

// size bounds a history. A choice that a list has twice is twice as likely.
type size struct {
	name string
	// members is the number of clusters, and nodes that in each. The topic nodeChanges raises the last choice.
	members, nodes []int
	// topics is how many are drawn. Without secondAgent, sharing is not among them.
	topics      int
	secondAgent bool
	// wholeChance is how often an agent starts with a ServiceAccount, a role and a pull secret.
	wholeChance               float64
	leastActions, mostActions int
	// pauses bound the time between two actions.
	pauses []time.Duration
	// batches saves reconciles and syncs before the first action, and on the way back to Ready.
	batches bool
	// restartOneIn is how rare the restart at rest is. A crash is an action of its own.
	restartOneIn uint64
}

var (
	// long lets the next action come within a reconcile's delay, a cluster's update, a wave or a whole rollout.
	long = &size{
		name: "long", members: []int{2, 3, 3, 4}, nodes: []int{1, 1, 1, 2, 2},
		topics: 3, secondAgent: true, wholeChance: 0.25, leastActions: 3, mostActions: 8, restartOneIn: 1,
		pauses: []time.Duration{50 * time.Millisecond, 2 * time.Second, 8 * time.Second, 20 * time.Second, time.Minute},
	}
	// short has most actions come while the controller is still busy with the one before.
	short = &size{
		name: "short", members: []int{3, 3, 3, 3, 3, 3, 3, 4}, nodes: []int{1},
		topics: 2, wholeChance: 0.03, leastActions: 2, mostActions: 4, batches: true, restartOneIn: 5,
		pauses: []time.Duration{50 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, 20 * time.Second},
	}
	sizes = []*size{long, short}
)

// longOneIn is how rare long histories are after the first seeds.
const longOneIn = 25

// sizeOf makes the first seeds long, so that a run of a few thousand has enough histories of each size.
func sizeOf(seed uint64) *size {
	if seed <= enoughHistories || rand.New(rand.NewPCG(seed, 1)).IntN(longOneIn) == 0 {
		return long
	}
	return short
}
