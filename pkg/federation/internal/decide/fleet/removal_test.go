package fleet

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
)

var (
	orphaning = specified("deletionPolicy: Orphan")
	retired   = annotated(v1alpha1.AnnotationRetired, "uid")
)

func TestLeaves(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []tweak
		want    bool
	}{
		"a placed cluster stays":                         {nil, false},
		"a deselected one leaves":                        {with(deselected), true},
		"so does one that may hold only dependencies":    {with(deselected, holding(partial)), true},
		"one that holds nothing has nothing to leave":    {with(deleted, holding(nothing)), false},
		"all leave when the base is deleted":             {with(baseGone), true},
		"none leaves while the base is not restored yet": {with(baseNeverSeen, deselected), false},
		"none leaves under an invalid spec":              {with(invalid, deselected, baseGone), false},
		"all leave a deleted Propagation, whatever else": {with(deleted, invalid, baseNeverSeen), true},
		"an unjoining cluster leaves, whatever else":     {with(unjoining, invalid, baseNeverSeen), true},
	} {
		s := newScene(tc.changes)
		equal(t, name, leaves(s.facts, s.cluster), tc.want)
	}
}

func TestBypassesBrake(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []tweak
		want    bool
	}{
		"leaving the placement is braked":      {with(deselected), false},
		"deleting the Propagation is braked":   {with(deleted), false},
		"retiring it is not":                   {with(deleted, retired), true},
		"the annotation alone retires nothing": {with(deselected, retired), false},
		"nor does that of an earlier namesake": {with(deleted, annotated(v1alpha1.AnnotationRetired, "other")), false},
		"unjoining was asked for by name":      {with(unjoining), true},
		"a WarmImage's DaemonSet is no agent":  {with(ofWarmImage), true},
		"orphaning deletes nothing":            {with(orphaning), true},
	} {
		s := newScene(tc.changes)
		equal(t, name, bypassesBrake(s.facts, s.cluster), tc.want)
	}
}

func TestGraceEnd(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []tweak
		left    time.Duration
	}{
		"the grace runs from when the cluster left":    {with(deselected), 50 * time.Second},
		"a deleted base has it too":                    {with(baseGone), 50 * time.Second},
		"a deleted Propagation has none":               {with(deleted), 0},
		"an unjoining cluster has none":                {with(unjoining), 0},
		"a WarmImage has none":                         {with(ofWarmImage, deselected), 0},
		"unless its base is gone, which it makes anew": {with(ofWarmImage, baseGone), 50 * time.Second},
	} {
		s := newScene(tc.changes)
		s.cluster.state.leftAt = now.Add(-10 * time.Second)
		equal(t, name, graceEnd(s.facts, s.cluster).Sub(now), tc.left)
	}
}

func TestBrakeInput(t *testing.T) {
	left := now.Add(-10 * time.Second)
	other := func(placedAt time.Time, installed assignment.Installed) *cluster {
		return &cluster{placed: true, state: clusterState{installed: installed, placedAt: placedAt}}
	}
	type outcome struct {
		staying int
		emptied bool
		due     time.Duration
	}
	const due = 50 * time.Second
	for name, tc := range map[string]struct {
		changes []tweak
		other   *cluster
		want    outcome
	}{
		"a cluster that was found with a copy stays":   {nil, other(time.Time{}, copyOf(rev2)), outcome{1, false, due}},
		"so does one that was placed earlier":          {nil, other(left.Add(-1), partial), outcome{1, false, due}},
		"one that came with the leaver does not count": {nil, other(left, copyOf(rev2)), outcome{0, false, due}},
		"nor does one that holds nothing":              {nil, other(time.Time{}, nothing), outcome{0, false, due}},
		"a placement that matches none is emptied":     {nil, &cluster{}, outcome{0, true, due}},
		"a deletion is not":                            {with(deleted), &cluster{}, outcome{0, false, 0}},
		"nothing is due while a cluster is connecting": {
			with(deleted, func(s *scene) { s.facts.connecting = true }), &cluster{}, outcome{0, false, time.Second},
		},
	} {
		s := newScene(append(tc.changes, deselected, leaving))
		s.cluster.state.leftAt = left
		in := brakeInput(s.facts, []*cluster{s.cluster, tc.other}, []*cluster{s.cluster})
		equal(t, name, outcome{in.Staying, in.Emptied, in.Leavers[0].Due.Sub(now)}, tc.want)
		equal(t, "the default limit", in.Limit, intstr.FromInt32(3))
	}
}

func TestDecideRemovals(t *testing.T) {
	overdue := func(s *scene) { s.cluster.state.leftAt = now.Add(-time.Minute) }
	at := func(step v1alpha1.RemovalStep) tweak { return func(s *scene) { s.cluster.state.removal = step } }
	const pending, held, released = v1alpha1.RemovalPending, v1alpha1.RemovalHeld, v1alpha1.RemovalReleased
	type outcome struct {
		step           v1alpha1.RemovalStep
		remove, commit bool
		wake           time.Duration
	}
	for name, tc := range map[string]struct {
		changes []tweak
		want    outcome
	}{
		"a leaver waits out its grace": {with(deselected), outcome{step: pending, wake: time.Minute}},
		"then its release is committed": {
			with(deselected, overdue), outcome{step: released, remove: true, commit: true},
		},
		"a release is committed only once": {with(deselected, at(released)), outcome{step: released, remove: true}},
		"one over the limit is held": {
			with(specified("maxRemovals: 0"), deleted), outcome{step: held, commit: true},
		},
		"one that returns loses its release":   {with(overdue, at(released)), outcome{}},
		"orphaning has a grace too":            {with(orphaning, deselected), outcome{wake: time.Minute}},
		"orphaning ends a hold":                {with(orphaning, deleted, at(held)), outcome{remove: true}},
		"suspend stops a released removal":     {with(suspend, deleted, at(released)), outcome{step: released}},
		"it stops one that needs no release":   {with(suspend, unjoining), outcome{}},
		"an invalid spec keeps a hold":         {with(invalid, deselected, at(held)), outcome{step: held}},
		"an invalid spec can still be deleted": {with(invalid, deleted), outcome{step: released, remove: true, commit: true}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(tc.changes)
			placed := &cluster{snapshot: &Cluster{}, placed: true}
			d := decideRemovals(s.facts, v1alpha1.RemovalStatus{}, []*cluster{s.cluster, placed})
			equal(t, "outcome", outcome{s.cluster.state.removal, s.cluster.remove, d.commit, max(d.wake.Sub(now), 0)}, tc.want)
			equal(t, "the grace is running", !s.cluster.state.leftAt.IsZero(), s.cluster.leaving)
		})
	}
}

func TestAPropagationThatAnotherFinalizerKeepsEndsWithATrueStatus(t *testing.T) {
	c := atRest("", "a")
	c.in.Propagation.Finalizers = append(c.in.Propagation.Finalizers, "example.com/backup")
	c.delete()
	c.reconcile()
	c.answer()
	d := c.reconcile()
	if !d.RemoveFinalizer || d.Commit == nil {
		t.Fatalf("RemoveFinalizer is %t, and the last status is %+v", d.RemoveFinalizer, d.Commit)
	}
	equal(t, "clusters", len(d.Commit.Clusters), 0)
	ready := meta.FindStatusCondition(d.Commit.Conditions, v1alpha1.ConditionReady)
	equal(t, "Ready", ready.Status, metav1.ConditionFalse)
	equal(t, "message", ready.Message, "no cluster is known to hold a copy any more")
}

func TestAnApprovalReleasesAHold(t *testing.T) {
	c := atRest("maxRemovals: 1", "a", "b")
	c.delete()
	c.run()
	equal(t, "reason", readyReason(&c.in.Propagation.Status), v1alpha1.ReasonRemovalHeld)
	equal(t, "read-only while held", c.cluster("a").Assigned.Directive.ReadOnly, true)
	c.in.Propagation.Annotations[v1alpha1.AnnotationApprovedRemovals] = c.in.Propagation.Status.Removals.HoldID
	c.run()
	equal(t, "the finalizer goes", c.reconcile().RemoveFinalizer, true)
}
