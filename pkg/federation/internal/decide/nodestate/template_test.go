package nodestate

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
)

func TestFindTemplate(t *testing.T) {
	ds := decode[appsv1.DaemonSet](t, `{metadata: {uid: ds, annotations: {deprecated.daemonset.template.generation: "7"}},
 spec: {template: {spec: {containers: [{image: present, resources: {limits: {cpu: "1"}}}]}}}}`)
	created := func(number int64) time.Time { return time.Unix(1e9+number, 0) }
	// As Kubernetes does, this stores the template as a patch.
	revision := func(number int64, owner, image string) *kube.Object {
		data := decode[json.RawMessage](t, fmt.Sprintf(`{revision: %d, metadata: {creationTimestamp: "%s",
 labels: {controller-revision-hash: hash%[1]d}, ownerReferences: [{uid: %[3]s, controller: true}]},
 data: {spec: {template: {$patch: replace, spec: {containers: [{image: %s, resources: {limits: {cpu: 1000m}}}]}}}}}`,
			number, created(number).Format(time.RFC3339), owner, image))
		o, err := kube.Parse(*data)
		if err != nil {
			t.Fatal(err)
		}
		return o
	}
	first, third := revision(1, "ds", "present"), revision(3, "ds", "present")
	for name, tc := range map[string]struct {
		revisions []*kube.Object
		// want is the number of the revision, or 0 for none.
		want int64
	}{
		"there is no hash before the member has a record": {nil, 0},
		"the revision with an equal template gives it":    {[]*kube.Object{first}, 1},
		"a newer one with another template does not":      {[]*kube.Object{revision(2, "ds", "later"), first}, 1},
		"of two that are equal, the newer does":           {[]*kube.Object{first, third}, 3},
		"in whichever order they are listed":              {[]*kube.Object{third, first}, 3},
		"one of an earlier DaemonSet does not":            {[]*kube.Object{revision(2, "earlier", "present")}, 0},
		"one that cannot be decoded is passed over":       {[]*kube.Object{revision(2, "ds", "[]"), first}, 1},
	} {
		want := Template{Generation: "7"}
		if tc.want > 0 {
			want.Hash, want.Arrived = fmt.Sprint("hash", tc.want), created(tc.want)
		}
		got := FindTemplate(ds, tc.revisions)
		if got.Hash != want.Hash || got.Generation != want.Generation || !got.Arrived.Equal(want.Arrived) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestMade(t *testing.T) {
	for name, tc := range map[string]struct {
		template         Template
		hash, generation string
		want             bool
	}{
		"a pod that survived a rollback has the hash":     {Template{Hash: "a", Generation: "3"}, "a", "1", true},
		"without a record the generation tells":           {Template{Generation: "3"}, "a", "3", true},
		"a pod that has neither is old":                   {Template{Hash: "a", Generation: "3"}, "b", "2", false},
		"missing labels do not match an unknown template": {Template{}, "", "", false},
	} {
		pod := &Pod{Labels: map[string]string{"controller-revision-hash": tc.hash, "pod-template-generation": tc.generation}}
		if got := tc.template.Made(pod); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
