package dashboard

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/observe"
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

type about struct {
	Host      string   `json:"host"`
	Namespace string   `json:"namespace,omitempty"`
	Problems  []string `json:"problems,omitempty"`
}

// readiness is the state of a row or a column, with its reason.
type readiness struct {
	State   v1alpha1.ClusterState `json:"state"`
	Reason  string                `json:"reason,omitempty"`
	Message string                `json:"message,omitempty"`
}

// row is a cluster.
type row struct {
	readiness
	Name    string            `json:"name"`
	Labels  map[string]string `json:"labels,omitempty"`
	Version string            `json:"version,omitempty"`
}

// column is a DaemonSet or a WarmImage. It holds nothing of the spec but image names.
type column struct {
	readiness
	Kind       string                     `json:"kind"`
	Namespace  string                     `json:"namespace"`
	Name       string                     `json:"name"`
	Revision   string                     `json:"revision,omitempty"`
	Nodes      int32                      `json:"nodes"`
	ReadyNodes int32                      `json:"readyNodes"`
	Rollout    *v1alpha1.RolloutStatus    `json:"rollout,omitempty"`
	Images     []v1alpha1.WarmImageResult `json:"images,omitempty"`
	Cells      []v1alpha1.ClusterStatus   `json:"cells,omitempty"`
	Omitted    int32                      `json:"omitted,omitempty"`
}

func view(about about, s observe.Snapshot) map[string]any {
	about.Problems = s.Problems
	pieces := map[string]any{"about": about}
	for _, cluster := range s.Clusters {
		ready := cluster.Readiness()
		state := v1alpha1.StateUnknown
		if ready.Status == metav1.ConditionTrue {
			state = v1alpha1.StateReady
		}
		pieces["row/"+cluster.Name] = row{readiness{state, ready.Reason, ready.Message}, cluster.Name, cluster.Labels, cluster.Status.KubernetesVersion}
	}
	add := func(c column) { pieces["column/"+c.Kind+"/"+c.Namespace+"/"+c.Name] = c }
	for _, p := range s.Propagations {
		add(daemonSetColumn(p))
	}
	for _, w := range s.WarmImages {
		add(warmColumn(w))
	}
	return pieces
}

func daemonSetColumn(p *v1alpha1.Propagation) column {
	status := p.Status
	summary := cmp.Or(status.Summary, &v1alpha1.Summary{})
	return column{
		readiness: overall(&p.ObjectMeta, status.Conditions, status.ObservedGeneration, v1alpha1.StateProgressing),
		Kind:      kube.DaemonSets.Kind, Namespace: p.Namespace, Name: p.Name, Revision: status.Revision,
		Nodes: summary.DesiredNodes, ReadyNodes: summary.ReadyNodes,
		Rollout: status.Rollout, Cells: status.Clusters, Omitted: status.OmittedClusters,
	}
}

func warmColumn(w *v1alpha1.WarmImage) column {
	status := w.Status
	c := column{
		readiness: overall(&w.ObjectMeta, status.Conditions, status.ObservedGeneration, v1alpha1.StateWarming),
		Kind:      kube.WarmImages.Kind, Namespace: w.Namespace, Name: w.Name,
		Nodes: status.Summary.Nodes, ReadyNodes: status.Summary.WarmNodes, Images: status.Images,
	}
	for _, cluster := range status.Clusters {
		c.Cells = append(c.Cells, v1alpha1.ClusterStatus{
			Name: cluster.Name, State: cluster.State, Reason: cluster.Reason, Message: cluster.Message,
			Desired: cluster.Nodes, Ready: cluster.WarmNodes,
		})
	}
	return c
}

func overall(object *metav1.ObjectMeta, conditions []metav1.Condition, observed int64, working v1alpha1.ClusterState) readiness {
	ready := observe.Readiness(conditions, object.Generation, observed)
	s := readiness{working, ready.Reason, ready.Message}
	switch {
	case object.DeletionTimestamp != nil:
		s.State = v1alpha1.StateRemoving
	case ready.Status == metav1.ConditionTrue:
		s.State = v1alpha1.StateReady
	case ready.Status == metav1.ConditionUnknown, ready.Reason == v1alpha1.ReasonUnreachable:
		s.State = v1alpha1.StateUnknown
	case meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionStalled):
		s.State = v1alpha1.StateFailed
	case !meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReconciling):
		s.State = v1alpha1.StatePending
	}
	return s
}
