package fleet

import (
	"encoding/json"
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/change"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

func TestWhereAnUndoSendsAClusterThatMissedARevision(t *testing.T) {
	two := agentOf("2").Revision.Name
	for name, play := range map[string]func(*story){
		"one that was paused goes back to what it ran": func(s *story) {
			s.pause(true, "b", "c")
			s.apply(agentOf("2"))
			s.goes("111 211", isComplete)
			s.apply(agentOf("3"))
			s.goes("211 311", isComplete)
			s.pause(false, "b", "c")
			s.goes("311 331 333", isComplete)
			s.ask(v1alpha1.ActionUndo, two)
			s.goes("333 211", isRolledBack)
		},
		"so does one where that revision failed": func(s *story) {
			s.crash("2", "b", "c")
			s.pause(true, "b", "c")
			s.apply(agentOf("2"))
			s.play()
			s.pause(false, "b", "c")
			s.goes("211 221 211", isComplete)
			s.apply(agentOf("3"))
			s.goes("211 311 333", isComplete)
			s.ask(v1alpha1.ActionUndo, two)
			s.goes("333 211", isRolledBack)
		},
		"one that ran it before an earlier undo gets it": func(s *story) {
			s.apply(agentOf("2"))
			s.play()
			s.ask(v1alpha1.ActionUndo, rev1)
			s.goes("222 111", isRolledBack)
			s.apply(agentOf("3"))
			s.play()
			s.ask(v1alpha1.ActionUndo, two)
			s.goes("333 222", isRolledBack)
		},
	} {
		t.Run(name, func(t *testing.T) { play(newStory(t, canaryFirst)) })
	}
}

func TestACanaryThatAnOverrideHasRescuedProvesNothingWithoutIt(t *testing.T) {
	s := newStory(t, canaryFirst)
	s.crash("x", "b", "c")
	s.apply(agentOf("x", patched("a", "hostPID: true")))
	s.goes("111 x11 xx1 111", isRolledBack)
}

func TestAClusterProvesNothingOfWhatAChangeDoesNotReachThere(t *testing.T) {
	config := dependency.NewRef(kube.ConfigMaps, "ns", "config")
	configured := func(tag, value string, policy *revision.Policy) *render.Renderer {
		return rendererOf(revision.Content{
			DaemonSet: baseJSON("agent:" + tag), Include: []revision.Include{{Ref: config}}, Policy: policy,
			Objects: []json.RawMessage{json.RawMessage(`{"apiVersion":"v1","kind":"ConfigMap",` +
				`"metadata":{"namespace":"ns","name":"config"},"data":{"k":"` + value + `"}}`)},
		})
	}
	// owning brings the clusters to rest with the ConfigMap, of which one of them has its own.
	owning := func(s *story, name string, policy *revision.Policy) {
		s.between = func() {
			if seen := s.cluster(name).Observed; seen != nil && s.member(name).runs.HasDependency(config) {
				seen.Unmanaged = config.String() + "\n" + change.RemovalOf(config) + "\n"
			}
		}
		s.apply(configured("1", "1", policy))
		s.play()
	}
	for name, play := range map[string]func(*story){
		"an object that stays in the canary is dropped by a stand-in, also across restarts": func(s *story) {
			owning(s, "a", nil)
			s.respecify(canarySoaks)
			s.apply(agentOf("2"))
			s.goes("111 211", isSoaking)
			s.restart()
			s.play()
			s.in.Now = s.in.Now.Add(5 * time.Minute)
			s.goes("211 221", isSoaking)
		},
		"one that adoption has left alone is changed by a stand-in": func(s *story) {
			adopt := &revision.Policy{Adopt: true}
			owning(s, "a", adopt)
			s.apply(configured("2", "2", adopt))
			s.goes("111 211 221 222", isComplete)
		},
		"a stand-in proves no more once it is out of sight": func(s *story) {
			s.join("d")
			s.play()
			owning(s, "b", nil)
			s.pause(true, "b", "c", "d")
			s.apply(configured("2", "2", nil))
			s.goes("1111 2111", isComplete)
			s.respecify(canarySoaks)
			s.pause(false, "b")
			s.goes("2111 2211", isComplete)
			s.pause(false, "c", "d")
			s.in.Now = s.in.Now.Add(5 * time.Minute)
			s.goes("2211 2221", isComplete)
			s.connect(Unreachable, "b")
			s.goes("2221", isComplete)
		},
	} {
		t.Run(name, func(t *testing.T) { play(newStory(t, canaryFirst)) })
	}
}
