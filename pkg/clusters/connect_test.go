package clusters

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	fedv1 "sigs.k8s.io/kubefed/pkg/apis/core/v1beta1"

	"daemonfleet.io/daemonfleet/internal/kubeconfig"
)

// slowServer answers a probe after a delay.
type slowServer time.Duration

func (s slowServer) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-req.Context().Done():
		return nil, req.Context().Err()
	case <-time.After(time.Duration(s)):
	}
	body := `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"kube-system","uid":"u"}}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestALateAnswerIsATimeoutUnlessAWholeFleetIsBusy(t *testing.T) {
	byRequests := map[int]error{0: context.DeadlineExceeded, 10: context.DeadlineExceeded, maxMembers: nil}
	for requests, want := range byRequests {
		synctest.Test(t, func(t *testing.T) {
			slow := func(http.RoundTripper) http.RoundTripper { return slowServer(13 * time.Second) }
			reg := &registration{ctx: t.Context(), registry: &Registry{opts: Options{WrapMember: slow}}}
			conn, err := newConnection(reg, &kubeconfig.Access{Server: "https://member.test"})
			if err != nil {
				t.Fatal(err)
			}
			var others sync.WaitGroup
			for range requests {
				others.Go(func() { _, _ = conn.client.Read(t.Context(), "/version") })
			}
			synctest.Wait()
			if _, err := conn.probe(t.Context()); !errors.Is(err, want) {
				t.Errorf("with %d requests under way: got %v, want %v", requests, err, want)
			}
			others.Wait()
			if left := reg.registry.requests.Load(); left != 0 {
				t.Errorf("%d requests are still counted", left)
			}
		})
	}
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestFirstAttemptsAreSpreadAndFailingMembersDelayNoOther(t *testing.T) {
	const fleet = 1000
	for name, member := range map[string]http.RoundTripper{
		"hung":     slowServer(time.Hour),
		"refusing": roundTripperFunc(func(*http.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED }),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				tried := map[string]bool{}
				recorder := roundTripperFunc(func(req *http.Request) (*http.Response, error) {
					mu.Lock()
					tried[req.URL.Host] = true
					mu.Unlock()
					return member.RoundTrip(req)
				})
				r, err := New(&rest.Config{Host: "https://host.test"}, Options{
					ReadOnly: true, WrapMember: func(http.RoundTripper) http.RoundTripper { return recorder },
				})
				if err != nil {
					t.Fatal(err)
				}
				r.ctx = t.Context()
				close(r.synced)
				t.Cleanup(r.goroutines.Wait)
				register := func(i int) {
					name := fmt.Sprintf("member-%d.test", i)
					reg := r.addRegistration(&fedv1.KubeFedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}})
					reg.setSource(&source{kubeconfig: []byte(kubeconfigFor(name, "token: t"))})
				}
				triedAfter := func(wait time.Duration) int {
					time.Sleep(wait)
					synctest.Wait()
					mu.Lock()
					defer mu.Unlock()
					return len(tried)
				}

				for i := range fleet {
					register(i)
				}
				if got := triedAfter(0); got != connectBurst {
					t.Errorf("%d members were tried at once, want %d", got, connectBurst)
				}
				if got := triedAfter(4 * time.Second); got != fleet {
					t.Errorf("%d members were tried in 4 s, want all %d", got, fleet)
				}
				register(fleet)
				if triedAfter(0) != fleet+1 {
					t.Error("a new member had to wait for the failing ones")
				}
			})
		})
	}
}
