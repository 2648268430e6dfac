package render

import (
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// Library holds the known revisions of one Propagation by name. Members share it, so it is never changed.
type Library map[string]*Renderer

// Bundle returns what a cluster should hold for a revision, or nil if the revision is not known.
func (l Library) Bundle(name string, cluster Cluster) (*Bundle, error) {
	if l[name] == nil {
		return nil, nil
	}
	bundle, err := l[name].For(cluster)
	if err != nil {
		return nil, cause.Cause{Reason: v1alpha1.ReasonInvalidOverride, Message: err.Error()}
	}
	return bundle, nil
}

// Digest returns the digest of a cluster's bundle of a revision, or "" if it has none.
func (l Library) Digest(name string, cluster Cluster) string {
	if bundle, _ := l.Bundle(name, cluster); bundle != nil {
		return bundle.Digest
	}
	return ""
}

// Revisions returns the revisions in no particular order.
func (l Library) Revisions() []*revision.Revision {
	all := make([]*revision.Revision, 0, len(l))
	for _, renderer := range l {
		all = append(all, renderer.Revision)
	}
	return all
}
