package simulation

import (
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/history"
)

func (p *process) Snapshots(owner *v1alpha1.Propagation) history.Snapshots {
	return history.SnapshotsOf(p.host.client(), v1alpha1.DefaultRegistryNamespace, owner)
}
