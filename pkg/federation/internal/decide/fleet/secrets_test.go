package fleet

import (
	"cmp"
	"testing"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

var (
	certRef, tokenRef = dependency.NewRef(kube.Secrets, "ns", "cert"), dependency.NewRef(kube.Secrets, "ns", "token")
	immediateSpec     = "rollout: {}"
)

// withSecrets is a revision of an image that stages the two Secrets at the versions given, or none.
func withSecrets(image string, versions ...revision.SecretVersion) *render.Renderer {
	content := revision.Content{DaemonSet: baseJSON(image), Secrets: []dependency.Ref{certRef, tokenRef}}
	for i, version := range versions {
		content.Staged = append(content.Staged, revision.StagedSecret{Ref: content.Secrets[i], Version: version})
	}
	return rendererOf(content)
}

func TestSecretsWhileTheBaseIsWithdrawn(t *testing.T) {
	const c1, c2, c3, t1, t2 = "k-c1-x", "k-c2-x", "k-c3-x", "k-t1-x", "k-t2-x"
	good, badImage, badCert := withSecrets("1", c1, t1), withSecrets("2", c1, t1), withSecrets("1", c2, t1)
	for name, c := range map[string]struct {
		stopped, host, want *render.Renderer
		spec                string
		retry, ends         bool
	}{
		"a renewal goes on the good revision": {
			stopped: badImage, host: withSecrets("2", c2, t1), want: withSecrets("1", c2, t1),
		},
		"without a renewal nothing moves": {stopped: badImage, host: badImage, want: badImage},
		"a withdrawn value does not ride on another Secret's renewal": {
			stopped: badCert, host: withSecrets("1", c2, t2), want: withSecrets("1", c1, t2),
		},
		"a new label does not bring a withdrawn value back": {
			stopped: badCert, host: withSecrets("1", "k-c2-y", t1), want: badCert,
		},
		"a new key does not bring a withdrawn value back": {
			stopped: badCert, host: withSecrets("1", "n-a-x", "n-b-x"), want: badCert,
		},
		"switching to Immediate moves nothing": {
			stopped: badCert, spec: immediateSpec, host: withSecrets("1"), want: badCert,
		},
		"copying no Secrets moves nothing": {
			stopped: badImage, host: rendererOf(revision.Content{DaemonSet: baseJSON("2")}), want: badImage,
		},
		"replacing the only withdrawn value ends it": {stopped: badCert, host: withSecrets("1", c3, t1), ends: true},
		"a change of the base ends it":               {stopped: badImage, host: withSecrets("3", c2, t1), ends: true},
		"a retry ends it": {
			stopped: badImage, host: withSecrets("2", c2, t1), retry: true, ends: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := snapshotOf(cmp.Or(c.spec, "rollout: {secretUpdates: Staged}"))
			in.Source.Candidate = c.host
			stopped, want := c.stopped.Revision.Name, cmp.Or(c.want, c.host).Revision
			if c.retry {
				request := v1alpha1.RolloutRequest{ID: "1", Action: v1alpha1.ActionRetry, Revision: stopped}
				in.Propagation.Annotations[v1alpha1.AnnotationRolloutRequest] = string(digest.JSON(request))
			}
			state := State{source: sourceState{newest: stopped}, rollout: rollout.State{Revision: stopped}}
			state.rollout.Phase, state.rollout.LastGoodRevision = v1alpha1.PhaseRolledBack, good.Revision.Name
			for i, rev := range []*revision.Revision{good.Revision, c.stopped.Revision, want} {
				state.History = must(state.History.Stored(rev, int64(i+1)))
			}
			chosen := chooseRevision(state, in).source
			equal(t, "the newest revision", chosen.newest, want.Name)
			equal(t, "whether the base is withdrawn", chosen.withdrawn != nil, !c.ends)

			// The choice stands after the renewal has completed, and the controller has restarted.
			in.Propagation.Status = v1alpha1.PropagationStatus{Revision: want.Name, Withdrawn: chosen.withdrawn}
			in.Propagation.Status.Rollout = &v1alpha1.RolloutStatus{
				Phase: v1alpha1.PhaseComplete, LastGoodRevision: want.Name,
			}
			if want.Name != stopped {
				restarted := NewState(in.Propagation)
				restarted.History = state.History
				equal(t, "the newest revision after a restart", chooseRevision(restarted, in).source.newest, want.Name)
			}
		})
	}
}

func TestALossOfTheRevisionsDoesNotBringAWithdrawnBaseBack(t *testing.T) {
	bad, renewal := withSecrets("2", "k-c1-x"), withSecrets("1", "k-c2-x")
	badRenewed, fixed := withSecrets("2", "k-c2-x"), withSecrets("3", "k-c2-x")
	for name, c := range map[string]struct {
		newest, host      *render.Renderer
		edited, retry, ok bool
	}{
		"after a renewal has completed":        {newest: renewal, host: badRenewed},
		"with a renewal that nobody has seen":  {newest: bad, host: badRenewed},
		"the stopped revision is stored again": {newest: bad, host: bad, ok: true},
		"an edit of the base goes on":          {newest: renewal, host: fixed, edited: true, ok: true},
		"so does a retry":                      {newest: renewal, host: badRenewed, retry: true, ok: true},
		"and a base that stages nothing":       {newest: bad, host: withSecrets("2"), ok: true},
	} {
		t.Run(name, func(t *testing.T) {
			in, newest := snapshotOf("rollout: {secretUpdates: Staged}"), c.newest.Revision.Name
			in.Source.Candidate = c.host
			state := State{source: sourceState{newest: newest, generation: in.Base.Generation}}
			state.rollout = rollout.State{Revision: newest}
			state.rollout.Phase = v1alpha1.PhaseHalted
			if c.newest == renewal {
				state.rollout.Phase = v1alpha1.PhaseComplete
				state.source.withdrawn = &v1alpha1.WithdrawnStatus{Revision: bad.Revision.Name}
			}
			if c.edited {
				in.Base.Generation++
			}
			if c.retry {
				request := v1alpha1.RolloutRequest{ID: "1", Action: v1alpha1.ActionRetry, Revision: newest}
				in.Propagation.Annotations[v1alpha1.AnnotationRolloutRequest] = string(digest.JSON(request))
			}
			chosen := chooseRevision(state, in)
			equal(t, "whether the base is stored to be rolled out", len(chosen.store) > 0, c.ok)
			equal(t, "whether status says why not", chosen.cause.Reason == v1alpha1.ReasonBaseWithdrawn, !c.ok)
			equal(t, "the newest revision", chosen.source.newest, newest)
		})
	}
}

func TestAClusterFromBeforeStagingGetsNoNewValue(t *testing.T) {
	sent, changed := &render.Object{Digest: "sent"}, &render.Object{Digest: "changed"}
	state := State{source: sourceState{secrets: render.Secrets{certRef: sent, tokenRef: sent}}}
	host := Source{Candidate: withSecrets("1", "k-c2-x"), Secrets: render.Secrets{certRef: changed, tokenRef: changed}}
	want := render.Secrets{tokenRef: changed}
	want.HoldBack(certRef, sent)
	equal(t, "the Secrets", secretsToSend(state, host), want)
}
