package federation

import (
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/source"
)

// pastOf tells from a status and the stored revisions what the controller would name the next revision by.
// It takes the implied policy for the spec's. If it were not, the controller would have
// made a revision with a policy of its own, which is then the newest and is found first.
func pastOf(p *v1alpha1.Propagation, known render.Library) source.Past {
	return source.Past{Revisions: known, Newest: p.Status.Revision, Implied: revision.PolicyOf(p.Spec)}
}
