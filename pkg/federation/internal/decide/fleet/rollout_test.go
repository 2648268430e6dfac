package fleet

import (
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

func TestEvidence(t *testing.T) {
	onTrial := func(s *scene) { inWaves(s); s.seen.Directive.OnTrial = true }
	asked := func(edit func(*assignment.Directive)) tweak { return func(s *scene) { edit(&s.seen.Directive) } }
	drifted := func(s *scene) { s.seen.Intact = false }
	const crashing, cannotPull = v1alpha1.ReasonCrashLooping, v1alpha1.ReasonPrewarmFailed
	const terminating = v1alpha1.ReasonNamespaceTerminating
	complete := phase(v1alpha1.PhaseComplete)
	for name, tc := range map[string]struct {
		changes []tweak
		want    rollout.Evidence
		reason  string
	}{
		"a passed trial is healthy":       {with(onTrial), rollout.Healthy, ""},
		"a failed trial is broken":        {with(onTrial, judgedAs(health.Failed, crashing)), rollout.Broken, crashing},
		"one under way is working":        {with(onTrial, judgedAs(health.Progressing, "")), rollout.Working, ""},
		"no eligible node proves nothing": {with(onTrial, judgedAs(health.NoEvidence, "")), rollout.Inconclusive, ""},
		"nor do pods that cannot move":    {with(onTrial, judgedAs(health.Blocked, "")), rollout.Inconclusive, ""},
		"an unreachable cluster says so":  {with(down), rollout.Unreachable, v1alpha1.ReasonUnreachable},
		"a silent cluster is unobserved":  {with(unobserved), rollout.Unobserved, ""},

		"health on an older revision is no evidence":      {with(onTrial, holding(copyOf(rev1))), rollout.Working, ""},
		"nor is health on a part of the bundle":           {with(onTrial, drifted), rollout.Working, ""},
		"in a rollout, a verdict outside a trial is none": {with(inWaves), rollout.Working, ""},
		"without a rollout any verdict counts":            {nil, rollout.Healthy, ""},
		"so it does once the rollout is complete": {
			with(inWaves, complete, granted(settledOn(rev2))), rollout.Healthy, "",
		},
		"but not for a cluster that is catching up": {
			with(inWaves, complete, granted(settledOn(rev2)), step(v1alpha1.StepStarted, cause.Cause{})),
			rollout.Working, "",
		},
		"nor if it is another revision that completed": {
			with(inWaves, complete, granted(settledOn(rev2)), func(s *scene) { s.state.rollout.Revision = rev1 }),
			rollout.Working, "",
		},

		"a refusal breaks the cluster": {with(onTrial, stoppedBy(rejected)), rollout.Broken, rejected.Reason},
		"a passing error does not":     {with(onTrial, stoppedBy(retrying)), rollout.Working, retrying.Reason},
		"a refusal counts while the cluster only finishes": {
			with(stoppedBy(rejected), asked(func(d *assignment.Directive) { d.Move = rollout.Finish })),
			rollout.Broken, rejected.Reason,
		},
		"a refusal of another revision does not count": {
			with(stoppedBy(rejected), asked(func(d *assignment.Directive) { d.Newest = rev1 })), rollout.Working, "",
		},
		"nor does one of what other labels rendered": {
			with(stoppedBy(rejected), asked(func(d *assignment.Directive) { d.Goal = "other" })), rollout.Working, "",
		},
		"a namespace that is being deleted says nothing of the revision": {
			with(stoppedBy(cause.New(terminating, ""))), rollout.Inconclusive, terminating,
		},
		"a refusal from before a retry does not count": {
			with(stoppedBy(rejected), asked(func(d *assignment.Directive) { d.Attempt = "earlier" })), rollout.Working, "",
		},
		"nor does one of a repair": {
			with(stoppedBy(rejected), asked(func(d *assignment.Directive) { d.Move = rollout.Stay })), rollout.Working, "",
		},
		"pulling images is working":      {with(warming(health.Progressing, "")), rollout.Working, ""},
		"failing to pull them is broken": {with(warming(health.Failed, cannotPull)), rollout.Broken, cannotPull},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(tc.changes)
			e := evidence(s.facts, s.state.rollout, s.cluster, "")
			equal(t, "evidence", e.Evidence, tc.want)
			equal(t, "reason", e.Cause.Reason, tc.reason)
		})
	}
}

func TestWhatTheRolloutIsToldOfACluster(t *testing.T) {
	good := func(name string) tweak {
		return func(s *scene) { s.facts.history, s.state.rollout.LastGoodRevision = historyOf(rev1, rev3, rev2), name }
	}
	// An override for other clusters makes a new revision, which gives this cluster the same objects.
	elsewhere := func(s *scene) {
		other := rendererOf(revision.Content{DaemonSet: baseJSON("agent:2"), Overrides: []v1alpha1.Override{{
			ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": "b"}}, Registry: "example.com",
		}}})
		s.facts.history, s.facts.source.newest = s.facts.history.with(other), other.Revision.Name
	}
	for name, tc := range map[string]struct {
		changes []tweak
		want    string
	}{
		"it is on trial with the newest revision": {nil, "canReturn current"},
		"it has nothing":                   {with(holding(nothing)), "empty"},
		"dependencies are nothing to lose": {with(holding(partial)), "empty"},
		"a deleted copy is":                {with(holding(nothing), granted(settledOn(rev1))), ""},
		"it has the last good revision":    {with(behind), ""},
		"it never got the last good one":   {with(behind, good(rev3)), ""},
		"it is current while unreachable":  {with(down), "canReturn current"},
		"its grant makes it current": {
			with(func(s *scene) { s.cluster.state.installed = copyOf(rev1) }), "canReturn current",
		},
		"not while it returns": {with(returning), "canReturn"},
		"a change for others leaves it unchanged": {
			with(good(rev2), granted(settledOn(rev2)), elsewhere), "current unchanged",
		},
		"but does not let a revision that failed through":      {with(elsewhere), "canReturn current"},
		"not even one that the host has forgotten to distrust": {with(granted(settledOn(rev2)), elsewhere), "current"},
		"its registration is paused":                           {with(paused), "canReturn current paused"},
		"its copy is paused": {
			with(func(s *scene) { s.seen.Paused = true }), "canReturn current paused",
		},
		"it cannot return to a revision that is gone": {
			with(func(s *scene) { s.facts.history = historyOf(rev2) }), "current",
		},
	} {
		s := newScene(tc.changes)
		findWanted(s.facts, s.state.rollout, []*cluster{s.cluster}, findWaits(s.facts.in))
		e := evidence(s.facts, s.state.rollout, s.cluster, "")
		flags := map[string]bool{
			"canReturn": e.CanReturn, "current": e.Current, "empty": e.Empty,
			"paused": e.Paused, "unchanged": e.Unchanged,
		}
		maps.DeleteFunc(flags, func(_ string, set bool) bool { return !set })
		equal(t, name, strings.Join(slices.Sorted(maps.Keys(flags)), " "), tc.want)
	}
}

func TestArrivingIsProgressOverPulling(t *testing.T) {
	progress := func(changes ...tweak) int {
		s := newScene(changes)
		return evidence(s.facts, s.state.rollout, s.cluster, "").Progress
	}
	if pulling, holds := progress(warming(health.Progressing, "")), progress(); pulling != 2 || holds <= pulling {
		t.Errorf("the progress is %d with two images pulled, and %d with the revision", pulling, holds)
	}
}

func TestWhatKeepsAClusterFromStarting(t *testing.T) {
	for name, tc := range map[string]struct {
		change tweak
		move   rollout.Move
		reason string
	}{
		"nothing does":              {func(*scene) {}, rollout.Advance, ""},
		"a cause of the whole does": {func(s *scene) { s.facts.cause = retrying }, rollout.Stay, retrying.Reason},
		"waitFor does":              {specified("waitFor: [{name: cni}]"), rollout.Stay, v1alpha1.ReasonWaitForMissing},
		"a WarmImage's turn does": {
			func(s *scene) { s.cluster.snapshot.HeldBack = true }, rollout.Stay, v1alpha1.ReasonWaitingForWave,
		},
		"the host is in no wave":           {theHost, rollout.Stay, ""},
		"nor is a deselected cluster":      {deselected, rollout.Stay, ""},
		"without a base nothing rolls out": {baseGone, rollout.Stay, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(with(holding(copyOf(rev1)), staying, tc.change))
			findWanted(s.facts, s.state.rollout, []*cluster{s.cluster}, findWaits(s.facts.in))
			decideRollout(s.facts, s.state.rollout, []*cluster{s.cluster}, false)
			equal(t, "move", s.cluster.move, tc.move)
			equal(t, "reason", s.cluster.waiting.Reason, tc.reason)
		})
	}
}

func TestAnOverrideThatFailsForAClusterLeavesItNothingToWant(t *testing.T) {
	broken := rendererOf(revision.Content{
		DaemonSet: baseJSON("agent:2"), Overrides: []v1alpha1.Override{{Registry: "{{cluster.labels.mirror}}"}},
	})
	s := newScene(nil)
	s.facts.history, s.facts.source.newest = s.facts.history.with(broken), broken.Revision.Name
	c := &cluster{snapshot: s.cluster.snapshot, state: s.cluster.state, placed: true}
	findWanted(s.facts, s.state.rollout, []*cluster{c}, findWaits(s.facts.in))
	equal(t, "reason", c.invalid.Reason, v1alpha1.ReasonInvalidOverride)
	equal(t, "current or synced", c.current || c.synced(), false)
}
