package fleet

import (
	"strings"
	"testing"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

func underWay(s *scene) { s.cluster.snapshot.Assigned.Directive.Remove = v1alpha1.DeletionDelete }

func TestRemovalCheck(t *testing.T) {
	for name, tc := range map[string]struct {
		changes []tweak
		want    *RemovalCheck
	}{
		"a removal that is not released needs none": {with(deselected, leaving), nil},
		"nor does one that is under way":            {with(deselected, removing, underWay), nil},
		"nor one that cannot be assigned":           {with(deselected, removing, down), nil},
		"a deselected cluster has its labels read":  {with(deselected, removing), &RemovalCheck{Clusters: []string{"a"}}},
		"so it has for a new worker":                {with(removing, unassigned), &RemovalCheck{Clusters: []string{"a"}}},
		"an unjoining one does not":                 {with(unjoining, removing), &RemovalCheck{}},
		"a deleted base is looked for":              {with(baseGone, removing), &RemovalCheck{Base: true}},
		"not if the Propagation is deleted too":     {with(baseGone, deleted, removing), &RemovalCheck{}},
	} {
		s := newScene(tc.changes)
		if tc.want != nil {
			tc.want.decidedFrom, tc.want.placement = s.facts.in.Propagation, s.facts.spec.placement
		}
		equal(t, name, removalCheck(s.facts, []*cluster{s.cluster}), tc.want)
	}
}

func TestConfirm(t *testing.T) {
	for name, tc := range map[string]struct {
		edit func(*LiveHost)
		want string
	}{
		"the host agrees":              {func(*LiveHost) {}, ""},
		"the CRD is being deleted":     {func(l *LiveHost) { *l = LiveHost{Uninstalling: true} }, "CRDs"},
		"the Propagation was edited":   {func(l *LiveHost) { l.Propagation.Generation++ }, "caught up"},
		"the Propagation was replaced": {func(l *LiveHost) { l.Propagation.UID = "other" }, "caught up"},
		"the base is back":             {func(l *LiveHost) { l.Base = &kube.Object{} }, "the base again"},
		"the cluster's label is back":  {func(l *LiveHost) { l.Labels["a"]["placed"] = "true" }, "cluster a match"},
	} {
		s := newScene(with(deselected, removing))
		live := LiveHost{Propagation: propagation(""), Labels: map[string]map[string]string{"a": {"placed": "false"}}}
		tc.edit(&live)
		err := removalCheck(s.facts, []*cluster{s.cluster}).Confirm(live)
		if (err == nil) != (tc.want == "") || (err != nil && !strings.Contains(err.Error(), tc.want)) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}

func TestUnconfirmed(t *testing.T) {
	type directive = assignment.Directive
	remove, readOnly := directive{Remove: v1alpha1.DeletionDelete}, directive{ReadOnly: true}
	orphan, advance := directive{Remove: v1alpha1.DeletionOrphan}, directive{Move: rollout.Advance}
	for name, tc := range map[string]struct {
		previous *directive
		next     directive
		want     []directive
	}{
		"where a removal was to start, nothing is written": {&advance, remove, []directive{readOnly}},
		"a new worker is told that too":                    {nil, remove, []directive{readOnly}},
		"one that knows it is not told again":              {&readOnly, remove, nil},
		"a removal that is under way goes on":              {&remove, orphan, []directive{orphan}},
		"other assignments go out as they are":             {&readOnly, advance, []directive{advance}},
	} {
		in := snapshotOf("", "a", "b", "c")
		b := &in.Clusters[1]
		if tc.previous != nil {
			b.Assigned = &assignment.Assignment{Cluster: assignment.Cluster{Name: "b"}, Directive: *tc.previous}
		}
		var got []directive
		cluster := assignment.Cluster{Name: "b"}
		d := Decision{Assignments: []assignment.Assignment{{Cluster: cluster, Directive: tc.next}}}
		for _, safe := range d.Unconfirmed(in) {
			got = append(got, safe.Directive)
		}
		equal(t, name, got, tc.want)
	}
}
