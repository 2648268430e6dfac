package nodestate

import (
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"daemonfleet.io/daemonfleet/internal/kube"
)

const generationLabel = "pod-template-generation"

// Template identifies a DaemonSet's present pod template.
type Template struct {
	// Hash is the controller-revision-hash of its pods, and is empty while the
	// member has no record of the template.
	Hash string
	// Generation rises with every change of template, so on its own it would
	// call the surviving pods old after a rollback.
	Generation string
	// Arrived is when the member first saw the template, by the member's clock.
	Arrived time.Time
}

// Made reports whether a pod is of this template.
func (t Template) Made(p *Pod) bool {
	return (t.Hash != "" && p.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == t.Hash) ||
		(t.Generation != "" && p.Labels[generationLabel] == t.Generation)
}

// FindTemplate finds the template of ds among the member's ControllerRevisions. It goes by
// content, since the newest of them may be about a later version of ds.
func FindTemplate(ds *appsv1.DaemonSet, revisions []*kube.Object) Template {
	template := Template{Generation: ds.Annotations[appsv1.DeprecatedTemplateGeneration]}
	newest := int64(-1)
	for _, o := range revisions {
		var entry struct {
			Revision int64
			Data     struct {
				Spec struct{ Template corev1.PodTemplateSpec }
			}
		}
		if !ownedBy(o, ds.UID) || json.Unmarshal(o.JSON(), &entry) != nil || entry.Revision < newest {
			continue
		}
		if equality.Semantic.DeepEqual(entry.Data.Spec.Template, ds.Spec.Template) {
			newest = entry.Revision
			template.Hash, template.Arrived = o.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], o.CreationTimestamp.Time
		}
	}
	return template
}
