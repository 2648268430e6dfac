package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// fakeMember writes the body of each reply, until a write fails.
type fakeMember func(w io.Writer, r *http.Request)

func (serve fakeMember) RoundTrip(r *http.Request) (*http.Response, error) {
	body, writer := io.Pipe()
	context.AfterFunc(r.Context(), func() { writer.CloseWithError(r.Context().Err()) })
	go func() {
		defer writer.Close()
		serve(writer, r)
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func memberClient(t *testing.T, member http.RoundTripper) *Client {
	client, err := NewMemberClient(&rest.Config{Host: "http://member.invalid", Transport: member})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// repeat writes texts that differ in a number, without end.
func repeat(w io.Writer, before, after string) {
	for i, err := 1, error(nil); err == nil; i++ {
		_, err = io.WriteString(w, before+strconv.Itoa(i)+after)
	}
}

func nextPage(w io.Writer, r *http.Request) {
	_, _ = fmt.Fprintf(w, `{"kind":"List","metadata":{"continue":"%sx"}}`, r.URL.Query().Get("continue"))
}

func endlessItems(rest string) fakeMember {
	return func(w io.Writer, _ *http.Request) {
		_, _ = io.WriteString(w, `{"kind":"List","items":[`)
		repeat(w, `{"metadata":{"name":"`, `"}`+rest+`},`)
	}
}

var megabyte = `,"spec":"` + strings.Repeat("x", 1<<20) + `"`

func TestAListWithoutEndIsRefused(t *testing.T) {
	slowPage := func(w io.Writer, r *http.Request) {
		time.Sleep(20 * time.Second)
		nextPage(w, r)
	}
	for want, test := range map[string]struct {
		res    Resource
		member fakeMember
	}{
		"1000 pages":         {DaemonSets, nextPage},
		"5 minutes":          {DaemonSets, slowPage},
		"500000 objects":     {Pods, endlessItems("")},
		"256 MiB":            {Nodes, endlessItems(megabyte)},
		"250000 JSON values": {Pods, endlessItems(`,"spec":[` + strings.Repeat("{},", maxObjectValues) + `{}]`)},
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := memberClient(t, test.member)
				err := client.Each(t.Context(), test.res, "", metav1.ListOptions{}, func(*Object) {})
				if !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestNestedValuesCountToo(t *testing.T) {
	nested := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	raw := `{"kind":"DaemonSet","metadata":{"name":"a"},"spec":[` + strings.Repeat(nested+",", 60) + nested + `]}`
	if _, err := Parse([]byte(raw)); !errors.Is(err, ErrLimit) {
		t.Errorf("got %v, want a limit", err)
	}
}

func TestCommasInTextAreNoValues(t *testing.T) {
	if _, err := Parse([]byte(`{"data":{"a":"` + strings.Repeat(",", 1<<20) + `"}}`)); err != nil {
		t.Error(err)
	}
}

func TestAWatchPastALimitFailsAndLeavesTheMemberAlone(t *testing.T) {
	events := func(before, after string) fakeMember {
		return func(w io.Writer, r *http.Request) {
			if r.URL.Query().Has("watch") {
				repeat(w, before, after)
			} else {
				_, _ = io.WriteString(w, podList("5"))
			}
		}
	}
	const added = `{"type":"ADDED","object":{"metadata":{"resourceVersion":"6","name":"`
	for name, member := range map[string]fakeMember{
		"a list without end":          endlessItems(megabyte),
		"events that add without end": events(added, `"}`+megabyte+`}}`),
		"a huge event":                events(added, `"}`+strings.Repeat(megabyte, 17)+`}}`),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				requests := make(chan struct{}, 100)
				client := memberClient(t, fakeMember(func(w io.Writer, r *http.Request) {
					requests <- struct{}{}
					member(w, r)
				}))
				watch := NewWatch(client, ConfigMaps, WatchOptions{}, KeepAll, nil)
				go watch.Run(t.Context())
				time.Sleep(LimitRetry - time.Second)
				held := len(watch.List())
				if err := watch.Err(); !errors.Is(err, ErrLimit) || len(requests) > 2 || held > 128 {
					t.Errorf("after %d requests it holds %d objects, and Err is %v", len(requests), held, err)
				}
			})
		})
	}
}

func TestChangesAndDeletionsGiveMemoryBack(t *testing.T) {
	playWith(t, NewMemberClient, func(s *script) {
		s.answer("list", 200, podList("5", "a@1"))
		listed := s.watch.memory.used
		s.answer("watch from 5", 200,
			event("ADDED", pod("b@6"))+event("MODIFIED", pod("a@7"))+event("DELETED", pod("b@8")))
		if used := s.watch.memory.used; used != listed || used == 0 {
			s.t.Errorf("%d bytes are counted, and were %d", used, listed)
		}
	})
}

func TestFiveThousandLargeNodesFit(t *testing.T) {
	var labels []string
	for i := range 150 {
		labels = append(labels, fmt.Sprintf(`"feature.node.kubernetes.io/cpu-cpuid.FEATURE%d":"true"`, i))
	}
	rest := `","labels":{` + strings.Join(labels, ",") + `}},"status":"` + strings.Repeat("x", 20<<10) + `"}`
	client := memberClient(t, fakeMember(func(w io.Writer, _ *http.Request) {
		_, _ = io.WriteString(w, `{"kind":"NodeList","items":[{}`)
		for i := range 5000 {
			_, _ = io.WriteString(w, `,{"metadata":{"name":"node-`+strconv.Itoa(i)+rest)
		}
		_, _ = io.WriteString(w, `]}`)
	}))
	if err := client.Each(t.Context(), Nodes, "", metav1.ListOptions{}, func(*Object) {}); err != nil {
		t.Error(err)
	}
	keepLabels := func(o *Object) (map[string]string, bool) { return o.Labels, true }
	lw := listWatch[map[string]string]{target: NewWatch(client, Nodes, WatchOptions{}, keepLabels, nil)}
	if _, err := lw.list(t.Context()); err != nil {
		t.Error(lw.target.Err())
	}
}

// silentMember never answers.
type silentMember struct{}

func (silentMember) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestATimeoutGrowsOnlyByWhatTheSlowestLinkNeeds(t *testing.T) {
	trickle := func(bytesPerSecond int) fakeMember {
		return func(w io.Writer, _ *http.Request) {
			for err := error(nil); err == nil; _, err = w.Write(make([]byte, bytesPerSecond)) {
				time.Sleep(time.Second)
			}
		}
	}
	for name, test := range map[string]struct {
		member http.RoundTripper
		behind int
		want   time.Duration
	}{
		"a hung member":            {silentMember{}, 0, defaultTimeout},
		"behind a large write":     {silentMember{}, 900_000, defaultTimeout + 45*time.Second},
		"a body that trickles":     {trickle(1), 0, defaultTimeout},
		"a body that keeps coming": {trickle(2 * slowestLink), 0, maxCallTime},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := memberClient(t, test.member)
				var writes sync.WaitGroup
				if test.behind > 0 {
					body := make([]byte, test.behind)
					writes.Go(func() { _, _ = client.Create(t.Context(), Pods, "a", body, WriteOptions{}) })
				}
				synctest.Wait()
				started := time.Now()
				_, err := client.Read(t.Context(), "/version")
				took := time.Since(started).Round(time.Second)
				if took != test.want || !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v after %v", err, took)
				}
				writes.Wait()
				time.Sleep(2 * time.Second) // The member's next write fails, which ends its goroutine.
			})
		})
	}
}
