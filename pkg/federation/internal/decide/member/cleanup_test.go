package member

import (
	"slices"
	"strings"
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

func swept(s *scene) { *s.state(), _ = Unneeded(s.read(), nil, 0) }

func TestDecideCleanUp(t *testing.T) {
	seen := func(edit func(*assignment.Observation)) change { return func(s *scene) { edit(&s.state().observed) } }
	rolling := seen(func(o *assignment.Observation) { o.Health = health.Verdict{Outcome: health.Progressing} })
	failed := seen(func(o *assignment.Observation) { o.Health = health.Verdict{Outcome: health.Failed} })
	rolledBack := func(s *scene) { running(rev1)(s); inRollout(s); excusing(rev1)(s); move(rollout.Revert)(s) }
	pullers, all := CleanUp{Pullers: true}, CleanUp{Pullers: true, Dependencies: true}
	// In each case the cluster starts out whole and healthy on rev2, with no old pod.
	for name, tc := range map[string]struct {
		changes []change
		want    CleanUp
	}{
		"after a change everything is looked for": {nil, all},
		"nothing is while writes are forbidden":   {with(readOnly), CleanUp{}},

		"dependencies stay while old pods do": {with(rolling), pullers},
		"and while the cluster only finishes": {with(move(rollout.Finish)), pullers},
		"and while it waits for its wave":     {with(move(rollout.Stay)), pullers},
		"and while the bundle is not whole":   {with(seen(func(o *assignment.Observation) { o.Intact = false })), pullers},
		"and while images are being pulled":   {with(seen(func(o *assignment.Observation) { o.Warming = true })), pullers},
		"and while something is refused":      {with(seen(func(o *assignment.Observation) { o.Cause = rejected })), pullers},
		"they are looked for only once":       {with(swept), pullers},

		"a puller stays until the revision arrives":  {with(prewarming, newest(rev3), failed), CleanUp{}},
		"and until the agent's pods hold the images": {with(prewarming, rolling), CleanUp{}},
		"then it goes":                 {with(prewarming), all},
		"it goes if the agent fails":   {with(prewarming, failed), pullers},
		"it goes if the rollout stops": {with(prewarming, rolling, move(rollout.Finish)), pullers},

		"excused nodes go once a rollback is healthy": {
			with(rolledBack), CleanUp{Pullers: true, Excused: true, Dependencies: true},
		},
		"not before":                         {with(rolledBack, rolling), pullers},
		"not during a trial":                 {with(rolledBack, onTrial), all},
		"not after a halt":                   {with(rolledBack, move(rollout.Finish)), pullers},
		"not on a revision that is not good": {with(inRollout, excusing(rev1)), all},
	} {
		s := newScene(append(with(running(rev2), intact, seen(func(o *assignment.Observation) {
			o.Health = health.Verdict{Outcome: health.Passed, NoOldPods: true}
		})), tc.changes...)...)
		equal(t, name, DecideCleanUp(s.read()), tc.want)
	}
}

func TestWhenUnneededDependenciesAreLookedForAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		change change
		want   bool
	}{
		"not for an assignment that needs the same": {func(s *scene) { s.directive().Serial++ }, false},
		"when the good revision needs fewer":        {good(rev3), true},
		"when a dependency has changed":             {func(s *scene) { s.snapshot.DependencyChanged = true }, true},
		"when a sync has lost a race":               {retry, true},
		"when a sync has failed":                    {func(s *scene) { *s.state() = s.state().Finish(rejected, now) }, true},
		"when there is another kind to look at": {
			func(s *scene) { s.snapshot.Assignment.Inputs.Kinds = []dependency.Ref{{Kind: "Service"}} }, true,
		},
	} {
		s := newScene(newest(rev3), synced, swept, tc.change, synced)
		*s.state() = Judged(s.read(), []health.Verdict{{NoOldPods: true}})
		equal(t, name, DecideCleanUp(s.read()).Dependencies, tc.want)
	}
}

func TestClearExcused(t *testing.T) {
	for name, tc := range map[string]struct {
		dead    []string
		cleared bool
	}{
		"the list goes when every node is Ready":        {nil, true},
		"a node that was dead before does not keep it":  {[]string{"old"}, true},
		"a node that the change is blamed for keeps it": {[]string{"old", "new"}, false},
	} {
		s := newScene(running(rev1), inRollout, excusing(rev1, "old"), deadNodes(tc.dead...))
		s.write(must(ClearExcused(s.read(), s.nodes))...)
		equal(t, name, s.read().main().Marks.Record.Excused == nil, tc.cleared)
		equal(t, name+": still on the good revision", s.read().onGood(), true)
	}
}

func TestWhatGoesDuringATrial(t *testing.T) {
	secretRef := dependency.NewRef(kube.Secrets, "ns", "key")
	secret := parse(`{apiVersion: v1, kind: Secret, metadata: {namespace: ns, name: key}}`)
	before := *bundleOf(rev1)
	before.Dependencies = append(slices.Clone(before.Dependencies),
		render.Dependency{Ref: secretRef, Source: secretRef, Copy: true})
	onHost := func(s *scene) {
		s.snapshot.Assignment.Inputs.Secrets = render.Secrets{secretRef: must(render.Secret(secret))}
	}
	withRights := granted(func(g *assignment.Grant) {
		goal := *g.Goal
		goal.Dependencies = append(slices.Clone(goal.Dependencies),
			render.Dependency{Ref: dependency.NewRef(kube.RoleBindings, "ns", "b")})
		g.Goal = &goal
	})
	optional := granted(func(g *assignment.Grant) {
		good := before
		good.Dependencies = slices.Clone(before.Dependencies)
		for i := range good.Dependencies {
			good.Dependencies[i].Required = false
		}
		g.Good = &good
	})
	oldPods := func(s *scene) { s.state().observed.Health.NoOldPods = false }
	for name, tc := range map[string]struct {
		changes []change
		want    string
	}{
		"not a Secret that a return could not make again": {nil, ""},
		"one that it could": {with(onHost), "key"},
		"a ConfigMap that the pods named, if they may read it from the API": {with(withRights), "config"},
		"an optional one, which the new pods may still name":                {with(optional), "config"},
		"but not while an old pod is left":                                  {with(withRights, oldPods), ""},
	} {
		s := newScene(append(with(running(rev3), newest(rev3), onTrial,
			granted(func(g *assignment.Grant) { g.Good = &before }),
			func(s *scene) { s.state().observed.Health = health.Verdict{Outcome: health.Passed, NoOldPods: true} },
		), tc.changes...)...)
		_, unneeded := Unneeded(s.read(), []*kube.Object{configMap("config", ""), secret}, 0)
		var names []string
		for _, o := range unneeded {
			names = append(names, o.Name)
		}
		equal(t, name, strings.Join(names, " "), tc.want)
	}
}

func TestATrialWaitsForWhatItMayNotDropYet(t *testing.T) {
	binding := parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: ns, name: b}}`)
	for name, tc := range map[string]struct {
		changes  []change
		dropping bool
	}{
		"it goes after its grace":                     {nil, false},
		"not while the rollout is paused":             {with(move(rollout.Finish)), true},
		"nor in a canary that has left the placement": {with(readOnly), true},
	} {
		s := newScene(append(with(running(rev2), intact, onTrial, func(s *scene) {
			s.state().observed.Health = health.Verdict{Outcome: health.Passed, NoOldPods: true}
		}), tc.changes...)...)
		equal(t, name+": looked for", DecideCleanUp(s.read()).Dependencies, true)
		state, unneeded := Unneeded(s.read(), []*kube.Object{binding}, 0)
		equal(t, name+": stays", len(unneeded) == 0, tc.dropping)
		equal(t, name+": holds the trial", state.observed.Dropping, tc.dropping)
		equal(t, name+": wakes", state.Wake(), time.Time{})
	}
}

func TestUnneeded(t *testing.T) {
	adopted := ranWell(rev3)
	recent := func(s *scene) { s.snapshot.Assignment.Since = now.Add(-20 * time.Second) }
	config, other := configMap("config", ""), configMap("other", "")
	binding := parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: ns, name: b}}`)
	for name, tc := range map[string]struct {
		changes []change
		owned   []*kube.Object
		want    string
		wake    time.Duration
	}{
		"what no revision needs goes":             {with(running(rev2)), []*kube.Object{config, other}, "other", 0},
		"what the last good revision needs stays": {with(running(rev3)), []*kube.Object{config, other}, "", 0},
		"it goes once the next is good": {
			with(running(rev3), good(rev3)), []*kube.Object{config, other}, "config", 0,
		},
		"what an adoption replaced stays":         {with(running(rev2), adopted), []*kube.Object{other}, "", 0},
		"until the cluster is on a good revision": {with(running(rev1)), []*kube.Object{other}, "other", 0},
		"a binding goes before what it refers to": {with(running(rev2)), []*kube.Object{other, binding}, "b other", 0},
		"nothing goes within the grace":           {with(running(rev2), recent), []*kube.Object{other}, "", 40 * time.Second},
		"there is no wait if nothing is to go":    {with(running(rev2), recent), []*kube.Object{config}, "", 0},
		"an object is the same under any API version": {
			with(running(rev2)), []*kube.Object{set(config, "v2", "apiVersion")}, "", 0,
		},
		"one in another namespace is not": {
			with(running(rev2)), []*kube.Object{set(config, "elsewhere", "metadata", "namespace")}, "config", 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			longAgo := func(s *scene) { s.snapshot.Assignment.Since = now.Add(-time.Minute) }
			state, unneeded := Unneeded(newScene(append(with(longAgo), tc.changes...)...).read(), tc.owned, time.Minute)
			var names []string
			for _, o := range unneeded {
				names = append(names, o.Name)
			}
			equal(t, "unneeded", strings.Join(names, " "), tc.want)
			equal(t, "wake", delay(state.Wake()), tc.wake)
			equal(t, "swept", state.swept != nil, tc.wake == 0)
		})
	}
}
