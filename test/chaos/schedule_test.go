package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// action is one kind of step in a seed's installation.
type action struct {
	name   string
	weight int
	// do takes every choice from dice, which is the step's own, so that a step that fails changes no later one.
	do func(r *run, dice *rand.Rand) error
	// undo, if set, follows after up to maxFault, with the same dice.
	undo func(r *run, dice *rand.Rand) error
	// lasts is added to the time until undo.
	lasts time.Duration
	// always keeps the action in every mix, since it has its effect only now and then.
	always bool
}

const (
	meanGap  = 250 * time.Millisecond
	maxFault = 3 * time.Second
)

type step struct {
	at   time.Duration
	name string
	do   func(*run, *rand.Rand) error
	dice uint64
	// ends is true of a step that ends a fault.
	ends bool
}

func (s step) String() string { return fmt.Sprintf("%s %s %d", s.at, s.name, s.dice) }

func newDice(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func pick[T any](dice *rand.Rand, from ...T) T { return from[dice.IntN(len(from))] }

func upTo(dice *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(dice.Int64N(int64(limit)))
}

// schedule draws a seed's steps. Each seed also draws its own mix, which may leave
// an action out: one fault, such as a kill, can undo the state that another needs.
func schedule(seed uint64, length time.Duration, actions []action) []step {
	dice := newDice(seed)
	deck := slices.Clone(actions[:1])
	for _, a := range actions {
		share := pick(dice, 0, 1, 1, 3)
		if a.always {
			share = max(share, 1)
		}
		deck = append(deck, slices.Repeat([]action{a}, a.weight*share)...)
	}
	var steps []step
	for at := time.Duration(0); at < length; at += upTo(dice, 2*meanGap) {
		a, own := pick(dice, deck...), dice.Uint64()
		steps = append(steps, step{at, a.name, a.do, own, false})
		if a.undo != nil {
			end := min(at+a.lasts+upTo(dice, maxFault), length)
			steps = append(steps, step{end, "end " + a.name, a.undo, own, true})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps
}
