package clusters

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	fedv1 "sigs.k8s.io/kubefed/pkg/apis/core/v1beta1"
)

// slowLister answers probes at once, and a list in so many pages, each after 20 seconds. Its watches stay open.
type slowLister int

func (pages slowLister) RoundTrip(req *http.Request) (*http.Response, error) {
	query := req.URL.Query()
	switch {
	case !strings.HasSuffix(req.URL.Path, "/daemonsets"):
		return slowServer(0).RoundTrip(req)
	case query.Has("watch"):
		body, writer := io.Pipe()
		context.AfterFunc(req.Context(), func() { writer.CloseWithError(context.Canceled) })
		return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
	}
	next := query.Get("continue") + "x"
	if len(next) == int(pages) {
		next = ""
	}
	reply, err := slowServer(20 * time.Second).RoundTrip(req)
	if err == nil {
		page := fmt.Sprintf(`{"kind":"DaemonSetList","metadata":{"resourceVersion":"5","continue":%q}}`, next)
		reply.Body = io.NopCloser(strings.NewReader(page))
	}
	return reply, err
}

func TestNoMemberStaysUntried(t *testing.T) {
	credentials := &source{kubeconfig: []byte(kubeconfigFor("member.test", "token: t"))}
	for name, test := range map[string]struct {
		source *source
		member slowLister
		later  string
	}{
		"a slow list":                 {credentials, 3, ReasonReady},
		"a slow list without end":     {credentials, 1000, reasonLimitExceeded},
		"a Secret that is never read": {nil, 1, reasonTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, err := New(&rest.Config{Host: "https://host.test"}, Options{
					ReadOnly: true, WrapMember: func(http.RoundTripper) http.RoundTripper { return test.member },
				})
				if err != nil {
					t.Fatal(err)
				}
				r.ctx = t.Context()
				close(r.synced)
				t.Cleanup(r.goroutines.Wait)
				reg := r.addRegistration(&fedv1.KubeFedCluster{ObjectMeta: metav1.ObjectMeta{Name: "m"}})
				reg.setSource(test.source)

				time.Sleep(firstAttemptTimeout + time.Second)
				if c := r.Cluster("m"); !c.Probed || c.Reason != reasonTimeout {
					t.Errorf("at first it is %+v", c)
				}
				time.Sleep(6 * time.Minute)
				if c := r.Cluster("m"); c.Reason != test.later {
					t.Errorf("later it is %+v", c)
				}
			})
		})
	}
}
