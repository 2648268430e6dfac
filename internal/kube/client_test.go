package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// These tests are about replies that a healthy API server never gives.
// test/e2e runs the client against real ones.

func clientOf(t *testing.T, handle http.HandlerFunc) *Client {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	client, err := NewClient(&rest.Config{Host: server.URL + "/prefix/"})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func answer(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func statusJSON(err *apierrors.StatusError) string {
	body, _ := json.Marshal(err.ErrStatus)
	return string(body)
}

func TestOnlyTheServersWordAboutThatObjectIsAbsence(t *testing.T) {
	for name, test := range map[string]struct {
		body   string
		absent bool
	}{
		"the object":        {statusJSON(apierrors.NewNotFound(groupResource(DaemonSets), "a")), true},
		"another object":    {statusJSON(apierrors.NewNotFound(groupResource(DaemonSets), "b")), false},
		"its namespace":     {statusJSON(apierrors.NewNotFound(groupResource(Namespaces), "a")), false},
		"its resource type": {statusJSON(apierrors.NewGenericServerResponse(404, "get", groupResource(DaemonSets), "a", "", 0, false)), false},
		"a proxy's page":    {"<html>Bearer echoed</html>", false},
		"a gateway's JSON":  {`{"message":"echoed"}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := clientOf(t, answer(404, test.body)).Get(t.Context(), DaemonSets, "ns", "a")
			if IsAbsent(fmt.Errorf("wrapped: %w", err)) != test.absent || !apierrors.IsNotFound(err) || strings.Contains(err.Error(), "echoed") {
				t.Errorf("got %v, want absent=%t", err, test.absent)
			}
		})
	}
}

func TestASuccessThatIsNotKubernetesIsAnError(t *testing.T) {
	for _, body := range []string{"", "<html>Log in</html>", "{}", "null", "[]"} {
		client := clientOf(t, answer(200, body))
		if _, err := client.Get(t.Context(), Pods, "ns", "a"); !errors.Is(err, ErrNotKubernetes) {
			t.Errorf("Get of %q: %v", body, err)
		}
		if _, err := client.List(t.Context(), Pods, "", metav1.ListOptions{}); err == nil {
			t.Errorf("%q passed as a list", body)
		}
	}
}

func TestAListThatIsCutAnywhereFails(t *testing.T) {
	const whole = `{"kind":"PodList","metadata":{},"items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}`
	for end := range len(whole) + 1 {
		_, err := newStream(strings.NewReader(whole[:end])).list(Pods, func(*Object) error { return nil })
		if (err == nil) != (end == len(whole)) {
			t.Errorf("%s: %v", whole[:end], err)
		}
	}
}

func TestAnEndlessObjectIsRefused(t *testing.T) {
	client := clientOf(t, answer(200, `{"kind":"PodList","items":[{"a":"`+strings.Repeat("x", 2*maxObjectBytes)))
	_, listErr := client.List(t.Context(), Pods, "", metav1.ListOptions{})
	_, getErr := client.Get(t.Context(), Pods, "ns", "a")
	for _, err := range []error{listErr, getErr} {
		if !strings.Contains(fmt.Sprint(err), "larger than") {
			t.Errorf("got %v", err)
		}
	}
}

func TestANameCannotAddressSomethingElse(t *testing.T) {
	client := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("sent %s", r.URL) })
	for _, key := range [][2]string{{"ns", ""}, {"", "a"}, {"ns", ".."}, {"ns", "a/status"}, {"../x", "a"}, {"ns", "%2e"}} {
		if client.Delete(t.Context(), DaemonSets, key[0], key[1], metav1.DeleteOptions{}) == nil {
			t.Errorf("%q was accepted", key)
		}
	}
}

func TestRetryAfterIsObeyedWithTheSameRequest(t *testing.T) {
	var calls atomic.Int32
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/prefix/api/v1/namespaces/ns/pods" {
			t.Errorf("sent %s", r.URL)
		}
		if calls.Add(1) < 3 {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	o, err := client.Create(t.Context(), Pods, "ns", []byte(`{"kind":"Pod","metadata":{"name":"a"}}`), WriteOptions{})
	if err != nil || o.Name != "a" || calls.Load() != 3 {
		t.Errorf("got %v, %v after %d calls", o, err, calls.Load())
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("followed the redirect")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	})
	if _, err := client.Get(t.Context(), Pods, "ns", "a"); !strings.Contains(fmt.Sprint(err), "302") {
		t.Errorf("got %v", err)
	}
}

func TestACallToAHungServerEnds(t *testing.T) {
	client := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	client.timeout = 10 * time.Millisecond
	if _, err := client.Get(t.Context(), Pods, "ns", "a"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
