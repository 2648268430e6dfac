package nodestate

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// Selector returns the label selector of a DaemonSet's pods and history.
func Selector(ds *appsv1.DaemonSet) (string, error) {
	selector, err := metav1.LabelSelectorAsSelector(ds.Spec.Selector)
	if err != nil {
		return "", fmt.Errorf("the selector of DaemonSet %s: %w", ds.Name, err)
	}
	return selector.String(), nil
}

// ReadTemplate finds the template of ds in the member's history. It goes by
// content, since the newest entry may be about a later version of ds.
func ReadTemplate(ctx context.Context, client *kube.Client, ds *appsv1.DaemonSet) (Template, error) {
	selector, err := Selector(ds)
	if err != nil {
		return Template{}, err
	}
	template := Template{Generation: ds.Annotations[appsv1.DeprecatedTemplateGeneration]}
	newest := int64(-1)
	err = client.Each(ctx, kube.ControllerRevisions, ds.Namespace, metav1.ListOptions{LabelSelector: selector}, func(o *kube.Object) {
		var entry struct {
			Revision int64
			Data     struct {
				Spec struct{ Template corev1.PodTemplateSpec }
			}
		}
		if !ownedBy(o, ds.UID) || json.Unmarshal(o.JSON(), &entry) != nil || entry.Revision < newest {
			return
		}
		if equality.Semantic.DeepEqual(entry.Data.Spec.Template, ds.Spec.Template) {
			newest = entry.Revision
			template.Hash, template.Arrived = o.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], o.CreationTimestamp.Time
		}
	})
	if err != nil {
		return Template{}, fmt.Errorf("reading the history of DaemonSet %s: %w", ds.Name, err)
	}
	return template, nil
}
