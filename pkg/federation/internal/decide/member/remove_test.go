package member

import (
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
)

func orphaning(s *scene) { s.directive().Remove = v1alpha1.DeletionOrphan }

func gracePeriod(ref dependency.Ref, seconds int64) change {
	return edited(ref, seconds, "spec", "template", "spec", "terminationGracePeriodSeconds")
}

func TestDecideRemoval(t *testing.T) {
	otherFleet := marked(func(m *drift.Marks) { m.Fleet = "other" })
	deletionBegun := func(s *scene) { *s.state() = Decide(s.read()).State; without(agentRef)(s) }
	type outcome struct {
		action Action
		orphan bool
		// drain is how long the pods are waited for.
		drain time.Duration
	}
	for name, tc := range map[string]struct {
		changes []change
		want    outcome
	}{
		"pods get their grace period and five seconds": {with(running(rev1)), outcome{Remove, false, 35 * time.Second}},
		"they get an hour at most": {
			with(running(rev1), gracePeriod(agentRef, 1<<40)), outcome{Remove, false, time.Hour + 5*time.Second},
		},
		"the wait outlasts the copy": {
			with(running(rev1), deletionBegun), outcome{Remove, false, 35 * time.Second},
		},
		"without a copy there is none":           {with(remembering(partial)), outcome{action: Remove}},
		"orphaning waits for no pod":             {with(running(rev1), deletionBegun, orphaning), outcome{Remove, true, 0}},
		"a copy taken over by hand is orphaned":  {with(running(rev1), foreign), outcome{Remove, true, 0}},
		"a DaemonSet that was never ours is not": {with(foreign), outcome{action: Remove}},
		"nor is one of another fleet":            {with(running(rev1), otherFleet), outcome{action: Remove}},
		"a paused cluster is left alone":         {with(running(rev1), clusterPaused), outcome{action: Wait}},
		"so is a paused copy":                    {with(running(rev1), copyPaused), outcome{action: Wait}},
		"so is one that a later leader wrote":    {with(running(rev1), ahead), outcome{action: Wait}},
	} {
		d := Decide(newScene(append(with(removing), tc.changes...)...).read())
		equal(t, name, outcome{d.Action, d.Orphan, delay(d.State.drain.until)}, tc.want)
		equal(t, name, d.Err, nil)
	}
}

func TestACopyThatAPausedRemovalFindsIsRemembered(t *testing.T) {
	d := Decide(newScene(given(bundleOf(rev1)), clusterPaused, removing).read())
	equal(t, "installed", d.State.Installed, copyOf(rev1))
}

func TestACopyThatCannotBeDecodedStopsARemoval(t *testing.T) {
	d := Decide(newScene(running(rev1), edited(agentRef, "text", "spec"), removing).read())
	equal(t, "fails", d.Err != nil, true)
}

func podOf(daemonSet, spec string) *kube.Object {
	return parse(`{apiVersion: v1, kind: Pod, spec: {%s}, metadata: {namespace: ns, name: pod,
 ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: "%s", controller: true}]}}`, spec, daemonSet)
}

func TestDependenciesOutlastThePodsOfADeletedCopy(t *testing.T) {
	s := newScene(running(rev1), removing)
	*s.state() = Decide(s.read()).State
	state, searches := CopiesReleased(s.read())
	equal(t, "installed meanwhile", state.Installed, partial)
	equal(t, "where to look", []string{searches[0].Resource.Kind, searches[0].Namespace, searches[0].LabelSelector},
		[]string{"Pod", "ns", "app=agent"})
	equal(t, "its own pod counts", searches[0].Match(podOf("agent", "")), true)
	equal(t, "another's with the same labels counts", searches[0].Match(podOf("other", "")), false)
	equal(t, "the next look", delay(Draining(s.read()).Wake()), 300*time.Millisecond)

	s.snapshot.Now = now.Add(35 * time.Second)
	state, searches = CopiesReleased(s.read())
	equal(t, "searches once the wait is over", len(searches), 0)
	equal(t, "installed at the end", state.Removed().Installed, nothing)
}

func TestAnotherWorkerWaitsForThePodsOfADeletedCopy(t *testing.T) {
	s := newScene(remembering(partial), removing)
	awaited := func(after time.Duration, pod *kube.Object) bool {
		s.snapshot.Now = now.Add(after)
		*s.state() = Decide(s.read()).State
		state, searches := CopiesReleased(s.read())
		*s.state() = state
		return len(searches) > 0 && searches[0].Match(pod)
	}
	slow := podOf("agent", "terminationGracePeriodSeconds: 60")
	equal(t, "its pod", awaited(0, slow), true)
	equal(t, "another's pod", awaited(0, podOf("other", "")), false)
	equal(t, "one whose grace period ended before the restart", awaited(6*time.Second, terminating(slow)), false)
	equal(t, "within the pod's own grace period", awaited(64*time.Second, slow), true)
	equal(t, "beyond it", awaited(65*time.Second, slow), false)
	orphaning(s)
	equal(t, "when orphaning", awaited(0, slow), false)
}

func TestARemovalAsksForDependenciesThatTheLabelDoesNotFind(t *testing.T) {
	s := newScene(removing)
	s.snapshot.Assignment.Named = []dependency.Ref{configRef, dependency.NewRef(kube.ConfigMaps, "ns", "other")}
	equal(t, "unlisted", Unlisted(s.read(), []*kube.Object{configMap("other", "")}), []dependency.Ref{configRef})
}

func TestAPausedRemovalPollsOnlyACopyThatIsNotWatched(t *testing.T) {
	unlabelled := edited(agentRef, "no", "metadata", "labels", v1alpha1.LabelManaged)
	wake := func(changes ...change) time.Duration { return delay(Decide(newScene(changes...).read()).State.Wake()) }
	equal(t, "watched", wake(running(rev1), removing, copyPaused), 0)
	equal(t, "not watched", wake(running(rev1), removing, copyPaused, unlabelled), 15*time.Second)
}
