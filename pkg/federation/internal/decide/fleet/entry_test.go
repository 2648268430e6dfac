package fleet

import (
	"fmt"
	"strings"
	"testing"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

// stored gives the cluster an entry from before a restart, about the present spec and revision.
func stored(state v1alpha1.ClusterState) tweak {
	return func(s *scene) {
		unobserved(s)
		s.cluster.state.entry = &v1alpha1.ClusterStatus{State: state, Reason: "Stored", Desired: 5, Updated: 4, Ready: 2}
		s.facts.in.Propagation.Status = v1alpha1.PropagationStatus{ObservedUID: "uid", ObservedGeneration: 1, Revision: rev2}
	}
}

func noted(s *scene) { s.seen.Note = cause.New(v1alpha1.ReasonFieldsDropped, "the note") }

var (
	behind       = holding(copyOf(rev1))
	crashed      = judgedAs(health.Failed, v1alpha1.ReasonCrashLooping)
	failedInWave = step(v1alpha1.StepFailed, rejected)
	rolledBack   = phase(v1alpha1.PhaseRolledBack)
	wasReady     = stored(v1alpha1.StateReady)
)

func reverted(s *scene) { behind(s); rolledBack(s); s.seen.Directive.Move = rollout.Revert }

var returning = granted(onTrialWith(rev2).Return())

func removalAt(step v1alpha1.RemovalStep) tweak {
	return func(s *scene) { leaving(s); s.cluster.state.removal = step }
}

func TestTheStateAndReasonOfAnEntry(t *testing.T) {
	unrenderable := func(s *scene) {
		s.cluster.wanted, s.cluster.target, s.cluster.current = nil, "", false
		s.cluster.invalid = cause.New(v1alpha1.ReasonInvalidOverride, "no such label")
	}
	edited := func(s *scene) { s.facts.in.Propagation.Generation++ }
	askedToRemove := func(s *scene) { removing(s); s.seen.Directive.Remove = v1alpha1.DeletionDelete }
	for name, tc := range map[string]struct {
		changes []tweak
		want    string
	}{
		"healthy on the newest revision": {nil, "Ready"},
		"a note stops nothing":           {with(noted), "Ready FieldsDropped"},
		"having no node is no fault":     {with(judgedAs(health.NoEvidence, "NoEligibleNodes")), "Ready NoEligibleNodes"},
		"a note outranks that": {
			with(judgedAs(health.NoEvidence, "NoEligibleNodes"), noted), "Ready FieldsDropped",
		},
		"old pods that stay":            {with(judgedAs(health.Blocked, "OldPods")), "Progressing OldPods"},
		"a crash outranks a note":       {with(crashed, noted), "Failed CrashLooping"},
		"a refusal":                     {with(stoppedBy(rejected)), "Failed Rejected"},
		"a passing error":               {with(stoppedBy(retrying)), "Pending Retrying"},
		"an override that fails here":   {with(unrenderable), "Failed InvalidOverride"},
		"an invalid spec":               {with(invalid, behind), "Pending InvalidSpec"},
		"a pause outranks a refusal":    {with(paused, stoppedBy(rejected)), "Pending Paused"},
		"a paused cluster can be Ready": {with(paused), "Ready Paused"},
		"so can a suspended one":        {with(suspend), "Ready"},
		"suspended before its turn":     {with(suspend, behind), "Pending Suspended"},
		"pulling images":                {with(warming(health.Progressing, "Progressing")), "Warming Progressing"},
		"being sent the revision":       {with(behind), "Pending Progressing"},
		"waiting for its wave":          {with(behind, staying), "Pending WaitingForWave"},
		"waiting for something else": {
			with(behind, staying, func(s *scene) { s.cluster.waiting = retrying }), "Pending Retrying",
		},
		"a refusal from before an edit is not shown": {with(stoppedBy(rejected), edited), "Pending Progressing"},
		"nor is one of an earlier revision": {
			with(stoppedBy(rejected), func(s *scene) { s.seen.Directive.Newest = rev1 }), "Pending Progressing",
		},

		"unreachable":                         {with(down), "Unknown Unreachable"},
		"not heard from yet":                  {with(unobserved), "Pending Progressing"},
		"a stored entry stands until it is":   {with(wasReady), "Ready Stored"},
		"not once the cluster is unreachable": {with(wasReady, down), "Unknown Unreachable"},
		"not after an edit":                   {with(wasReady, edited), "Pending Progressing"},
		"not if it was about a removal":       {with(stored(v1alpha1.StateRemoving)), "Pending Progressing"},
		"not for a new revision": {
			with(wasReady, func(s *scene) { s.facts.source.newest = rev3 }), "Pending Progressing",
		},
		"not if it comes from a backup": {
			with(wasReady, func(s *scene) { s.facts.in.Propagation.UID = "restored" }), "Pending Progressing",
		},
		"the host has the health of the base": {with(theHost, crashed), "Failed HostCluster"},

		"a failure in a wave outlasts a recovery": {with(failedInWave), "Failed Rejected"},
		"and a lost connection":                   {with(failedInWave, down), "Failed Rejected"},
		"a tolerated one ends with a recovery":    {with(failedInWave, phase(v1alpha1.PhaseComplete)), "Ready"},
		"and not before": {
			with(failedInWave, phase(v1alpha1.PhaseComplete), crashed), "Failed Rejected",
		},
		"a rollback that is on its way": {with(failedInWave, rolledBack, returning), "Pending RollingBack"},
		"one with nowhere to go":        {with(rolledBack, granted(settledOn(rev2).Return())), "Pending NoWayBack"},
		"a return outlasts its rollout": {with(returning), "Pending RollingBack"},
		"a stand-in says so": {
			with(func(s *scene) { s.cluster.standIn = cause.New(v1alpha1.ReasonStandIn, "first") }), "Ready StandIn",
		},
		"a rollback that has arrived":        {with(failedInWave, reverted), "Ready RolledBack"},
		"it leaves a failed override behind": {with(unrenderable, reverted), "Ready RolledBack"},

		"leaving, in its grace":             {with(removalAt(v1alpha1.RemovalPending)), "Removing RemovalPending"},
		"leaving, with no brake":            {with(leaving), "Removing RemovalPending"},
		"a hold outranks all else":          {with(removalAt(v1alpha1.RemovalHeld), suspend, down), "Removing RemovalHeld"},
		"leaving while suspended":           {with(leaving, suspend, down), "Removing Suspended"},
		"leaving while unreachable":         {with(removing, down, paused), "Removing Unreachable"},
		"leaving while paused":              {with(removing, paused), "Removing Paused"},
		"being removed":                     {with(removing, failedInWave), "Removing Removing"},
		"a removal that is refused":         {with(askedToRemove, stoppedBy(rejected)), "Removing Rejected"},
		"a refusal from before the removal": {with(removing, stoppedBy(rejected)), "Removing Removing"},
	} {
		s := newScene(tc.changes)
		e := entry(s.facts, s.state.rollout, s.cluster)
		equal(t, name, strings.TrimSpace(fmt.Sprint(e.State, " ", e.Reason)), tc.want)
	}
}

func TestTheMessageOfAnEntry(t *testing.T) {
	templateOnly := func(s *scene) {
		s.facts.in.Base = must(kube.Parse(fmt.Appendf(nil,
			`{"spec": {"template": {"spec": {"nodeSelector": {%q: "true"}}}}}`, v1alpha1.LabelTemplateOnly)))
	}
	const isPaused = " has the annotation daemonfleet.io/paused, so nothing is written"
	const host = "this is the host, where the base stands for its copy"
	for want, changes := range map[string][]tweak{
		"Offline: connection refused":   with(down),
		"the verdict; the note":         with(crashed, noted),
		"the KubeFedCluster" + isPaused: with(paused),
		"the copy" + isPaused:           with(func(s *scene) { s.seen.Paused = true }),
		"sending revision " + rev2:      with(behind),
		"the Propagation was deleted":   with(deleted, baseGone, removing),
		"the verdict":                   with(reverted, crashed),
		host:                            with(theHost),

		"the base was deleted, and the brake holds the deletion": with(baseGone, removalAt(v1alpha1.RemovalHeld)),

		"clusters have left the placement; the copy goes after a grace of 1m0s": with(leaving),
		"revision " + rev2 + " failed here: Rejected: a webhook said no":        with(failedInWave, reverted),
		host + "; the base is template-only, so it runs no pod here (set targetNamespace to run one)": with(
			theHost, templateOnly),
	} {
		s := newScene(changes)
		equal(t, "message", entry(s.facts, s.state.rollout, s.cluster).Message, want)
	}
}

func TestWhatAnEntrySaysThatAClusterHolds(t *testing.T) {
	judgedBase := func(generation int64) tweak {
		return func(s *scene) {
			theHost(s)
			holding(nothing)(s)
			s.seen.Directive.BaseUID, s.seen.Directive.BaseGeneration = "base", generation
		}
	}
	type outcome struct {
		revision        string
		partial, synced bool
		desired         int32
	}
	for name, tc := range map[string]struct {
		changes []tweak
		want    outcome
	}{
		"the newest revision": {nil, outcome{rev2, false, true, 3}},
		"an older revision":   {with(behind), outcome{rev1, false, false, 3}},
		"only dependencies":   {with(holding(partial)), outcome{"", true, false, 3}},
		"an older revision with the same objects counts as the newest": {
			with(func(s *scene) { s.cluster.state.installed = copyOf(rev1) }), outcome{rev2, false, true, 3},
		},
		"an unreachable cluster is not synced":  {with(down), outcome{rev2, false, false, 0}},
		"a stored entry keeps its counts":       {with(wasReady), outcome{rev2, false, true, 5}},
		"it is not synced on an older revision": {with(wasReady, behind), outcome{rev1, false, false, 5}},
		"nor if it had failed":                  {with(stored(v1alpha1.StateFailed)), outcome{rev2, false, false, 5}},
		"the host has the newest revision":      {with(judgedBase(1)), outcome{rev2, false, true, 3}},
		"but is not synced on an earlier base":  {with(judgedBase(0)), outcome{rev2, false, false, 3}},
	} {
		s := newScene(tc.changes)
		e := entry(s.facts, s.state.rollout, s.cluster)
		equal(t, name, outcome{e.Revision, e.Partial, e.Synced, e.Desired}, tc.want)
	}
}

func TestAnEntrySaysThatARollbackSparedItsCluster(t *testing.T) {
	wave := func(phase v1alpha1.RolloutPhase, soaked bool) tweak {
		return func(s *scene) {
			s.state.rollout.Waves = []v1alpha1.WaveStatus{{Name: "canary", Phase: phase, Soaked: soaked}}
		}
	}
	pending, halted := wave(v1alpha1.PhasePending, false), wave(v1alpha1.PhaseHalted, false)
	spared := "the cluster never got revision " + rev2 + " in this rollout"
	for name, tc := range map[string]struct {
		changes []tweak
		want    string
	}{
		"its wave was not reached":             {with(pending), spared},
		"its wave failed before its turn":      {with(halted), spared},
		"it passed in the wave that failed":    {with(halted, step(v1alpha1.StepPassed, cause.Cause{})), ""},
		"a completed revision was undone":      {with(wave(v1alpha1.PhaseComplete, false)), ""},
		"an earlier wave failed after its own": {with(wave(v1alpha1.PhasePending, true)), ""},
		"its own trouble comes first":          {with(pending, crashed), "the verdict"},
	} {
		s := newScene(append(with(inWaves, reverted), tc.changes...))
		equal(t, name, entry(s.facts, s.state.rollout, s.cluster).Message, tc.want)
	}
}
