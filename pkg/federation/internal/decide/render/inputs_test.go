package render

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

// readsInputs reads the labels tier, gpu, mirror and extra, and the annotation note.
const readsInputs = `
include: [{apiVersion: v1, kind: ConfigMap, namespace: ns, name: extra, clusterSelector: {matchLabels: {extra: a}}}]
overrides:
- {clusterSelector: {matchLabels: {tier: a}}, registry: "{{cluster.labels.mirror}}.example.com"}
- clusterSelector: {matchExpressions: [{key: gpu, operator: DoesNotExist}]}
  jsonPatch: [{op: add, path: /spec/template/spec/hostname, value: "{{ cluster.annotations.note }}{{cluster.name}}"}]
`

func TestPin(t *testing.T) {
	type set = map[string]string
	from := Cluster{Labels: set{"tier": "old", "team": "old"}, Annotations: set{"note": "old", "tier": "old"}}
	onto := Cluster{Labels: set{"tier": "new", "gpu": "new", "team": "new"}}
	r := rendererWith(t, readsInputs)
	for name, tc := range map[string]struct{ got, want Cluster }{
		"what is read is pinned, also where it was absent": {
			r.Pin(from, onto), Cluster{Labels: set{"tier": "old", "team": "new"}, Annotations: set{"note": "old"}},
		},
		"the inputs are only what is read": {
			r.Inputs(from), Cluster{Labels: set{"tier": "old"}, Annotations: set{"note": "old"}},
		},
		"a revision that reads nothing pins none": {rendererWith(t, "").Pin(from, onto), onto},
	} {
		if !tc.got.Equal(tc.want) {
			t.Errorf("%s: got %+v, want %+v", name, tc.got, tc.want)
		}
	}
	if !maps.Equal(onto.Labels, set{"tier": "new", "gpu": "new", "team": "new"}) {
		t.Errorf("the cluster's own labels have become %v", onto.Labels)
	}
}

func TestTheInputsOfAClusterRenderTheSame(t *testing.T) {
	revisions := Library{"r": rendererWith(t, readsInputs)}
	keys := rapid.SampledFrom([]string{"tier", "gpu", "mirror", "extra", "note", "team"})
	sets := rapid.MapOf(keys, rapid.SampledFrom([]string{"a", "b", ""}))
	rapid.Check(t, func(t *rapid.T) {
		draw := func() Cluster {
			return Cluster{Name: "m", Labels: sets.Draw(t, "labels"), Annotations: sets.Draw(t, "annotations")}
		}
		cluster, later := draw(), draw()
		for _, same := range []Cluster{revisions["r"].Inputs(cluster), revisions["r"].Pin(cluster, later)} {
			if revisions.Digest("r", same) != revisions.Digest("r", cluster) {
				t.Fatalf("%+v renders otherwise than %+v", same, cluster)
			}
		}
	})
}
