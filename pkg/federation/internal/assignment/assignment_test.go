package assignment

import (
	"reflect"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
)

func TestRepeats(t *testing.T) {
	pull := dependency.NewRef(kube.Secrets, "ns", "pull")
	// Each call makes new maps and pointers, as a reconcile may.
	fresh := func() Assignment {
		return Assignment{
			Directive: Directive{Serial: 1, Newest: "b", BaseUID: "base"},
			Inputs:    Inputs{Revisions: render.Library{"a": {}, "b": {}}, Secrets: render.Secrets{pull: {Digest: "1"}}},
			Cluster:   render.Cluster{Name: "m", Labels: map[string]string{}, Annotations: map[string]string{}},
			Base:      &kube.Object{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1"}},
		}
	}
	for name, tc := range map[string]struct {
		edit func(*Assignment)
		news bool
	}{
		"equal values are no news":        {func(*Assignment) {}, false},
		"nor is the serial":               {func(a *Assignment) { a.Directive.Serial++ }, false},
		"nor is the time":                 {func(a *Assignment) { a.Since = time.Unix(1, 0) }, false},
		"nor is what the worker reported": {func(a *Assignment) { a.Installed = Installed{revision: "b"} }, false},
		"nor is a pruned revision":        {func(a *Assignment) { delete(a.Inputs.Revisions, "a") }, false},
		"a further revision is news":      {func(a *Assignment) { a.Inputs.Revisions["adopted"] = &render.Renderer{} }, true},
		"so is a Secret's content":        {func(a *Assignment) { a.Inputs.Secrets[pull].Digest = "2" }, true},
		"so is a Secret that is gone":     {func(a *Assignment) { delete(a.Inputs.Secrets, pull) }, true},
		"so is one that is now a token":   {func(a *Assignment) { a.Inputs.Secrets[pull] = nil }, true},
		"so is a label of the cluster":    {func(a *Assignment) { a.Cluster.Labels["env"] = "prod" }, true},
		"so is an annotation":             {func(a *Assignment) { a.Cluster.Annotations["note"] = "" }, true},
		"so is its being the host":        {func(a *Assignment) { a.Cluster.IsHost = true }, true},
		"so is the status of the base":    {func(a *Assignment) { a.Base.ResourceVersion = "2" }, true},
		"so is the loss of the base":      {func(a *Assignment) { a.Base, a.Directive.BaseUID = nil, "" }, true},
	} {
		next := fresh()
		tc.edit(&next)
		if news := !next.Repeats(fresh()); news != tc.news {
			t.Errorf("%s: news is %t", name, news)
		}
	}
	if fresh().Repeats(Assignment{Directive: Directive{Newest: "b"}, Inputs: fresh().Inputs, Cluster: fresh().Cluster}) {
		t.Error("a base that comes back is no news")
	}
}

func TestEveryFieldOfADirectiveButItsSerialIsNews(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Directive]()) {
		var next Assignment
		switch value := reflect.ValueOf(&next.Directive).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.Bool:
			value.SetBool(true)
		case reflect.String:
			value.SetString("other")
		default:
			value.SetInt(1)
		}
		if news := !next.Repeats(Assignment{}); news != (field.Name != "Serial") {
			t.Errorf("%s: news is %t", field.Name, news)
		}
	}
}
