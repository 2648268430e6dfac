package health

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/holdpod"
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

func TestOwnDeletionsOutrunTheCache(t *testing.T) {
	cached := []*nodestate.Pod{{UID: "a", Ready: true}, {UID: "b"}}
	deleted := sets.New[types.UID]("a")
	for range 2 {
		var pods []*nodestate.Pod
		pods, deleted = markDeleted(cached, deleted)
		if !pods[0].Terminating || pods[1].Terminating || cached[0].Terminating {
			t.Fatalf("got %+v and %+v, and the cache holds %+v", pods[0], pods[1], cached[0])
		}
	}
	if _, left := markDeleted(nil, deleted); len(left) != 0 {
		t.Errorf("still remembers %v after the cache caught up", left)
	}
}

// observe returns what cluster builds as a member shows it: a DaemonSet of the given age, and its nodes and pods.
func observe(t *testing.T, policy Policy, age time.Duration, traits ...trait) (*kube.Object, nodestate.Snapshot) {
	s := cluster(policy, traits...)
	s.ds.UID, s.ds.CreationTimestamp.Time = "ds", ago(age)
	object, err := kube.Parse(digest.JSON(s.ds))
	if err != nil {
		t.Fatal(err)
	}
	seen := nodestate.Snapshot{Template: s.template}
	for _, pair := range s.pairs {
		seen.Nodes = append(seen.Nodes, pair.Node)
		if pod := pair.Pod(); pod != nil {
			seen.Pods = append(seen.Pods, pod)
		}
	}
	return object, seen
}

func TestWhenTheStatusOfADaemonSetIsEnough(t *testing.T) {
	known, ordered := State{uid: "ds"}, Policy{PodOrder: &v1alpha1.PodOrder{}}
	type outcome struct {
		needsPods, watching bool
		recheck             time.Duration
	}
	enough, watch := outcome{}, outcome{needsPods: true, watching: true}
	for name, tc := range map[string]struct {
		previous   State
		policy     Policy
		node       trait
		age        time.Duration
		unobserved bool
		want       outcome
	}{
		"a complete status is":     {previous: known, node: healthy, want: enough},
		"it ends a watch":          {previous: State{uid: "ds", Watching: true}, node: healthy, want: enough},
		"it is not during a trial": {policy: Policy{OnTrial: true}, node: healthy, want: watch},
		"nor for a puller":         {policy: Policy{Prewarm: true}, node: healthy, want: watch},
		"an incomplete one gets two seconds": {
			previous: known, node: unready, age: time.Hour, want: outcome{recheck: 2 * time.Second},
		},
		"so does that of a new DaemonSet": {node: unready, want: outcome{recheck: 2 * time.Second}},
		"they run from when it was first seen": {
			previous: State{uid: "ds", watchAfter: now.Add(time.Second)}, node: unready, want: outcome{recheck: time.Second},
		},
		"then the pods are watched":        {previous: State{uid: "ds", watchAfter: now}, node: unready, want: watch},
		"and stay so":                      {previous: State{uid: "ds", Watching: true}, node: unready, want: watch},
		"after a restart they are at once": {node: unready, age: time.Hour, want: watch},
		"so they are for podOrder":         {previous: known, policy: ordered, node: old, want: watch},
		"a DaemonSet made again starts afresh": {
			previous: State{uid: "earlier", Watching: true}, node: unready, want: outcome{recheck: 2 * time.Second},
		},
		"pods tell nothing before the status does": {
			policy: Policy{OnTrial: true}, node: healthy, unobserved: true, want: enough,
		},
		"a watch goes on meanwhile": {
			previous: State{uid: "ds", Watching: true}, node: healthy, unobserved: true, want: outcome{watching: true},
		},
	} {
		object, _ := observe(t, tc.policy, tc.age, tc.node)
		if tc.unobserved {
			object.Generation++
		}
		c := FromStatus(tc.previous, object, tc.policy, now)
		if got := (outcome{c.NeedsPods, c.State.Watching, c.Verdict.Recheck}); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
		if tc.unobserved && c.Verdict.Outcome != Progressing {
			t.Errorf("%s: a status about an earlier spec is %s", name, c.Verdict.Outcome)
		}
	}
}

func TestWithPods(t *testing.T) {
	order := &v1alpha1.PodOrder{}
	broken := &v1alpha1.PodOrder{FirstNodes: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}},
	}}
	pulled := func(h *host) { h.pod.Images = []holdpod.Result{{State: holdpod.Pulled}} }
	for name, tc := range map[string]struct {
		policy  Policy
		nodes   []trait
		want    Outcome
		replace int
	}{
		"pods can fail what the status could not": {Policy{OnTrial: true}, []trait{healthy, crashing}, Failed, 0},
		"and pass it": {Policy{Proven: true}, []trait{healthy, notReady(time.Hour)}, Passed, 0},
		"a puller passes by its images": {
			Policy{Prewarm: true, OnTrial: true}, []trait{all(unready, pulled)}, Passed, 0,
		},
		"and not by being ready": {Policy{Prewarm: true, OnTrial: true}, []trait{healthy}, Progressing, 0},
		"podOrder replaces within its budget": {
			Policy{PodOrder: order, MayReplace: true}, []trait{old, old}, Progressing, 1,
		},
		"only if it may":                       {Policy{PodOrder: order}, []trait{old, old}, Progressing, 0},
		"a podOrder that does not parse fails": {Policy{PodOrder: broken, MayReplace: true}, []trait{old}, Failed, 0},
	} {
		object, seen := observe(t, tc.policy, time.Hour, tc.nodes...)
		c := FromStatus(State{}, object, tc.policy, now).WithPods(seen, now)
		if c.Verdict.Outcome != tc.want || len(c.Replace) != tc.replace {
			t.Errorf("%s: got %+v, and %d pods to replace", name, c.Verdict, len(c.Replace))
		}
	}
}

func TestPodOrderLeavesARollingUpdateToKubernetes(t *testing.T) {
	object, seen := observe(t, Policy{}, time.Hour, old, old)
	policy := Policy{PodOrder: &v1alpha1.PodOrder{}, MayReplace: true}
	if c := FromStatus(State{}, object, policy, now).WithPods(seen, now); len(c.Replace) > 0 {
		t.Errorf("replaces %s", c.Replace[0].Name)
	}
}

func TestNoBudgetIsSpentTwiceWhileTheCacheLags(t *testing.T) {
	policy := Policy{PodOrder: &v1alpha1.PodOrder{}, MayReplace: true}
	object, seen := observe(t, policy, time.Hour, old, old)
	c := FromStatus(State{}, object, policy, now).WithPods(seen, now)
	c = c.Replaced([]types.UID{c.Replace[0].UID})
	if next := FromStatus(c.State, object, policy, now).WithPods(seen, now); len(next.Replace) > 0 {
		t.Errorf("replaces %s too", next.Replace[0].Name)
	}
}

func TestATrialCountsTheRestartsSinceItBegan(t *testing.T) {
	trial := Policy{OnTrial: true}
	for name, tc := range map[string]struct {
		first      Policy
		between    Policy
		generation int64
		want       int32
	}{
		"it remembers those that a pod had":    {first: trial, between: trial, want: 1},
		"a new generation is a new trial":      {first: trial, between: trial, generation: 1, want: 5},
		"so is one that follows a break":       {first: trial, want: 5},
		"nothing is remembered before a trial": {want: 5},
	} {
		object, before := observe(t, trial, time.Hour, all(unready, restarted(1, time.Hour)))
		_, after := observe(t, trial, time.Hour, all(unready, restarted(5, time.Hour)))
		state := FromStatus(State{}, object, tc.first, now).WithPods(before, now).State
		state = FromStatus(state, object, tc.between, now).State
		c := FromStatus(state, object, trial, now)
		c.DaemonSet.Generation = tc.generation
		if got := c.WithPods(after, now).State.restartsBefore["n0"]; got != tc.want {
			t.Errorf("%s: %d restarts are from before, want %d", name, got, tc.want)
		}
	}
}

func TestAnErrorPassesNothingAndExcusesNoFailure(t *testing.T) {
	retrying := Verdict{Reason: v1alpha1.ReasonRetrying, Message: "timeout", Ready: 3, Recheck: 2 * time.Second}
	failed := Verdict{Outcome: Failed, Reason: "Judged", Ready: 3, Recheck: 2 * time.Second}
	for outcome, want := range map[Outcome]Verdict{
		Passed: retrying, NoEvidence: retrying, Blocked: retrying, Progressing: retrying, Failed: failed,
	} {
		c := Check{Verdict: Verdict{Outcome: outcome, Reason: "Judged", Ready: 3}}
		if got := c.Retrying(errors.New("timeout")).Verdict; got != want {
			t.Errorf("%s: got %+v, want %+v", outcome, got, want)
		}
	}
	object, err := kube.Parse([]byte(`{"status": "text"}`))
	if err != nil {
		t.Fatal(err)
	}
	if c := FromStatus(State{}, object, Policy{OnTrial: true}, now); c.Verdict.Reason != retrying.Reason || c.NeedsPods {
		t.Errorf("a DaemonSet that cannot be decoded: got %+v", c)
	}
}
