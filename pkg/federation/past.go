package federation

import (
	"context"
	"crypto/rand"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
)

// pastOf tells from a status and the stored revisions what the controller would name the next revision by.
// It takes the implied policy for the spec's. If it were not, the controller would have
// made a revision with a policy of its own, which is then the newest and is found first.
func pastOf(p *v1alpha1.Propagation, known render.Library) source.Past {
	return source.Past{
		Revisions: known, Newest: p.Status.Revision, Implied: revision.PolicyOf(p.Spec),
		// A user may not be able to read the controller's key, so staged Secrets get versions that match nothing.
		SecretKey: revision.SecretKey(rand.Text()),
	}
}

// describes reports whether a status is about the revision that the host's objects make now.
func describes(
	ctx context.Context, host source.Reader, p *v1alpha1.Propagation, known render.Library, now *revision.Revision,
) (bool, error) {
	if len(now.Content.Staged) == 0 && p.Status.Withdrawn == nil {
		return now.Name == p.Status.Revision, nil
	}
	base := known[p.Status.Revision]
	if p.Status.Withdrawn != nil {
		base = known[p.Status.Withdrawn.Revision]
	}
	sameBase := base == nil || revision.SameButForSecrets(base.Revision, now, revision.PolicyOf(p.Spec))
	observed, err := source.ObservedSecrets(ctx, host, now)
	return sameBase && observed == p.Status.ObservedSecrets, err
}
