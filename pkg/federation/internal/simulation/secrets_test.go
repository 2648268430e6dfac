package simulation

import (
	"encoding/base64"
	"fmt"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/history"
)

func (p *process) Snapshots(owner *v1alpha1.Propagation) history.Snapshots {
	return history.SnapshotsOf(p.host.client(), v1alpha1.DefaultRegistryNamespace, owner)
}

// snapshotKey is stored beforehand, since the controller would draw a random one.
func snapshotKey() *object {
	key := base64.StdEncoding.EncodeToString(make([]byte, 32))
	return newObject(kube.Secrets, v1alpha1.DefaultRegistryNamespace, v1alpha1.SnapshotKeyName,
		fmt.Sprintf(`{"data":{"key":%q}}`, key))
}

// newCredentials has a value that is valid base64.
func (w *world) newCredentials() *object {
	return dataObject(kube.Secrets, hostNamespace, credentials, fmt.Sprintf("s%07d", w.nextSerial()))
}

func renewCredentials(w *world, _ *agent, _ *member) bool { return w.replaceSource(w.newCredentials()) }

func editSecretUpdates(w *world, a *agent, _ *member) bool {
	return w.editSpec(a, func(spec *v1alpha1.PropagationSpec) {
		if spec.Rollout != nil {
			spec.Rollout.SecretUpdates = pick(w.clock, v1alpha1.SecretUpdatesStaged, v1alpha1.SecretUpdatesImmediate)
		}
	})
}

// stagesSecrets is also true while the agent has no Propagation.
func (a *agent) stagesSecrets(s *hostState) bool {
	p := s.propagations[a.name]
	return p == nil || (hasRollout(p) && p.Spec.Rollout.SecretUpdates == v1alpha1.SecretUpdatesStaged)
}
