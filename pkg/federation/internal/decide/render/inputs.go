package render

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Inputs returns a cluster with only the labels and annotations that the revision reads. It renders the same.
func (r *Renderer) Inputs(cluster Cluster) Cluster {
	return r.Pin(cluster, Cluster{Name: cluster.Name, IsHost: cluster.IsHost})
}

// Pin returns onto with the labels and annotations that the revision reads as they are, or are absent, in from.
func (r *Renderer) Pin(from, onto Cluster) Cluster {
	labelKeys, annotationKeys := r.inputKeys()
	onto.Labels = pinKeys(labelKeys, from.Labels, onto.Labels)
	onto.Annotations = pinKeys(annotationKeys, from.Annotations, onto.Annotations)
	return onto
}

func pinKeys(keys []string, from, onto map[string]string) map[string]string {
	if len(keys) == 0 {
		return onto
	}
	pinned := labels.Merge(onto, nil)
	for _, key := range keys {
		delete(pinned, key)
		if value, ok := from[key]; ok {
			pinned[key] = value
		}
	}
	return pinned
}

func (r *Renderer) findInputKeys() (labelKeys, annotationKeys []string) {
	addKeysOf := func(selector labels.Selector) {
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			labelKeys = append(labelKeys, requirement.Key())
		}
	}
	for _, selector := range r.includes {
		addKeysOf(selector)
	}
	for _, o := range r.overrides {
		addKeysOf(o.selector)
		for _, variable := range o.variables {
			switch kind, key, _ := strings.Cut(variable, "."); kind {
			case "labels":
				labelKeys = append(labelKeys, key)
			case "annotations":
				annotationKeys = append(annotationKeys, key)
			}
		}
	}
	return sets.List(sets.New(labelKeys...)), sets.List(sets.New(annotationKeys...))
}
