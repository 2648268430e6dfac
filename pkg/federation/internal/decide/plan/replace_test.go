package plan

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

func TestReplacement(t *testing.T) {
	invalid := func(detail string) error {
		return apierrors.NewInvalid(schema.GroupKind{}, "a", field.ErrorList{field.Forbidden(field.NewPath("data"), detail)})
	}
	immutable := invalid("field is immutable when `immutable` is set")
	for name, c := range map[string]struct {
		op       Op
		resource kube.Resource
		refusal  error
		want     bool
	}{
		"an immutable ConfigMap is replaced":       {Update, kube.ConfigMaps, immutable, true},
		"and so is a Secret":                       {Update, kube.Secrets, immutable, true},
		"and a binding":                            {Update, kube.RoleBindings, immutable, true},
		"and a PriorityClass":                      {Update, kube.PriorityClasses, immutable, true},
		"a DaemonSet never is":                     {Update, kube.DaemonSets, immutable, false},
		"nor is a Service, which has an address":   {Update, kube.Services, immutable, false},
		"a write of marks deletes nothing":         {Mark, kube.ConfigMaps, immutable, false},
		"nor does an update with an invalid value": {Update, kube.ConfigMaps, invalid("too long"), false},
		"nor does an update that has gone through": {Update, kube.ConfigMaps, nil, false},
	} {
		body := fieldpath.Tree{"metadata": fieldpath.Tree{"name": "a", "uid": "u", "resourceVersion": "1"}}
		step := Step{Op: c.op, Ref: dependency.NewRef(c.resource, "ns", "a"), Live: &kube.Object{}, Body: body}
		create, got := Replacement(step, c.refusal)
		if got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
		if sent := string(digest.JSON(create.Body)); got && (create.Op != Create || sent != `{"metadata":{"name":"a"}}`) {
			t.Errorf("%s: the replacement is a %s of %s", name, create.Op, sent)
		}
	}
}

func TestABindingThatOthersDependOnIsNotReplaced(t *testing.T) {
	refusal := apierrors.NewInvalid(schema.GroupKind{}, "a", field.ErrorList{
		field.Invalid(field.NewPath("roleRef"), "b", "cannot change roleRef"),
	})
	for unmanaged, want := range map[string]bool{"true": false, "false": true} {
		live := &kube.Object{}
		live.Annotations = map[string]string{
			v1alpha1.AnnotationRecord: `{"claims":{"a":{"subjects":[{"name":"a"}],"unmanaged":` + unmanaged + `}}}`,
		}
		step := Step{Op: Update, Ref: dependency.NewRef(kube.RoleBindings, "ns", "a"), Live: live}
		if _, got := Replacement(step, refusal); got != want {
			t.Errorf("with a subject whose unmanaged is %s: got %t", unmanaged, got)
		}
	}
}
