package clusters

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"daemonfleet.io/daemonfleet/internal/kube"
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

func TestALateAnswerIsATimeoutUnlessAWholeFleetIsConnecting(t *testing.T) {
	byConnecting := map[int64]error{0: context.DeadlineExceeded, 10: context.DeadlineExceeded, maxMembers: nil}
	for connecting, want := range byConnecting {
		synctest.Test(t, func(t *testing.T) {
			config := &rest.Config{Host: "https://member.test", Transport: slowServer(13 * time.Second)}
			client, err := kube.NewClient(config)
			if err != nil {
				t.Fatal(err)
			}
			reg := &registration{registry: &Registry{}}
			conn := &Connection{registration: reg, access: &kubeconfig.Access{}, client: client}
			reg.registry.connecting.Store(connecting)
			if _, err := conn.probe(t.Context()); !errors.Is(err, want) {
				t.Errorf("with %d connecting: got %v, want %v", connecting, err, want)
			}
		})
	}
}
