package clusters

import (
	"context"
	"fmt"

	"daemonfleet.io/daemonfleet/internal/kube"
)

// LiveLabels reads a cluster's labels from the host, for a decision that cannot
// be taken back. Those of a Cluster may be behind by two watches: the Secret's
// and the KubeFedCluster's. A cluster that is not registered is an error.
func (r *Registry) LiveLabels(ctx context.Context, name string) (map[string]string, error) {
	origin, err := r.host.Get(ctx, kube.KubeFedClusters, r.opts.Namespace, name)
	if err == nil && ownedBySecret(origin) {
		origin, err = r.host.Get(ctx, kube.Secrets, r.opts.Namespace, name)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the labels of cluster %s: %w", name, err)
	}
	return origin.Labels, nil
}
