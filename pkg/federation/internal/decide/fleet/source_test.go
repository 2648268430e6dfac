package fleet

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

func TestChooseRevision(t *testing.T) {
	const waves = `rollout: {waves: [{name: canary}]}`
	missing := cause.New(v1alpha1.ReasonSourceMissing, "there is no base")
	type outcome struct {
		newest, reason, notStored string
		store                     []string
		storeFirst                bool
		wake                      time.Duration
	}
	// In each case rev1 has been the newest revision, and the host's objects have made rev2 for the given age.
	for name, tc := range map[string]struct {
		spec    string
		age     time.Duration
		history History
		edit    func(*State, *Snapshot)
		want    outcome
	}{
		"without a rollout a change is the newest revision at once": {
			history: historyOf(rev1), want: outcome{newest: rev2},
		},
		"with waves a change settles for five seconds": {
			spec: waves, age: 2 * time.Second, history: historyOf(rev1),
			want: outcome{newest: rev1, reason: v1alpha1.ReasonSettling, wake: 3 * time.Second},
		},
		"a further change starts the settling again": {
			spec: waves, age: time.Hour, history: historyOf(rev1),
			edit: func(_ *State, in *Snapshot) { in.Source.Candidate = library[rev3] },
			want: outcome{newest: rev1, reason: v1alpha1.ReasonSettling, wake: 5 * time.Second},
		},
		"a change that is taken back needs no settling": {
			spec: waves, history: historyOf(rev1),
			edit: func(_ *State, in *Snapshot) { in.Source.Candidate = library[rev1] }, want: outcome{newest: rev1},
		},
		"a settled change is stored before a rollout starts": {
			spec: waves, age: 5 * time.Second, history: historyOf(rev1),
			want: outcome{newest: rev1, store: []string{rev2}, storeFirst: true},
		},
		"a settled change that is stored is the newest revision": {
			spec: waves, age: 5 * time.Second, history: historyOf(rev1, rev2), want: outcome{newest: rev2},
		},
		"an earlier revision that comes back is renumbered first": {
			spec: canaryFirst, history: historyOf(rev2, rev1),
			want: outcome{newest: rev1, store: []string{rev2}, storeFirst: true},
		},
		"an outgoing revision that was only sent is stored now": {
			history: History{}.with(library[rev1]), want: outcome{newest: rev2, store: []string{rev1}},
		},
		"even if the host has only just refused it": {
			history: History{}.with(library[rev1]).NotStored(rev1, errors.New("timeout"), now),
			want:    outcome{newest: rev2, store: []string{rev1}},
		},
		"a failure to store holds a rollout for three seconds": {
			spec: canaryFirst, history: historyOf(rev1).NotStored(rev2, errQuota, now),
			want: outcome{
				newest: rev1, wake: 3 * time.Second,
				reason: v1alpha1.ReasonRevisionNotStored, notStored: v1alpha1.ReasonRevisionNotStored,
			},
		},
		"after those the revision is tried again": {
			spec: canaryFirst, history: historyOf(rev1).NotStored(rev2, errQuota, now.Add(-3*time.Second)),
			want: outcome{newest: rev1, store: []string{rev2}, storeFirst: true},
		},
		"without a rollout the failure is only reported": {
			history: historyOf(rev1).NotStored(rev2, fmt.Errorf("etcd: %w", revision.ErrTooLarge), now),
			want:    outcome{newest: rev2, notStored: v1alpha1.ReasonRevisionTooLarge, wake: 3 * time.Second},
		},
		"while the host's objects make no revision, the newest stands": {
			history: historyOf(rev1), edit: func(_ *State, in *Snapshot) { in.Source = Source{Cause: missing} },
			want: outcome{newest: rev1, reason: missing.Reason},
		},
		"a gap in which they made none starts the settling again": {
			spec: waves, age: time.Hour, history: historyOf(rev1),
			edit: func(s *State, in *Snapshot) {
				s.source = chooseRevision(*s, Snapshot{Propagation: in.Propagation}).source
			},
			want: outcome{newest: rev1, reason: v1alpha1.ReasonSettling, wake: 5 * time.Second},
		},
		"a deleted Propagation takes no new revision": {
			history: historyOf(rev1), want: outcome{newest: rev1},
			edit: func(_ *State, in *Snapshot) { in.Propagation.DeletionTimestamp = new(metav1.NewTime(now)) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := snapshotOf(tc.spec)
			in.Source.Candidate, in.Base.Generation = library[rev2], 2
			state := State{History: tc.history, spec: spec{}.update(in.Propagation)}
			state.source = sourceState{candidate: rev2, candidateSince: now.Add(-tc.age), newest: rev1, generation: 1}
			if tc.edit != nil {
				tc.edit(&state, &in)
			}
			c := chooseRevision(state, in)
			equal(t, "choice", outcome{
				c.source.newest, c.cause.Reason, c.notStored.Reason, namesOf(c.store), c.storeFirst, max(c.wake.Sub(now), 0),
			}, tc.want)
			equal(t, "the newest revision is known", c.history.Revisions[c.source.newest] != nil, true)
			accepted := in.Source.Candidate == library[tc.want.newest]
			equal(t, "the base's generation is taken", c.source.generation == 2, accepted)
		})
	}
}

func TestSecretsToCopy(t *testing.T) {
	using := func(names ...string) *render.Renderer {
		content := revision.Content{DaemonSet: baseJSON("agent:1")}
		for _, name := range names {
			content.Secrets = append(content.Secrets, dependency.NewRef(kube.Secrets, "ns", name))
		}
		return rendererOf(content)
	}
	for name, tc := range map[string]struct {
		spec      string
		candidate *render.Renderer
		want      string
	}{
		"older revisions keep theirs, and each is named once": {"", using("new", "both"), "both new old"},
		"they keep them while the base makes no revision":     {"", nil, "both old"},
		"they keep them under the policy All":                 {"dependencies: {secrets: All}", using(), "both old"},
		"under None only those that are included are left":    {"dependencies: {secrets: None}", using("new"), "new"},
	} {
		var names []string
		for _, ref := range SecretsToCopy(propagation(tc.spec), render.Library{"old": using("old", "both")}, tc.candidate) {
			names = append(names, ref.Name)
		}
		equal(t, name, strings.Join(names, " "), tc.want)
	}
}
