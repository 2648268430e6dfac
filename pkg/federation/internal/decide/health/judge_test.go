package health

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"daemonfleet.io/daemonfleet/internal/holdpod"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

func trial(excused ...string) Policy {
	return Policy{OnTrial: true, HasBaseline: true, Excused: excused}
}

func tolerating(amount string) Policy {
	policy := trial()
	policy.MaxUnavailableNodes = new(intstr.Parse(amount))
	return policy
}

func edited(s snapshot, edit func(*snapshot)) snapshot {
	edit(&s)
	return s
}

// check compares the start of "Outcome/Reason: Message".
func check(t *testing.T, v Verdict, want string) {
	t.Helper()
	if got := fmt.Sprintf("%s/%s: %s", v.Outcome, v.Reason, v.Message); !strings.HasPrefix(got, want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestJudge(t *testing.T) {
	const recently, longAgo = 20 * time.Second, 2 * time.Hour
	proven, firstInstall := Policy{Proven: true}, Policy{OnTrial: true}
	ordered := trial("n0")
	ordered.PodOrder = &v1alpha1.PodOrder{}
	for name, tc := range map[string]struct {
		snapshot snapshot
		want     string
	}{
		"current, ready pods pass":         {cluster(trial(), healthy, healthy), "Passed/"},
		"healthy old pods are no evidence": {cluster(trial(), old, old), "Progressing/Progressing: 0 of 2"},
		"a crashing old pod is not blamed": {cluster(trial(), all(old, crashing), healthy), "Progressing/"},
		"no node is no evidence":           {cluster(trial()), "NoEvidence/NoEligibleNodes"},
		"tainted nodes are no evidence": {
			cluster(trial(), all(podless, tainted("gpu"))), "NoEvidence/NoEligibleNodes",
		},
		"only excused nodes are no evidence": {
			cluster(trial("n0"), dead(longAgo)), "Blocked/AllNodesNotReady: every node is NotReady: n0",
		},
		"a first CNI is waited for": {
			cluster(trial("n0"), notReady(longAgo)),
			"Progressing/Progressing: 0 of 1 nodes run a ready, current pod; node n0",
		},

		"a crash loop fails":                   {cluster(trial(), old, crashing, crashing), "Failed/CrashLooping: node n1, pod p-n1: exit code 1 (and 1 more node)"},
		"a missing image fails":                {cluster(trial(), old, cannotPull("not found")), "Failed/ImagePullFailed: node n1, pod p-n1: not found"},
		"a busy registry gets time":            {cluster(trial(), healthy, cannotPull("pull QPS exceeded")), "Progressing/PodsUnavailable"},
		"a pod that is up between crashes":     {cluster(trial(), restarted(3, time.Second)), "Failed/CrashLooping: node n0, pod p-n0: exit code 2"},
		"two restarts are an accident":         {cluster(trial(), restarted(2, time.Second)), "Passed/"},
		"past crashes spare a proven template": {cluster(proven, restarted(40, time.Second)), "Passed/"},
		"crashes before the trial are forgiven": {edited(cluster(trial(), restarted(9, time.Second)), func(s *snapshot) {
			s.restartsBefore = map[types.UID]int32{"n0": 8}
		}), "Passed/"},

		"a node that was dead before is excused":   {cluster(trial("n1"), healthy, all(old, dead(longAgo))), "Passed/: 1 node is excused: n1"},
		"an excused node that recovers is judged":  {cluster(trial("n1"), healthy, crashing), "Failed/CrashLooping"},
		"a draining node is excused":               {cluster(trial(), healthy, all(draining, dead(recently))), "Passed/"},
		"a draining node's old pod is waited for":  {cluster(trial(), healthy, all(draining, old)), "Progressing/"},
		"a node that just joined is excused":       {cluster(trial(), healthy, all(joined, notReady(time.Second))), "Passed/"},
		"a node lost under the new pod fails":      {cluster(trial(), healthy, dead(recently)), "Failed/NodesLost: node n1 went NotReady under the new pod p-n1"},
		"a blip is not yet a loss":                 {cluster(trial(), healthy, notReady(5*time.Second)), "Progressing/PodsUnavailable"},
		"a loss stands after its pod is gone":      {cluster(trial(), healthy, all(dead(recently), podless)), "Failed/NodesLost"},
		"a loss stands while its pod terminates":   {cluster(trial(), healthy, all(dead(recently), terminating)), "Failed/NodesLost"},
		"a fix is not blamed for an earlier loss":  {cluster(trial(), healthy, notReady(5*time.Minute)), "Progressing/PodsUnavailable"},
		"a node lost under the old pod only waits": {cluster(trial(), healthy, all(old, dead(recently))), "Progressing/PodsUnavailable"},
		"a proven template loses no node":          {cluster(proven, healthy, dead(recently)), "Passed/"},
		"a first install excuses earlier deaths":   {cluster(firstInstall, healthy, dead(longAgo), all(podless, dead(recently))), "Passed/: 2 nodes are excused"},
		"a first install can lose a node":          {cluster(firstInstall, healthy, dead(recently)), "Failed/NodesLost"},
		"a first CNI can crash on NotReady nodes":  {cluster(firstInstall, all(notReady(longAgo), crashing)), "Failed/CrashLooping"},

		"dead nodes use up the budget": {
			cluster(trial("n0"), all(old, terminating, dead(longAgo)), old),
			"Blocked/BlockedByDeadNodes: 1 excused node uses up the update's budget of 1 (n0)",
		},
		"and that of podOrder": {cluster(ordered, all(old, dead(longAgo)), old), "Blocked/BlockedByDeadNodes"},
		"nor does a crash on a node that has just joined, which will count against the template": {
			cluster(trial(), all(joined, crashing), old), "Progressing/",
		},
		"a dead node without a pod uses none": {cluster(trial("n0"), all(podless, dead(longAgo)), old), "Progressing/"},
		"a larger budget is not used up": {edited(cluster(trial("n0"), all(old, dead(longAgo)), old), func(s *snapshot) {
			s.ds.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromInt32(2))}
		}), "Progressing/"},
		"OnDelete leaves old pods": {edited(cluster(trial(), old, old, healthy), func(s *snapshot) {
			s.ds.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
		}), "Blocked/OldPods: 2 pods are"},

		"a tolerated node may crash":          {cluster(tolerating("1"), healthy, crashing), "Passed/: within maxUnavailableNodes: node n1"},
		"a percentage is rounded down":        {cluster(tolerating("49%"), healthy, crashing), "Failed/CrashLooping"},
		"tolerance does not cover every node": {cluster(tolerating("100%"), crashing, crashing), "Failed/CrashLooping"},
		"tolerance does not cover old pods":   {cluster(tolerating("1"), healthy, old), "Progressing/"},

		"a pod cache from before a rollback": {edited(cluster(trial(), healthy, healthy), func(s *snapshot) {
			s.ds.Status.UpdatedNumberScheduled = 1
		}), "Progressing/"},
		"a pod cache that lacks the only pod": {edited(cluster(trial(), podless), func(s *snapshot) {
			s.ds.Status = cluster(trial(), healthy).ds.Status
		}), "Progressing/"},
		"a node cache that lacks a node": {edited(cluster(trial(), healthy), func(s *snapshot) {
			s.ds.Status.DesiredNumberScheduled = 2
		}), "Progressing/"},
	} {
		t.Run(name, func(t *testing.T) { check(t, judge(tc.snapshot), tc.want) })
	}
}

func TestUnobservedTotalsAreNoEvidence(t *testing.T) {
	ds := cluster(trial(), healthy).ds
	check(t, judgeTotals(ds, Policy{}), "Passed/")
	ds.Generation++
	if v := judgeTotals(ds, Policy{}); v.Outcome != Progressing || v.NoOldPods || v.Updated != 0 {
		t.Errorf("got %+v from a status about the last generation", v)
	}
}

func TestJudgeWarm(t *testing.T) {
	images := func(states ...holdpod.State) trait {
		return func(h *host) {
			for _, state := range states {
				h.pod.Images = append(h.pod.Images, holdpod.Result{Image: "a:2", State: state, Message: "not found"})
			}
		}
	}
	warm, cold := images(holdpod.Pulled, holdpod.Pulled), images(holdpod.Pulled, holdpod.Pulling)
	full := all(images(holdpod.Pulling), unready, func(h *host) { h.pod.Unschedulable, h.pod.Detail = true, "Too many pods" })
	for name, tc := range map[string]struct {
		snapshot snapshot
		want     string
	}{
		"every image on every node":      {cluster(trial(), warm, all(warm, unready)), "Passed/"},
		"one image is still coming":      {cluster(trial(), warm, cold), "Progressing/Progressing: 1 of 2 nodes have the new images; waiting for n1"},
		"an older prewarm pod is no use": {cluster(trial(), all(warm, old)), "Progressing/"},
		"a pull fails":                   {cluster(trial(), warm, images(holdpod.Failed)), "Failed/PrewarmFailed: node n1, pod p-n1: image a:2: not found"},
		"a dead node cannot pull":        {cluster(trial(), warm, all(cold, notReady(time.Second))), "Passed/"},
		"a full node is named":           {cluster(trial(), warm, full), "Passed/: 1 of 2 nodes have the new images; no room for the pod on n1"},
		"only full nodes prove nothing":  {cluster(trial(), full), "Progressing/"},
		"no node needs no warming":       {cluster(trial()), "Passed/"},
	} {
		t.Run(name, func(t *testing.T) { check(t, judgeWarm(tc.snapshot), tc.want) })
	}
}

var anyHost = rapid.Custom(func(t *rapid.T) trait {
	return all(
		rapid.SampledFrom([]trait{healthy, healthy, old}).Draw(t, "template"),
		rapid.SampledFrom([]trait{healthy, healthy, healthy, draining, joined, tainted("gpu"), dead(time.Hour), dead(20 * time.Second), notReady(time.Second)}).Draw(t, "node"),
		rapid.SampledFrom([]trait{healthy, healthy, healthy, unready, crashing, terminating, podless}).Draw(t, "pod"),
	)
})

func TestJudgeProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOfN(anyHost, 0, 5).Draw(t, "hosts")
		policy := Policy{
			OnTrial: true, Proven: rapid.Bool().Draw(t, "proven"), HasBaseline: rapid.Bool().Draw(t, "baseline"),
			Excused: rapid.SliceOf(rapid.SampledFrom([]string{"n0", "n1", "n2"})).Draw(t, "excused"),
		}
		s := cluster(policy, hosts...)
		v := judge(s)

		var done, oldPods, blamable int
		for _, pair := range s.pairs {
			done += int(one(pair.Wanted() && pair.Done()))
			oldPods += int(one(pair.Old != nil))
			blamable += int(one(!pair.Node.Ready || (pair.Current != nil && pair.Current.Fault != 0)))
			settled := pair.Wanted() && pair.Node.Ready && !pair.Node.Leaving && pair.Node.Created.Before(arrived)
			if v.Outcome == Passed && settled && !pair.Done() {
				t.Fatalf("passed despite %s", pair.Describe())
			}
		}
		switch {
		case v.Outcome == Passed && done == 0:
			t.Fatal("passed without a working current pod")
		case v.Outcome == Failed && blamable == 0:
			t.Fatalf("failed with nothing to blame: %s", v.Message)
		case v.NoOldPods && oldPods > 0:
			t.Fatal("overlooked an old pod")
		case policy.Proven && v.Reason == v1alpha1.ReasonNodesLost:
			t.Fatal("blamed a proven template for a node")
		}

		policy.Excused = append(policy.Excused, fmt.Sprint("n", len(hosts)))
		withDead := judge(cluster(policy, append(slices.Clone(hosts), all(old, dead(time.Hour)))...))
		if (withDead.Outcome == Passed) != (v.Outcome == Passed) || (withDead.Outcome == Failed) != (v.Outcome == Failed) {
			t.Fatalf("an excused dead node turned %s into %s", v.Outcome, withDead.Outcome)
		}

		if v.Recheck == 0 {
			s.now = now.Add(time.Hour)
			if later := judge(s); later != v {
				t.Fatalf("changed with time alone, and asked for no recheck: %+v, then %+v", v, later)
			}
		}
	})
}
