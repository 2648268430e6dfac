package simulated

import (
	"context"
	"encoding/json"
	"net"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// serveConfigMaps starts one member, and returns client-go's own client of it.
func serveConfigMaps(t *testing.T) corev1client.ConfigMapInterface {
	kinds := []*Kind{{Name: "ConfigMap", Plural: "configmaps", Namespaced: true, ManagedFields: json.RawMessage("[]")}}
	m := newMember(0, kinds)
	api := httptest.NewUnstartedServer((&server{kinds: kinds}).routes())
	api.Config.BaseContext = func(net.Listener) context.Context {
		return context.WithValue(t.Context(), memberKey{}, m)
	}
	api.Start()
	t.Cleanup(api.Close)
	config := &rest.Config{Host: api.URL, QPS: -1, Timeout: time.Minute}
	config.ContentType = "application/json"
	return corev1client.NewForConfigOrDie(config).ConfigMaps("agents")
}

func configMap(name, managed, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"managed": managed}},
		Data:       map[string]string{"key": value},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// events reads a watch to its end.
func events(w watch.Interface) (seen []string) {
	for event := range w.ResultChan() {
		switch o := event.Object.(type) {
		case *corev1.ConfigMap:
			initialEnd := o.Annotations[metav1.InitialEventsAnnotationKey]
			seen = append(seen, string(event.Type)+" "+o.Name+initialEnd+"@"+o.ResourceVersion)
		case *metav1.Status:
			seen = append(seen, string(o.Reason))
		}
	}
	return seen
}

func TestWritesHonourPreconditionsAndDryRuns(t *testing.T) {
	ctx, c, dryRun := t.Context(), serveConfigMaps(t), []string{metav1.DryRunAll}
	must(c.Create(ctx, configMap("a", "true", "1"), metav1.CreateOptions{DryRun: dryRun}))
	if _, err := c.Get(ctx, "a", metav1.GetOptions{}); err == nil || err.Error() != `configmaps "a" not found` {
		t.Errorf("a get after a dry run: %v", err)
	}
	first := must(c.Create(ctx, configMap("a", "true", "1"), metav1.CreateOptions{}))
	if _, err := c.Create(ctx, configMap("a", "true", "1"), metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		t.Errorf("a second create: %v", err)
	}
	must(c.Update(ctx, configMap("a", "true", "2"), metav1.UpdateOptions{DryRun: dryRun}))
	if same := must(c.Update(ctx, first, metav1.UpdateOptions{})); same.ResourceVersion != first.ResourceVersion {
		t.Errorf("an update that changes nothing made version %s", same.ResourceVersion)
	}
	second := must(c.Update(ctx, configMap("a", "true", "2"), metav1.UpdateOptions{}))
	if _, err := c.Update(ctx, first, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("a stale update: %v", err)
	}
	if err := c.Delete(ctx, "a", *metav1.NewRVDeletionPrecondition(first.ResourceVersion)); !apierrors.IsConflict(err) {
		t.Errorf("a stale delete: %v", err)
	}
	current := metav1.NewRVDeletionPrecondition(second.ResourceVersion)
	for _, options := range []metav1.DeleteOptions{{DryRun: dryRun}, *current} {
		if err := c.Delete(ctx, "a", options); err != nil {
			t.Errorf("a delete with %+v: %v", options, err)
		}
	}
	if _, err := c.Update(ctx, second, metav1.UpdateOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("an update after the delete: %v", err)
	}
}

func TestListsComeInPages(t *testing.T) {
	ctx, c := t.Context(), serveConfigMaps(t)
	for name, managed := range map[string]string{"a": "true", "b": "false", "c": "true", "d": "true"} {
		must(c.Create(ctx, configMap(name, managed, "1"), metav1.CreateOptions{}))
	}
	options := metav1.ListOptions{LabelSelector: "managed=true", Limit: 2}
	first := must(c.List(ctx, options))
	options.Continue = first.Continue
	second := must(c.List(ctx, options))
	var names []string
	for _, item := range slices.Concat(first.Items, second.Items) {
		names = append(names, item.Name)
	}
	if !slices.Equal(names, []string{"a", "c", "d"}) || second.Continue != "" {
		t.Errorf("two pages hold %q, and continue at %q", names, second.Continue)
	}
}

func TestWatches(t *testing.T) {
	ctx, c := t.Context(), serveConfigMaps(t)
	must(c.Create(ctx, configMap("a", "true", "1"), metav1.CreateOptions{}))
	must(c.Create(ctx, configMap("b", "false", "1"), metav1.CreateOptions{}))
	must(c.Update(ctx, configMap("a", "true", "2"), metav1.UpdateOptions{}))
	must(c.Update(ctx, configMap("b", "true", "1"), metav1.UpdateOptions{}))
	must(c.Update(ctx, configMap("a", "false", "2"), metav1.UpdateOptions{}))
	for name, test := range map[string]struct {
		options metav1.ListOptions
		want    []string
	}{
		"without a version it starts with what exists": {want: []string{"ADDED b@5"}},
		"from a version it shows objects enter and leave the selection": {
			metav1.ListOptions{ResourceVersion: "2", AllowWatchBookmarks: true},
			[]string{"MODIFIED a@4", "ADDED b@5", "DELETED a@6", "BOOKMARK @6"},
		},
		"a bookmark marks the end of the initial events": {
			metav1.ListOptions{ResourceVersion: "2", AllowWatchBookmarks: true, SendInitialEvents: ptr.To(true)},
			[]string{"ADDED b@5", "BOOKMARK true@6", "BOOKMARK @6"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.options.LabelSelector, test.options.TimeoutSeconds = "managed=true", ptr.To[int64](1)
			if got := events(must(c.Watch(ctx, test.options))); !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestWatchFromAForgottenVersionExpires(t *testing.T) {
	ctx, c := t.Context(), serveConfigMaps(t)
	for i := range historySize + 1 {
		must(c.Create(ctx, configMap(strconv.Itoa(i), "true", "1"), metav1.CreateOptions{}))
	}
	got := events(must(c.Watch(ctx, metav1.ListOptions{ResourceVersion: "1"})))
	if !slices.Equal(got, []string{string(metav1.StatusReasonExpired)}) {
		t.Errorf("got %q", got)
	}
}
