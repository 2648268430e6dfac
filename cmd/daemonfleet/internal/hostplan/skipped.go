package hostplan

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/manifest"
)

// Every host serves these in full, so a kind that it lacks in one of them is a typo.
var agentAPIVersions = []string{
	kube.ConfigMaps.APIVersion(), kube.DaemonSets.APIVersion(), kube.Roles.APIVersion(), kube.PriorityClasses.APIVersion(),
}

func (p *planner) skipRest(ctx context.Context) {
	for _, d := range p.documents {
		if p.staged[d.Object] != nil {
			continue
		}
		p.Skipped = append(p.Skipped, d)
		if err := p.checkSpelling(ctx, d); err != nil {
			p.failures = append(p.failures, d.Errorf("%w", err))
		}
	}
}

// checkSpelling finds a document that is unused only because its kind, or a
// field by which a binding is found, is misspelt.
func (p *planner) checkSpelling(ctx context.Context, d manifest.Document) error {
	if !slices.Contains(agentAPIVersions, d.APIVersion) {
		return nil
	}
	res, err := p.host.Resolve(ctx, d.APIVersion, d.Kind)
	if meta.IsNoMatchError(err) {
		return err
	}
	if !isBinding(d.Object) {
		return nil
	}
	step := &Step{Resource: res, document: d, want: func(live *kube.Object) (map[string]any, error) { return merge(d.Object, live, false) }}
	if err := step.dryRun(ctx, p.host); apierrors.IsBadRequest(err) {
		return err
	}
	return nil
}
