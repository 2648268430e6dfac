package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

const agentImage = "spec.template.spec.containers[name=agent].image"

// tagOf returns the tag of a bundle's image, or "-" if there is no bundle.
func tagOf(bundle *render.Bundle) string {
	if bundle == nil {
		return "-"
	}
	image := fieldpath.Value[string](bundle.Main().Object.Fields(), must(fieldpath.Parse(agentImage)))
	return image[strings.LastIndex(image, ":")+1:]
}

// patched returns an override of the pod's spec, for one cluster or, if that is "", for all.
func patched(cluster, podSpec string) v1alpha1.Override {
	patch := must(yaml.YAMLToJSON(fmt.Appendf(nil, "{spec: {template: {spec: {%s}}}}", podSpec)))
	override := v1alpha1.Override{Patch: &runtime.RawExtension{Raw: patch}}
	if cluster != "" {
		override.ClusterSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"name": cluster}}
	}
	return override
}

func tagged(cluster, tag string) v1alpha1.Override {
	return patched(cluster, fmt.Sprintf(`containers: [{name: agent, image: "agent:%s"}]`, tag))
}

func agentOf(tag string, overrides ...v1alpha1.Override) *render.Renderer {
	return rendererOf(revision.Content{DaemonSet: baseJSON("agent:" + tag), Overrides: overrides})
}

// story is the clusters a, b and c, which are at rest on the tag 1. The canary is a, and failures roll back.
type story struct {
	*controller
	t *testing.T
	// interrupt runs before each reconcile, and between after each answer of the workers.
	interrupt, between func()
}

func storyOf(t *testing.T, c *controller) *story {
	return &story{controller: c, t: t, interrupt: func() {}, between: func() {}}
}

func newStory(t *testing.T, fields string) *story {
	s := storyOf(t, atRest(fields, "a", "b", "c"))
	s.wait(health.ProbationPeriod)
	return s
}

func (s *story) wait(d time.Duration) {
	s.in.Now = s.in.Now.Add(d)
	s.run()
}

// tags lists what the clusters run, as "211".
func (s *story) tags() (tags string) {
	for _, c := range s.in.Clusters {
		tags += tagOf(s.member(c.Metadata.Name).runs)
	}
	return tags
}

// step lets a second pass, with one reconcile and its answers.
func (s *story) step() {
	s.interrupt()
	s.reconcile()
	s.answer()
	s.between()
	s.in.Now = s.in.Now.Add(time.Second)
}

// play lets half a minute pass, and returns each state that the clusters go through.
func (s *story) play() string {
	trail := []string{s.tags()}
	for range 30 {
		s.step()
		trail = append(trail, s.tags())
	}
	return strings.Join(slices.Compact(trail), " ")
}

func (s *story) goes(want string, phase v1alpha1.RolloutPhase) {
	s.t.Helper()
	if got, status := s.play(), s.in.Propagation.Status.Rollout; got != want || status.Phase != phase {
		s.t.Fatalf("got %q and %s (%s), want %q and %s", got, status.Phase, status.Message, want, phase)
	}
}

func (s *story) apply(candidate *render.Renderer) { s.in.Source.Candidate = candidate }

func (s *story) respecify(fields string) {
	s.in.Propagation.Spec = propagation(fields).Spec
	s.in.Propagation.Generation++
}

// crash makes a tag crash in the given clusters, or in all.
func (s *story) crash(tag string, clusters ...string) {
	s.crashes = func(cluster string, bundle *render.Bundle) bool {
		return tagOf(bundle) == tag && (len(clusters) == 0 || slices.Contains(clusters, cluster))
	}
}

// label replaces the labels of clusters, since grants hold on to the old ones.
func (s *story) label(key, value string, clusters ...string) {
	for _, name := range clusters {
		metadata := &s.cluster(name).Metadata
		metadata.Labels = labels.Merge(metadata.Labels, labels.Set{key: value})
	}
}

func (s *story) pause(paused bool, clusters ...string) {
	for _, name := range clusters {
		s.cluster(name).Metadata.Annotations = map[string]string{v1alpha1.AnnotationPaused: fmt.Sprint(paused)}
	}
}

func (s *story) connect(connection Connection, name string) {
	c := s.cluster(name)
	c.Connection, c.Assigned, c.Observed = connection, nil, nil
}

func (s *story) join(name string) {
	s.in.Clusters = append(s.in.Clusters, snapshotOf("", name).Clusters...)
}

func (s *story) annotate(key, value string) { s.in.Propagation.Annotations[key] = value }

func (s *story) ask(action v1alpha1.RolloutAction, to string) {
	request := v1alpha1.RolloutRequest{ID: s.in.Now.String(), Action: action, Revision: s.state.Newest(), To: to}
	s.annotate(v1alpha1.AnnotationRolloutRequest, string(digest.JSON(request)))
}

// loseNode makes a cluster report a dead node for as long as it runs a tag.
func (s *story) loseNode(name, tag string) {
	s.between = func() {
		if seen := s.cluster(name).Observed; seen != nil && tagOf(s.member(name).runs) == tag {
			seen.Health = health.Verdict{Outcome: health.Failed, Reason: v1alpha1.ReasonNodesLost}
		}
	}
}

// tagFromLabel brings the clusters to rest on a revision that takes the tag from a label.
func (s *story) tagFromLabel() {
	s.label("tag", "1", "a", "b", "c")
	s.apply(agentOf("0", tagged("", "{{cluster.labels.tag}}")))
	s.goes("111", isComplete)
}

const (
	isComplete    = v1alpha1.PhaseComplete
	isSoaking     = v1alpha1.PhaseSoaking
	isRollingBack = v1alpha1.PhaseRollingBack
	isRolledBack  = v1alpha1.PhaseRolledBack

	canarySoaks = `rollout: {settle: 0s, onFailure: Rollback,
 waves: [{name: canary, soak: 5m, clusterSelector: {matchLabels: {name: a}}}]}`
)

// grantStories each say what the members go through. Crashing tags are x.
var grantStories = map[string]func(*story){
	"a change goes to the canary first": func(s *story) {
		s.apply(agentOf("2"))
		s.goes("111 211 222", isComplete)
	},
	"a change that fails returns": func(s *story) {
		s.crash("x")
		s.apply(agentOf("x"))
		s.goes("111 x11 111", isRolledBack)
	},
	"one that fails in a later wave returns everywhere": func(s *story) {
		s.crash("x", "c")
		s.apply(agentOf("x"))
		s.goes("111 x11 xxx 111", isRolledBack)
	},
	"a cluster that goes from one trial to the next keeps its way back": func(s *story) {
		s.respecify(canarySoaks)
		s.crash("x")
		s.apply(agentOf("2"))
		s.goes("111 211", isSoaking)
		s.apply(agentOf("x"))
		s.goes("211 x11 111", isRolledBack)
	},
	"an empty canary wave gets a stand-in": func(s *story) {
		s.label("name", "typo", "a")
		s.crash("x")
		s.apply(agentOf("x"))
		s.goes("111 x11 111", isRolledBack)
	},
	"so does a canary whose image is pinned": func(s *story) {
		s.crash("x")
		s.apply(agentOf("x", tagged("a", "1")))
		s.goes("111 1x1 111", isRolledBack)
	},
	"so does one that tries another image": func(s *story) {
		s.crash("x")
		s.apply(agentOf("x", tagged("a", "2")))
		s.goes("111 211 2x1 111", isRolledBack)
	},
	"so does an override that the canary lacks, even if it gives each cluster its own value": func(s *story) {
		const args = `containers: [{name: agent, image: "agent:2", args: [%q]}]`
		others := patched("", fmt.Sprintf(args, "--misspelt={{cluster.name}}"))
		others.ClusterSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "name", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"a"}},
		}}
		s.apply(agentOf("1", others, patched("a", fmt.Sprintf(args, "--cluster=a"))))
		s.goes("111 211 221 222", isComplete)
	},
	"clusters that each have their own registry need none": func(s *story) {
		s.apply(agentOf("2", v1alpha1.Override{Registry: "{{cluster.name}}.example.com"}))
		s.goes("111 211 222", isComplete)
	},
	"a canary that loses its label goes on soaking": func(s *story) {
		s.respecify(canarySoaks)
		s.apply(agentOf("2"))
		s.goes("111 211", isSoaking)
		s.label("name", "typo", "a")
		s.goes("211", isSoaking)
	},
	"a canary that is unregistered counts as unreachable": func(s *story) {
		s.respecify(canarySoaks)
		s.apply(agentOf("2"))
		s.goes("111 211", isSoaking)
		s.in.Clusters = s.in.Clusters[1:]
		s.goes("11", v1alpha1.PhaseProgressing)
		s.in.Now = s.in.Now.Add(defaultDeadline)
		s.goes("11", isRolledBack)
	},
	"of the clusters that were paused, one tries the revision and returns": func(s *story) {
		s.pause(true, "b", "c")
		s.crash("x", "b", "c")
		s.apply(agentOf("x"))
		s.goes("111 x11", isComplete)
		s.pause(false, "b", "c")
		s.goes("x11 xx1 x11", isComplete)
		s.crash("")
		s.ask(v1alpha1.ActionRetry, "")
		s.goes("x11 xx1 xxx", isComplete)
	},
	"a label that changes the image goes to one cluster first": func(s *story) {
		s.tagFromLabel()
		s.label("tag", "2", "a", "b", "c")
		s.goes("111 211 222", isComplete)
	},
	"it waits for a pause, and returns if it fails": func(s *story) {
		s.tagFromLabel()
		s.crash("x")
		s.annotate(v1alpha1.AnnotationRolloutPaused, "true")
		s.label("tag", "x", "a", "b", "c")
		s.goes("111", isComplete)
		s.annotate(v1alpha1.AnnotationRolloutPaused, "false")
		s.goes("111 x11 111", isComplete)
		s.label("tag", "2", "a", "b", "c")
		s.goes("111 211 222", isComplete)
	},
	"a repair does not bring it": func(s *story) {
		s.tagFromLabel()
		s.annotate(v1alpha1.AnnotationRolloutPaused, "true")
		s.label("tag", "x", "b")
		s.play()
		s.member("b").runs = nil
		s.goes("1-1 111", isComplete)
	},
	"nor does a return": func(s *story) {
		s.tagFromLabel()
		s.respecify(canarySoaks)
		s.apply(agentOf("2"))
		s.goes("111 211", isSoaking)
		s.label("tag", "x", "a", "b", "c")
		s.crash("2")
		s.goes("211 111", isRolledBack)
	},
	"a label that changes during a cluster's trial waits for the end of the rollout": func(s *story) {
		s.respecify(canarySoaks)
		s.label("tag", "2", "a", "b", "c")
		s.apply(agentOf("0", tagged("", "{{cluster.labels.tag}}")))
		s.goes("111 211", isSoaking)
		s.label("tag", "3", "a")
		s.goes("211", isSoaking)
		s.in.Now = s.in.Now.Add(5 * time.Minute)
		s.goes("211 222 322", isComplete)
	},
	"a new cluster gets the last good revision during a pause": func(s *story) {
		s.annotate(v1alpha1.AnnotationRolloutPaused, "true")
		s.join("d")
		s.goes("111- 1111", isComplete)
	},
	"and during a rollout, and no rollback removes it": func(s *story) {
		s.respecify(canarySoaks)
		s.apply(agentOf("2"))
		s.goes("111 211", isSoaking)
		s.join("d")
		s.goes("211- 2111", isSoaking)
		s.crash("2")
		s.goes("2111 1111", isRolledBack)
		s.join("e")
		s.goes("1111- 11111", isRolledBack)
	},
	"a first copy that fails stays": func(s *story) {
		s.crash("1", "d")
		s.join("d")
		s.goes("111- 1111", isComplete)
	},
	"a rollback is not over while a cluster has yet to return": func(s *story) {
		s.apply(agentOf("2"))
		s.play()
		s.pause(true, "c")
		s.ask(v1alpha1.ActionUndo, rev1)
		s.goes("222 112", isRollingBack)
		s.pause(false, "c")
		s.goes("112 111", isRolledBack)
	},
	"a cluster that misses an undo returns, whatever has been pushed since": func(s *story) {
		s.apply(agentOf("2"))
		s.play()
		s.connect(Unreachable, "c")
		s.ask(v1alpha1.ActionUndo, rev1)
		s.goes("222 112", isRollingBack)
		s.respecify(canarySoaks)
		s.apply(agentOf("3"))
		s.goes("112 312", isSoaking)
		s.connect(Connected, "c")
		s.goes("312 311", isSoaking)
	},
	"a rollback leaves alone a cluster that never got the last good revision": func(s *story) {
		s.pause(true, "c")
		s.apply(agentOf("2"))
		s.goes("111 211 221", isComplete)
		s.crash("x")
		s.apply(agentOf("x"))
		s.goes("221 x21 221", isRolledBack)
		s.pause(false, "c")
		s.goes("221", isRolledBack)
	},
	"an undo cannot send a revision that never passed its waves": func(s *story) {
		s.crash("x")
		s.apply(agentOf("x"))
		s.play()
		s.apply(agentOf("2"))
		s.goes("111 211 222", isComplete)
		s.ask(v1alpha1.ActionUndo, agentOf("x").Revision.Name)
		s.goes("222", isComplete)
	},
	"a node that dies during the probation rolls a completed revision back": func(s *story) {
		s.apply(agentOf("2"))
		s.goes("111 211 222", isComplete)
		s.loseNode("c", "2")
		s.goes("222 111", isRolledBack)
	},
	"one that dies later does not": func(s *story) {
		s.apply(agentOf("2"))
		s.goes("111 211 222", isComplete)
		s.wait(health.ProbationPeriod)
		s.loseNode("c", "2")
		s.goes("222", isComplete)
	},
	"one that dies after a cluster has caught up returns that cluster alone": func(s *story) {
		s.pause(true, "c")
		s.apply(agentOf("2"))
		s.play()
		s.pause(false, "c")
		s.goes("221 222", isComplete)
		s.loseNode("c", "2")
		s.goes("222 221", isComplete)
	},
	"a cluster that was failing before its write is not blamed": func(s *story) {
		s.crashes = func(cluster string, _ *render.Bundle) bool { return cluster == "c" }
		s.play()
		s.apply(agentOf("2"))
		s.goes("111 211 222", isComplete)
	},
}

func TestAWayBackWithTheSameObjectsDoesNotReopenATrialForEver(t *testing.T) {
	captured := rendererOf(revision.Content{DaemonSet: baseJSON("agent:2"), Adopted: true})
	s := newScene(with(granted(settledOn(rev2).WithPrevious(grantOf(captured.Revision.Name)))))
	s.facts.history = s.facts.history.with(captured)
	equal(t, "the captured digest", s.facts.digest(grantOf(captured.Revision.Name)), digestOf(rev2))
	updateTrial(s.facts, s.state.rollout, s.cluster)
	equal(t, "on trial", s.cluster.state.grants.OnTrial(), false)
}

func TestAClusterThatIsBackOnWhatItRanBeforeAdoptionDoesNotReturnAgain(t *testing.T) {
	own := rendererOf(revision.Content{DaemonSet: baseJSON("agent:2"), Adopted: true})
	s := newScene(with(granted(settledOn(own.Revision.Name))))
	s.facts.history = s.facts.history.with(own)
	s.state.rollout.Phase, s.cluster.current = v1alpha1.PhaseRolledBack, true
	updateTrial(s.facts, s.state.rollout, s.cluster)
	equal(t, "on trial", s.cluster.state.grants.OnTrial(), false)
}

func TestAddedWavesDoNotMakeARevisionGoodThatHasNeverRun(t *testing.T) {
	s := newScene(with(inWaves, phase(v1alpha1.PhaseComplete), granted(settledOn(rev2)), unassigned))
	s.state.rollout.LastGoodRevision, s.seen.Health = "", health.Verdict{Outcome: health.NoEvidence}
	d := decideRollout(s.facts, s.state.rollout, []*cluster{s.cluster}, false)
	equal(t, "the last good revision", d.State.LastGoodRevision, "")
}

func TestWhatTheMembersAreGranted(t *testing.T) {
	for name, tell := range grantStories {
		t.Run(name, func(t *testing.T) { tell(newStory(t, canaryFirst)) })
	}
}

func TestWithoutARolloutThePolicyOfTheSpecAppliesAtOnce(t *testing.T) {
	s := storyOf(t, newController(canaryFirst, "a", "b", "c"))
	s.apply(rendererOf(revision.Content{DaemonSet: baseJSON("agent:1"), Policy: &revision.Policy{}}))
	s.run()
	// A cluster that crashes keeps the next revision from completing.
	s.crash("1", "c")
	s.respecify(fmt.Sprintf("ignoreFields: [%q]", agentImage))
	s.apply(agentOf("1"))
	s.play()
	a := s.cluster("a").Assigned
	equal(t, "ignored", cmp.Or(a.Grant.Goal, a.Grant.Held).PolicyOr(a.Inputs.Policy).IgnoreFields, []string{agentImage})
}

func TestAnEditOfThePolicyFollowsTheWaves(t *testing.T) {
	ignoring := strings.Replace(canarySoaks, "rollout:", fmt.Sprintf("ignoreFields: [%q], rollout:", agentImage), 1)
	under := func(fields string) *render.Renderer {
		policy := revision.PolicyOf(propagation(fields).Spec)
		// The source marks a default policy so where an older revision may imply another.
		policy.Reset = policy.IsDefault()
		return rendererOf(revision.Content{DaemonSet: baseJSON("agent:1"), Policy: &policy})
	}
	for name, tc := range map[string]struct {
		before, after string
		first         *render.Renderer
	}{
		"a field is ignored":                                               {canarySoaks, ignoring, under(canarySoaks)},
		"a field is no longer ignored":                                     {ignoring, canarySoaks, under(ignoring)},
		"a field is ignored after a revision that has no policy":           {canarySoaks, ignoring, library[rev1]},
		"a field is no longer ignored after a revision that has no policy": {ignoring, canarySoaks, library[rev1]},
	} {
		t.Run(name, func(t *testing.T) {
			s := storyOf(t, newController(tc.before, "a", "b", "c"))
			s.apply(tc.first)
			s.run()
			s.wait(5 * time.Minute)
			s.respecify(tc.after)
			s.apply(under(tc.after))
			s.play()
			for cluster, fields := range map[string]string{"a": tc.after, "b": tc.before, "c": tc.before} {
				a := s.cluster(cluster).Assigned
				written := cmp.Or(a.Grant.Goal, a.Grant.Held).PolicyOr(a.Inputs.Policy)
				equal(t, "ignored in "+cluster, written.IgnoreFields, propagation(fields).Spec.IgnoreFields)
			}
		})
	}
}
