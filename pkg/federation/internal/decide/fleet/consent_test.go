package fleet

import (
	"testing"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

const approved, promoted = v1alpha1.AnnotationApprovedWaves, v1alpha1.AnnotationPromoted

func TestSpentConsent(t *testing.T) {
	type changes = map[string]*string
	for name, tc := range map[string]struct {
		given  map[string]string
		before string
		ended  bool
		want   changes
	}{
		"consent stays while its rollout goes on": {
			map[string]string{approved: "b/eu", promoted: "b"}, "b", false, nil,
		},
		"it goes when that ends": {
			map[string]string{approved: "b/eu, b/us", promoted: "b"}, "b", true, changes{approved: nil, promoted: nil},
		},
		"it goes when another revision takes over": {
			map[string]string{approved: "a/eu,b/eu", promoted: "a"}, "a", false,
			changes{approved: new("b/eu"), promoted: nil},
		},
		"that of a revision with a similar name stays": {
			map[string]string{approved: "bb/eu", promoted: "bb"}, "b", true, nil,
		},
		"nothing is written if there is none": {nil, "", true, nil},
	} {
		p := propagation("")
		p.Annotations = tc.given
		got := spentConsent(p, rollout.State{Revision: tc.before}, rollout.State{Revision: "b"}, tc.ended)
		equal(t, name, got, tc.want)
	}
}

func TestConsentIsUsedOnce(t *testing.T) {
	const gated = `rollout: {settle: 0s, onFailure: Rollback,
 waves: [{name: canary, clusterSelector: {matchLabels: {name: a}}}, {name: prod, requireApproval: true}]}`
	const awaiting = v1alpha1.PhaseAwaitingApproval
	for key, form := range map[string]func(string) string{
		approved: func(revision string) string { return revision + "/prod" },
		promoted: func(revision string) string { return revision },
	} {
		for name, tell := range map[string]func(*story){
			"the same content comes again": func(s *story) {
				s.goes("211 222", isComplete)
				equal(s.t, "what is left of it", s.in.Propagation.Annotations[key], "")
				s.apply(agentOf("3"))
				s.goes("222 322", awaiting)
				s.annotate(key, form(rev3))
				s.goes("322 333", isComplete)
				// A tool that applies manifests may put the annotation back.
				s.annotate(key, form(rev2))
				s.apply(agentOf("2"))
				s.goes("333 233", awaiting)
			},
			"a rollback is retried": func(s *story) {
				s.crash("2", "b")
				s.goes("211 222 111", isRolledBack)
				s.ask(v1alpha1.ActionRetry, "")
				s.goes("111 211", awaiting)
			},
		} {
			t.Run(key+": "+name, func(t *testing.T) {
				s := newStory(t, canaryFirst)
				s.respecify(gated)
				s.apply(agentOf("2"))
				s.goes("111 211", awaiting)
				s.annotate(key, form(rev2))
				tell(s)
			})
		}
	}
}
