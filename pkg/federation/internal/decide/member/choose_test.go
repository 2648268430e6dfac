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
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

func TestGoal(t *testing.T) {
	finish, revert := move(rollout.Finish), move(rollout.Revert)
	preferAdopted := func(s *scene) { revert(s); s.directive().PreferAdopted = true }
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
		"it installs nothing":                     {with(remembering(partial), revert), none},
		"it takes over nothing":                   {with(foreign, revert), none},
		"it has no goal without a good revision":  {with(running(rev2), revert, good("")), back("")},
		"it prefers what adoption replaced":       {with(running(rev2), adoptedFrom(rev3), preferAdopted), back(rev3)},
		"not if the undo names a revision":        {with(running(rev2), adoptedFrom(rev3), revert), back(rev1)},
		"not if the cluster is on the good one":   {with(running(rev1), adoptedFrom(rev3), preferAdopted), back(rev1)},
		"not if that revision is gone":            {with(running(rev2), adoptedFrom("gone"), preferAdopted), back(rev1)},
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

func TestOwnBundle(t *testing.T) {
	install := func(s *scene) { s.directive().Install = true }
	knownAs := func(name string) change { return remembering(copyOf(name)) }
	for name, tc := range map[string]struct {
		changes []change
		want    string
	}{
		"an empty cluster has none":                        {nil, ""},
		"it gets the last good revision if it is told to":  {with(install), rev1},
		"a deleted copy is made again as it was":           {with(knownAs(rev3), install), rev3},
		"a copy that is found keeps its marked revision":   {with(given(bundleOf(rev3)), install), rev3},
		"the mark is old where a revision changed nothing": {with(running(rev2), knownAs(sameAsRev2)), sameAsRev2},
		"what is remembered is old after a crash":          {with(running(rev2), knownAs(rev1)), rev2},
		"without a mark, what is remembered counts":        {with(running(rev2), markedAs(""), knownAs(rev1)), rev1},
		"so it does if the cluster's labels have changed":  {with(running(rev2), relabelled, knownAs(rev3)), rev3},
		"unless that revision is gone":                     {with(running(rev2), relabelled, knownAs("gone")), rev2},
		"a copy of an unknown revision is left alone":      {with(running(rev2), markedAs("unknown"), knownAs(rev1)), ""},
	} {
		equal(t, name, revisionOf(ownBundle(newScene(tc.changes...).read())), tc.want)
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
	equal(t, "observation", Converged(newScene(running(rev2), adoptedFrom(rev3), dropped).read()).observed,
		assignment.Observation{
			Digest: bundleOf(rev2).Digest, Adopted: rev3,
			Note: cause.New(v1alpha1.ReasonFieldsDropped, "this cluster dropped spec.a, spec.b"),
		})
}
