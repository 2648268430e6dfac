package member

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

func TestGoal(t *testing.T) {
	finish, revert := move(rollout.Finish), move(rollout.Revert)
	noGoal := granted(func(g *assignment.Grant) { g.Goal = nil })
	type outcome struct {
		revision string
		mode     plan.Mode
		reason   string
	}
	none := outcome{mode: plan.Repair}
	back := func(name string) outcome { return outcome{revision: name, mode: plan.Revert} }
	for name, tc := range map[string]struct {
		changes []change
		want    outcome
	}{
		"Advance goes to the newest revision":     {with(running(rev1)), outcome{revision: rev2}},
		"an override that fails here is an error": {with(newest(unrenderable)), outcome{reason: "InvalidOverride"}},
		"Stay has no goal":                        {with(running(rev1), move(rollout.Stay)), none},
		"Finish keeps the newest revision":        {with(running(rev2), finish), outcome{revision: rev2}},
		"Finish starts nothing":                   {with(running(rev1), finish), none},
		"Revert goes to the last good revision":   {with(running(rev2), revert), back(rev1)},
		"it brings back a copy that was deleted":  {with(remembering(copyOf(rev2)), revert), back(rev1)},
		"it has no goal without a good revision":  {with(running(rev2), revert, good("")), back("")},
		"it goes only where it is granted to":     {with(running(rev2), adoptedFrom(rev3), revert), back(rev1)},
		"it goes nowhere without a grant":         {with(remembering(partial), revert, noGoal), back("")},
		"nor does Advance":                        {with(running(rev1), noGoal), outcome{}},
	} {
		bundle, mode, err := goal(newScene(tc.changes...).read())
		equal(t, name, outcome{revisionOf(bundle), mode, cause.Of(err).Reason}, tc.want)
	}
}

func TestFallback(t *testing.T) {
	denied := apierrors.NewForbidden(schema.GroupResource{Resource: "daemonsets"}, "agent",
		errors.New(`User "fleet" cannot update resource "daemonsets" in API group "apps" in the namespace "ns"`))
	deniedForLong := func(s *scene) { s.state().forbidden.since = now.Add(-time.Minute) }
	for name, tc := range map[string]struct {
		changes []change
		goal    string
		err     error
		want    string
	}{
		"a cluster without a goal keeps its own":     {with(running(rev1)), "", nil, rev1},
		"so does one that waits for its goal":        {with(running(rev1)), rev2, nil, rev1},
		"so does one that refuses it":                {with(running(rev1)), rev2, rejected, rev1},
		"one that has reached it needs none":         {with(running(rev2)), rev2, rejected, ""},
		"a passing error is tried again instead":     {with(running(rev1)), rev2, errors.New("timeout"), ""},
		"so is the refusal of a starting server":     {with(running(rev1)), rev2, denied, ""},
		"until it has lasted":                        {with(running(rev1), deniedForLong), rev2, denied, rev1},
		"someone else's DaemonSet is never repaired": {with(running(rev1), foreign), "", nil, ""},
	} {
		equal(t, name, revisionOf(Fallback(newScene(tc.changes...).read(), bundleOf(tc.goal), tc.err)), tc.want)
	}
}

var relabelled = marked(func(m *drift.Marks) { m.Record.Bundle = "rendered for other labels" })

func expecting(name string) change {
	return granted(func(g *assignment.Grant) { g.Expected = library.Digest(name, render.Cluster{}) })
}

var undigested = marked(func(m *drift.Marks) { m.Record.Bundle = "" })

func TestARepairRestoresOnlyWhatTheClusterWasGranted(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []change
		want    string
	}{
		"an empty cluster gets nothing":                    {nil, ""},
		"it gets a first copy if one is granted":           {with(held(rev1)), rev1},
		"a deleted copy is made again as it was":           {with(running(rev3), without(agentRef)), rev3},
		"a copy is repaired to the bundle that it has":     {with(given(bundleOf(rev3)), held(rev3)), rev3},
		"the mark is old where a revision changed nothing": {with(running(rev2), held(sameAsRev2)), sameAsRev2},
		"without a revision mark, the digest counts":       {with(running(rev2), markedAs("")), rev2},
		"without a digest, the grant counts":               {with(running(rev2), undigested, held(rev1)), rev1},
		"a copy of another bundle is left alone":           {with(running(rev2), held(rev1)), ""},
		"so is one that was rendered for other labels":     {with(running(rev2), relabelled), ""},
		"so is one for which nothing is granted":           {with(running(rev2), held("")), ""},
		"a copy that is deleted just after an advance does not come back older": {
			with(running(rev1), synced, held(rev1), move(rollout.Finish), without(agentRef)), "",
		},
		"it comes back once the host side knows of the advance": {
			with(running(rev1), synced, move(rollout.Finish), without(agentRef)), rev2,
		},
	} {
		equal(t, name, revisionOf(Fallback(newScene(tc.changes...).read(), nil, nil)), tc.want)
	}
}

func TestACopyThatTheHostSideDoesNotExpectIsNotWritten(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []change
		writes  bool
	}{
		"the expected digest is advanced from":   {with(running(rev1), expecting(rev1)), true},
		"another one is not":                     {with(running(rev3), expecting(rev1)), false},
		"nor is any, if none is expected":        {with(running(rev1), expecting("")), false},
		"nor is another one returned from":       {with(running(rev3), expecting(rev2), move(rollout.Revert)), false},
		"the goal itself is no surprise":         {with(running(rev2), drifted, expecting(rev1)), true},
		"nor is what this worker has written":    {with(newest(rev3), synced, newest(rev1), expecting(rev2)), true},
		"nor is a copy that has lost its digest": {with(running(rev3), undigested, expecting(rev1)), true},
		"nor is the lack of a copy":              {with(expecting(rev1)), true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(tc.changes...)
			*s.state() = s.state().Begin(*s.directive())
			d := Decide(s.read())
			*s.state() = d.State
			equal(t, "it has a goal", d.Goal != nil, tc.writes)
			equal(t, "it may clean up", DecideCleanUp(s.read()) != CleanUp{}, tc.writes)
			equal(t, "it reports the copy's sequence", d.State.observed.Sequence == 1, !tc.writes)
			equal(t, "writes are withheld", s.deliver(bundleOf(rev2), plan.Advance).Withheld, !tc.writes)
		})
	}
}

func TestAnUnexpectedCopyIsWrittenOnceTheHostSideHasAccountedForIt(t *testing.T) {
	s := newScene(running(rev3), expecting(rev1))
	sync := func() { *s.state() = Decide(s.read()).State }
	sync()
	equal(t, "writable at first", s.state().writable(), false)
	equal(t, "writable for a removal", new(s.state().Begin(assignment.Directive{Remove: "Delete"})).writable(), true)
	expecting(rev3)(s)
	sync()
	equal(t, "writable once it is expected", s.state().writable(), true)
}

func TestConvergedSaysWhatHasTheCopysName(t *testing.T) {
	for want, changes := range map[assignment.Presence][]change{
		assignment.Absent: nil, assignment.Foreign: with(foreign), assignment.Ours: with(running(rev1)),
	} {
		equal(t, "presence", Converged(newScene(changes...).read()).observed.Copy, want)
	}
}

func TestWhatIsInstalledOnceConverged(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []change
		want    assignment.Installed
	}{
		"an empty cluster holds nothing":            {nil, nothing},
		"a copy that is found gives its revision":   {with(given(bundleOf(rev1)), remembering(partial)), copyOf(rev1)},
		"one without a revision is still something": {with(given(bundleOf(rev1)), markedAs("")), partial},
		"an older mark does not replace what is known": {
			with(running(rev2), remembering(copyOf(sameAsRev2))), copyOf(sameAsRev2),
		},
		"nor does one whose revision has been pruned": {with(running(rev2), markedAs("pruned")), copyOf(rev2)},
		"an unknown revision with other objects does": {
			with(running(rev2), markedAs("later"), relabelled), copyOf("later"),
		},
		"a deleted copy keeps its revision":              {with(running(rev1), without(agentRef)), copyOf(rev1)},
		"one that is taken over leaves its dependencies": {with(running(rev1), foreign), partial},
		"someone else's DaemonSet is nothing of ours":    {with(foreign), nothing},
	} {
		equal(t, name, Converged(newScene(tc.changes...).read()).Installed, tc.want)
	}
}

func TestConvergedReportsTheMarks(t *testing.T) {
	dropped := marked(func(m *drift.Marks) { m.Record.Dropped = []string{"spec.a", "spec.b"} })
	s := newScene(running(rev2), adoptedFrom(rev3), excusing(rev1), dropped)
	equal(t, "observation", Converged(s.read()).observed,
		assignment.Observation{
			Copy: assignment.Ours, Digest: bundleOf(rev2).Digest, Marked: rev2, Left: rev1, Adopted: rev3,
			Unmanaged: "spec.a of DaemonSet ns/agent\nspec.b of DaemonSet ns/agent\n",
			Note:      cause.New(v1alpha1.ReasonFieldsDropped, "this cluster dropped spec.a, spec.b"),
		})
}
