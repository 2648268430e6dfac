package fleet

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/grant"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

var (
	now = time.Unix(1e9, 0).UTC()
	// library holds three revisions of one agent, which differ in their image.
	library          = render.Library{}
	rev1, rev2, rev3 = addToLibrary("agent:1"), addToLibrary("agent:2"), addToLibrary("agent:3")

	errQuota = errors.New("exceeded quota")
	rejected = cause.New(v1alpha1.ReasonRejected, "a webhook said no")
	retrying = cause.New(v1alpha1.ReasonRetrying, "it timed out")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func baseJSON(image string) []byte {
	return must(yaml.YAMLToJSON(fmt.Appendf(nil, `{apiVersion: apps/v1, kind: DaemonSet,
 metadata: {namespace: ns, name: agent, uid: base, generation: 1},
 spec: {template: {spec: {containers: [{name: agent, image: "%s"}]}}}}`, image)))
}

func rendererOf(content revision.Content) *render.Renderer {
	return must(render.New(must(revision.New(content))))
}

func addToLibrary(image string) string {
	renderer := rendererOf(revision.Content{DaemonSet: baseJSON(image)})
	library[renderer.Revision.Name] = renderer
	return renderer.Revision.Name
}

func digestOf(name string) string { return library.Digest(name, render.Cluster{}) }

func bundleOf(name string) *render.Bundle { return must(library.Bundle(name, render.Cluster{})) }

func grantOf(name string) grant.Grant { return grant.Grant{Revision: name} }

// settledOn is the record of a cluster that has run a revision well.
func settledOn(name string) grant.Record { return grant.Record{}.Found(grantOf(name)) }

// onTrialWith is the record of a cluster that has come from rev1 to a revision.
func onTrialWith(name string) grant.Record { return settledOn(rev1).Advance(grantOf(name)).Arrived() }

// historyOf stores revisions in the order given.
func historyOf(names ...string) (h History) {
	for _, name := range names {
		h = must(h.with(library[name]).Stored(library[name].Revision, h.LatestNumber()+1))
	}
	return h
}

func namesOf(revisions []*revision.Revision) (names []string) {
	for _, rev := range revisions {
		names = append(names, rev.Name)
	}
	return names
}

// propagation places on the clusters that have the label placed=true, and has the further fields of its spec.
func propagation(fields string) *v1alpha1.Propagation {
	p := &v1alpha1.Propagation{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "agent", UID: "uid", Generation: 1,
		Finalizers: []string{v1alpha1.Finalizer}, Annotations: map[string]string{},
	}}
	p.Spec.Placement.ClusterSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"placed": "true"}}
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &p.Spec); err != nil {
		panic(err)
	}
	return p
}

const (
	canaryFirst = `rollout: {settle: 0s, onFailure: Rollback,
 waves: [{name: canary, clusterSelector: {matchLabels: {name: a}}}]}`
	invalidSpec = `placement: {clusterSelector: {matchExpressions: [{key: env, operator: Near}]}}`
)

func snapshotOf(fields string, clusters ...string) Snapshot {
	in := Snapshot{
		Now: now, Propagation: propagation(fields), Base: must(kube.Parse(baseJSON("agent:1"))), RemovalGrace: time.Minute,
	}
	for _, name := range clusters {
		in.Clusters = append(in.Clusters, Cluster{Connection: Connected, Metadata: render.Cluster{
			Name: name, Labels: map[string]string{"placed": "true", "name": name}, Annotations: map[string]string{},
		}})
	}
	return in
}

var (
	nothing = assignment.Installed{}
	partial = nothing.After(assignment.MayHoldObjects)
)

func copyOf(name string) assignment.Installed { return nothing.After(assignment.CopyFound(name)) }

// healthyOn is the observation of a cluster that runs all of a revision on three nodes.
func healthyOn(name string, directive assignment.Directive) *assignment.Observation {
	return &assignment.Observation{
		Directive: directive, Installed: copyOf(name),
		Copy: assignment.Ours, Marked: name, Digest: digestOf(name), Intact: true,
		Health: health.Verdict{Outcome: health.Passed, Desired: 3, Updated: 3, Ready: 3},
	}
}

// scene is the cluster "a" in the middle of a decision. Before any change it is
// placed and healthy on rev2, the newest revision, and rev1 is the last good one.
type scene struct {
	facts   *facts
	cluster *cluster
	state   State
	// seen is the cluster's observation, unless a change has taken that away.
	seen *assignment.Observation
}

type tweak func(*scene)

func with(changes ...tweak) []tweak { return changes }

func newScene(changes []tweak) *scene {
	s := &scene{state: State{History: historyOf(rev1, rev2), source: sourceState{newest: rev2, generation: 1}}}
	s.state.rollout = rollout.State{Revision: rev2, Clusters: map[string]rollout.Part{}}
	s.state.rollout.Phase, s.state.rollout.LastGoodRevision = v1alpha1.PhaseProgressing, rev1
	in := snapshotOf("", "a")
	s.state.spec = spec{}.update(in.Propagation)
	s.facts = newFacts(s.state, in, cause.Cause{})

	directive := assignment.Directive{
		Generation: 1, Newest: rev2, Good: rev1, Goal: digestOf(rev2), Move: rollout.Advance,
	}
	s.seen = healthyOn(rev2, directive)
	in.Clusters[0].Assigned, in.Clusters[0].Observed = &assignment.Assignment{Directive: directive}, s.seen
	s.cluster = &cluster{
		snapshot: &in.Clusters[0], state: clusterState{installed: copyOf(rev2), grants: onTrialWith(rev2)},
		placed: true, inWaves: true, move: rollout.Advance,
		wanted: bundleOf(rev2), target: digestOf(rev2), current: true,
	}
	for _, apply := range changes {
		apply(s)
	}
	return s
}

func specified(fields string) tweak {
	return func(s *scene) {
		s.facts.in.Propagation.Spec = propagation(fields).Spec
		s.facts.spec = spec{}.update(s.facts.in.Propagation)
		s.facts.cause = s.facts.spec.invalid
	}
}

func annotated(key, value string) tweak {
	return func(s *scene) { s.facts.in.Propagation.Annotations[key] = value }
}

var (
	inWaves = specified(canaryFirst)
	invalid = specified(invalidSpec)
	suspend = specified("suspend: true")
)

func deleted(s *scene)       { s.facts.in.Propagation.DeletionTimestamp = new(metav1.NewTime(now)) }
func baseGone(s *scene)      { s.facts.in.Base = nil }
func baseNeverSeen(s *scene) { s.facts.in.Base, s.facts.source.generation = nil, 0 }

func ofWarmImage(s *scene) {
	s.facts.in.Propagation.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: v1alpha1.GroupVersion.String(), Kind: "WarmImage", Controller: new(true)},
	}
}

func phase(phase v1alpha1.RolloutPhase) tweak {
	return func(s *scene) { s.state.rollout.Phase = phase }
}

func step(step v1alpha1.ClusterStep, failure cause.Cause) tweak {
	return func(s *scene) { s.state.rollout.Clusters["a"] = rollout.Part{Step: step, Failure: failure} }
}

func deselected(s *scene) {
	s.cluster.snapshot.Metadata.Labels, s.cluster.placed, s.cluster.inWaves = nil, false, false
}

func theHost(s *scene) {
	s.cluster.snapshot.Metadata.IsHost, s.cluster.isBase, s.cluster.inWaves = true, true, false
}

func granted(record grant.Record) tweak { return func(s *scene) { s.cluster.state.grants = record } }

func unobserved(s *scene) { s.cluster.snapshot.Observed = nil }
func unassigned(s *scene) { s.cluster.snapshot.Assigned, s.cluster.snapshot.Observed = nil, nil }
func staying(s *scene)    { s.cluster.move = rollout.Stay }
func leaving(s *scene)    { s.cluster.leaving = true }
func removing(s *scene)   { s.cluster.leaving, s.cluster.remove = true, true }

func unjoining(s *scene) {
	s.cluster.snapshot.Metadata.Annotations[v1alpha1.AnnotationLeaving] = "true"
}
func paused(s *scene) { s.cluster.snapshot.Metadata.Annotations[v1alpha1.AnnotationPaused] = "true" }

func down(s *scene) {
	unassigned(s)
	s.cluster.snapshot.Connection = Unreachable
	s.cluster.snapshot.NotReady = cause.New("Offline", "connection refused")
}

func holding(installed assignment.Installed) tweak {
	return func(s *scene) {
		s.cluster.state.installed, s.cluster.current = installed, installed.Revision() == rev2
		s.seen.Installed, s.seen.Digest = installed, digestOf(installed.Revision())
		s.seen.Marked, s.cluster.state.grants = installed.Revision(), settledOn(installed.Revision())
		if installed.Revision() == "" {
			s.seen.Copy = assignment.Absent
		}
	}
}

func judgedAs(outcome health.Outcome, reason string) tweak {
	return func(s *scene) {
		s.seen.Health.Outcome, s.seen.Health.Reason, s.seen.Health.Message = outcome, reason, "the verdict"
	}
}

func stoppedBy(why cause.Cause) tweak {
	return func(s *scene) { s.seen.Cause, s.seen.Intact = why, false }
}

func warming(outcome health.Outcome, reason string) tweak {
	return func(s *scene) {
		holding(copyOf(rev1))(s)
		s.seen.Warming, s.seen.Warmth = true, health.Verdict{Outcome: outcome, Reason: reason, Progress: 2}
	}
}
