package clusters

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"
	fedv1 "sigs.k8s.io/kubefed/pkg/apis/core/v1beta1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/kubeconfig"
)

func TestStatusIsWrittenOnChangeOnly(t *testing.T) {
	states := []*Cluster{
		{Connection: &Connection{}, Reason: ReasonReady},
		{Reason: reasonTimeout, Message: "a"},
		{Reason: reasonTimeout, Message: "b"},
		{Reason: reasonForbidden, Message: "b"},
	}
	rapid.Check(t, func(t *rapid.T) {
		status := fedv1.KubeFedClusterStatus{
			Conditions: []fedv1.ClusterCondition{{Type: "Offline"}, {Type: "Audited"}},
			Zones:      []string{"z"}, KubernetesVersion: "v1",
		}
		var last *Cluster
		var transition time.Time
		for i, cluster := range rapid.SliceOf(rapid.SampledFrom(states)).Draw(t, "states") {
			now, version := time.Unix(int64(i), 0), rapid.SampledFrom([]string{"", "v1", "v2"}).Draw(t, "version")
			next, changed := nextStatus(status, cluster, version, now)
			if want := cluster != last || version != "" && version != status.KubernetesVersion; changed != want {
				t.Fatalf("changed is %t", changed)
			}
			if last == nil || last.Connection != cluster.Connection {
				transition = now
			}
			if !readyCondition(next).LastTransitionTime.Time.Equal(transition) || next.KubernetesVersion == "" ||
				len(next.Conditions) != 2 || next.Conditions[1].Type != "Audited" || len(next.Zones) != 1 {
				t.Fatalf("got %+v", next)
			}
			status, last = next, cluster
		}
	})
}

func TestEachFailureHasItsOwnReasonAndASteadyMessage(t *testing.T) {
	access, err := kubeconfig.FromToken(direct().Spec, []byte(marker))
	if err != nil {
		t.Fatal(err)
	}
	code := func(n int) error {
		return apierrors.NewGenericServerResponse(n, "get", schema.GroupResource{}, "", "", 0, false)
	}
	failures := func(n int) map[error]string {
		local := &net.TCPAddr{IP: net.IPv6loopback, Port: 40000 + n}
		remote := &net.TCPAddr{IP: net.IPv6loopback, Port: 6443}
		reset := &net.OpError{Op: "read", Net: "tcp", Source: local, Addr: remote, Err: syscall.ECONNRESET}
		return map[error]string{
			&net.OpError{Op: "remote error", Err: errors.New("tls: bad certificate")}: reasonUnauthorized,
			fmt.Errorf("stream error: stream ID %d; INTERNAL_ERROR", n):               reasonUnreachable,
			fmt.Errorf("malformed HTTP response \x1b[2J%s", marker):                   reasonUnreachable,

			reset: reasonUnreachable, io.EOF: reasonUnreachable,
			context.DeadlineExceeded: reasonTimeout, kube.ErrNotKubernetes: reasonNotKubernetes,
			code(302): reasonNotKubernetes, code(404): reasonNotKubernetes, code(401): reasonUnauthorized,
			code(403): reasonForbidden, code(503): reasonServerError,
		}
	}
	var messages [2][]string
	for n := range messages {
		for err, want := range failures(n) {
			got := diagnose(fmt.Errorf("GET: %w", err), access, time.Now())
			if got.reason != want || strings.Contains(got.message, marker) || strings.Contains(got.message, "\x1b") {
				t.Errorf("%q: got %q, want %s", err, got, want)
			}
			messages[n] = append(messages[n], got.message)
		}
		slices.Sort(messages[n])
	}
	if !slices.Equal(messages[0], messages[1]) {
		t.Errorf("the messages differ between attempts:\n%q\n%q", messages[0], messages[1])
	}
}
