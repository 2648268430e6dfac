package chaos

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/test/chaos/check"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// drifts are what someone does in a member. Nothing of narrow is deleted, since a key that only the member has
// would be gone for good.
var drifts = []action{
	{name: "edit a copy", weight: 2, do: func(r *run, dice *rand.Rand) error {
		image := pick(dice, "", `"image": "example.com/agent:0", `)
		patch := fmt.Sprintf(`{"spec": {"template": {"spec": {"containers": [{"name": "agent", %s`+
			`"env": [{"name": %q, "value": %q}]}]}}}}`, image, check.Drift, r.nextVersion())
		return r.editIn(r.member(dice), &appsv1.DaemonSet{ObjectMeta: r.Meta(pick(dice, waved, narrow, flat))}, patch)
	}},
	{name: "delete a copy", weight: 2, do: func(r *run, dice *rand.Rand) error {
		return r.deleteIn(r.member(dice), &appsv1.DaemonSet{ObjectMeta: r.Meta(pick(dice, waved, flat, braked))})
	}},
	{name: "edit a dependency", weight: 2, do: func(r *run, dice *rand.Rand) error {
		object, field := r.dependency(dice, waved, narrow, flat)
		patch := fmt.Sprintf(`{%q: {"version": %[2]q, %[2]q: "yes"}}`, field, check.Drift)
		return r.editIn(r.member(dice), object, patch)
	}},
	{name: "delete a dependency", weight: 2, do: func(r *run, dice *rand.Rand) error {
		object, _ := r.dependency(dice, waved, flat)
		return r.deleteIn(r.member(dice), object)
	}},
}

func (r *run) member(dice *rand.Rand) *harness.Cluster {
	m := pick(dice, r.Members...)
	r.note("  in %s", m.Name)
	return m
}

// dependency picks a ConfigMap or a Secret, and names the field in which it takes text.
func (r *run) dependency(dice *rand.Rand, names ...string) (object runtime.Object, field string) {
	meta := r.Meta(pick(dice, names...))
	if dice.IntN(2) == 0 {
		return &corev1.Secret{ObjectMeta: meta}, "stringData"
	}
	return &corev1.ConfigMap{ObjectMeta: meta}, "data"
}

func (r *run) editIn(m *harness.Cluster, object runtime.Object, patch string) error {
	_, err := r.patch(m, object, types.StrategicMergePatchType, patch)
	return err
}

// deleteIn marks the object first, because the journal does not say who deleted it.
func (r *run) deleteIn(m *harness.Cluster, object runtime.Object) error {
	u, err := r.patch(m, object, types.MergePatchType, annotation(check.DeletedAnnotation, "true"))
	if err != nil {
		return err
	}
	return m.Resource(u).Delete(r.Ctx, u.GetName(), *metav1.NewPreconditionDeleteOptions(string(u.GetUID())))
}

// annotation returns a merge patch.
func annotation(key, value string) string {
	return fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, key, value)
}

func (r *run) patch(
	c *harness.Cluster, object runtime.Object, kind types.PatchType, patch string,
) (*unstructured.Unstructured, error) {
	u, err := fleet.Unstructured(object)
	if err != nil {
		return nil, err
	}
	return c.Resource(u).Patch(r.Ctx, u.GetName(), kind, []byte(patch), metav1.PatchOptions{})
}
