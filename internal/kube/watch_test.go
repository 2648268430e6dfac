package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// script plays the server of one Watch, request by request, in a synctest bubble.
type script struct {
	t       *testing.T
	watch   *Watch[string]
	pending chan exchange

	mu      sync.Mutex
	changes []string
}

type exchange struct {
	request *http.Request
	reply   chan *http.Response
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	x := exchange{r, make(chan *http.Response)}
	select {
	case s.pending <- x:
		return <-x.reply, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

// play watches pods, keeps each as name@version, and drops those at version 0.
func play(t *testing.T, scene func(*script)) { playWith(t, NewClient, scene) }

func playWith(t *testing.T, newClient func(*rest.Config) (*Client, error), scene func(*script)) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{t: t, pending: make(chan exchange)}
		client, err := newClient(&rest.Config{Host: "http://script.invalid", Transport: s})
		if err != nil {
			t.Fatal(err)
		}
		keep := func(o *Object) (string, bool) { return o.Name + "@" + o.ResourceVersion, o.ResourceVersion != "0" }
		s.watch = NewWatch(client, Pods, WatchOptions{}, keep, func(key types.NamespacedName, before, after string) {
			if stored, _ := s.watch.Get(key); stored != after || !s.watch.Synced() {
				t.Errorf("told of %q while the store has %q", after, stored)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.changes = append(s.changes, before+">"+after)
		})
		logger := funcr.New(func(_, line string) { t.Errorf("client-go logged %s", line) }, funcr.Options{Verbosity: 5})
		ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), logger))
		var running sync.WaitGroup
		running.Go(func() { s.watch.Run(ctx) })
		defer running.Wait()
		defer cancel()
		scene(s)
	})
}

// open answers the next request, which must be want, and returns the reply's body.
func (s *script) open(want string, code int) *io.PipeWriter {
	s.t.Helper()
	start := time.Now()
	x := <-s.pending
	got := "list"
	if query := x.request.URL.Query(); query.Has("watch") {
		got = "watch from " + query.Get("resourceVersion")
	} else if query.Has("resourceVersion") {
		got = "list from a cache"
	}
	if got != want || time.Since(start) > lastRetry {
		s.t.Errorf("got %q after %v, want %q", got, time.Since(start), want)
	}
	body, writer := io.Pipe()
	context.AfterFunc(x.request.Context(), func() { writer.CloseWithError(context.Canceled) })
	x.reply <- &http.Response{StatusCode: code, Body: body}
	synctest.Wait()
	return writer
}

func (s *script) answer(want string, code int, body string) {
	s.t.Helper()
	writer := s.open(want, code)
	_, _ = io.WriteString(writer, body)
	writer.Close()
	synctest.Wait()
}

func (s *script) expect(changes ...string) {
	s.t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Sort(s.changes); !slices.Equal(s.changes, changes) {
		s.t.Errorf("got the changes %q, want %q", s.changes, changes)
	}
	s.changes = nil
}

func pod(nameAtVersion string) string {
	name, version, _ := strings.Cut(nameAtVersion, "@")
	return fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":%q}}`, name, version)
}

func podList(version string, pods ...string) string {
	for i := range pods {
		pods[i] = pod(pods[i])
	}
	return fmt.Sprintf(`{"kind":"PodList","metadata":{"resourceVersion":%q},"items":[%s]}`, version, strings.Join(pods, ","))
}

func event(kind, object string) string {
	return fmt.Sprintf(`{"type":%q,"object":%s}`+"\n", kind, object)
}

var expiredJSON = statusJSON(apierrors.NewResourceExpired("too old"))

func TestWhatKeepDropsIsAbsent(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 200, podList("5", "a@1", "b@0", "c@2"))
		s.expect(">a@1", ">c@2")
		s.answer("watch from 5", 200, event("MODIFIED", pod("a@0"))+event("DELETED", pod("b@6"))+event("MODIFIED", pod("c@7")))
		s.expect("a@1>", "c@2>c@7")
	})
}

func TestACutStreamResumesFromItsLastWholeEvent(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 200, podList("5"))
		stream := s.open("watch from 5", 200)
		_, _ = io.WriteString(stream, event("ADDED", pod("a@6"))+event("BOOKMARK", pod("@9"))+event("ADDED", pod("b@10"))[:40])
		stream.CloseWithError(errors.New("connection reset"))
		s.expect(">a@6")
		if err := s.watch.Err(); err != nil {
			s.t.Error(err)
		}
		s.open("watch from 9", 200)
	})
}

func TestALostPositionRelistsAndAnnouncesOnlyDifferences(t *testing.T) {
	for name, lose := range map[string]func(*script){
		"410 as the reply":      func(s *script) { s.answer("watch from 5", 410, expiredJSON) },
		"410 in the stream":     func(s *script) { s.answer("watch from 5", 200, event("ERROR", expiredJSON)) },
		"garbage in the stream": func(s *script) { s.answer("watch from 5", 200, "<html>") },
		"a deleted CRD":         func(s *script) { s.answer("watch from 5", 404, "404 page not found") },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *script) {
				s.answer("list", 200, podList("5", "a@1", "b@2", "c@3"))
				s.expect(">a@1", ">b@2", ">c@3")
				lose(s)
				s.answer("list", 200, podList("9", "a@1", "b@7", "d@8"))
				s.expect(">d@8", "b@2>b@7", "c@3>")
				s.open("watch from 9", 200)
				if !s.watch.Live() {
					s.t.Errorf("not live: %v", s.watch.Err())
				}
			})
		})
	}
}

func TestAFailedListNeverEmptiesTheStore(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 200, podList("5", "a@1"))
		s.answer("watch from 5", 410, expiredJSON)
		for range 5 {
			s.answer("list", 500, "")
			s.answer("list", 404, "")
			s.answer("list", 200, "{}")
			s.answer("list", 200, `{"kind":"PodList","items":[`+pod("b@2"))
		}
		s.expect(">a@1")
		if s.watch.Err() == nil || s.watch.Live() || len(s.watch.List()) != 1 {
			s.t.Errorf("Err is %v, and the store holds %v", s.watch.Err(), s.watch.List())
		}
	})
}

func TestWaitSyncedOrFailedFollowsTheFirstList(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 403, "")
		if err := s.watch.WaitSyncedOrFailed(s.t.Context()); !apierrors.IsForbidden(err) || s.watch.Synced() {
			s.t.Errorf("got %v", err)
		}
		s.answer("list", 200, podList("5"))
		if err := s.watch.WaitSyncedOrFailed(s.t.Context()); err != nil {
			s.t.Error(err)
		}
	})
}

func TestAWatchThatNeverLastsIsAFailureUntilOneDoes(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 200, podList("5"))
		for range maxShortWatches {
			s.answer("watch from 5", 200, "")
		}
		s.open("watch from 5", 200)
		if s.watch.Err() == nil {
			s.t.Error("no failure")
		}
		time.Sleep(2 * steadyAfter)
		if !s.watch.Live() {
			s.t.Errorf("not live: %v", s.watch.Err())
		}
	})
}

func TestAnUnansweredWatchIsAFailure(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 200, podList("5"))
		time.Sleep(defaultTimeout + time.Second)
		if err := s.watch.Err(); !errors.Is(err, context.DeadlineExceeded) {
			s.t.Errorf("got %v", err)
		}
	})
}

func TestARefusedWatchIsAFailureAndIsTriedAgainWithoutAList(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 200, podList("5"))
		for _, code := range slices.Repeat([]int{401, 403, 429, 500, 503}, 4) {
			s.answer("watch from 5", code, "")
			failure, ok := errors.AsType[*apierrors.StatusError](s.watch.Err())
			if !ok || int(failure.ErrStatus.Code) != code || s.watch.Live() {
				s.t.Errorf("after %d, Err is %v", code, s.watch.Err())
			}
		}
		s.open("watch from 5", 200)
		if !s.watch.Live() || s.watch.Err() != nil {
			s.t.Errorf("not live: %v", s.watch.Err())
		}
	})
}

func TestWatchesThatNeverAdvanceAreAFailure(t *testing.T) {
	for name, test := range map[string]struct {
		body    string
		relists bool
	}{
		"a bookmark of the same version": {event("BOOKMARK", pod("@5")), false},
		"an error":                       {event("ERROR", expiredJSON), true},
		"an unknown event":               {event("RENAMED", pod("a@6")), true},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *script) {
				for i := range maxShortWatches + 2 {
					if i == 0 || test.relists {
						s.answer("list", 200, podList("5"))
					}
					s.answer("watch from 5", 200, test.body)
					failing := i+1 >= maxShortWatches
					if (s.watch.Err() != nil) != failing || s.watch.Live() == failing {
						s.t.Errorf("after watch %d, Err is %v", i+1, s.watch.Err())
					}
				}
				s.expect()
			})
		})
	}
}

func TestAQuietWatchThatEndsResumesWithoutAFailure(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 200, podList("5"))
		for range 2 * maxShortWatches {
			stream := s.open("watch from 5", 200)
			time.Sleep(steadyAfter)
			stream.Close()
			synctest.Wait()
			if !s.watch.Live() {
				s.t.Errorf("not live: %v", s.watch.Err())
			}
		}
	})
}

func TestTheStoreWaitsForTheLastPage(t *testing.T) {
	const firstPage = `{"kind":"PodList","metadata":{"resourceVersion":"5","continue":"x"},"items":[%s]}`
	play(t, func(s *script) {
		s.answer("list", 200, fmt.Sprintf(firstPage, pod("gone@1")))
		s.answer("list", 410, expiredJSON)
		s.answer("list", 200, fmt.Sprintf(firstPage, pod("a@1")))
		s.expect()
		s.answer("list", 200, podList("5", "b@2"))
		s.expect(">a@1", ">b@2")
		s.open("watch from 5", 200)
	})
}

func TestRunWaitsForAListThatItStops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var kept atomic.Bool
	slowKeep := func(o *Object) (*Object, bool) {
		cancel()
		time.Sleep(20 * time.Millisecond) // A Run that does not wait returns meanwhile.
		kept.Store(true)
		return o, true
	}
	watch := NewWatch(clientOf(t, answer(200, podList("5", "a@1"))), Pods, WatchOptions{}, slowKeep, nil)
	watch.Run(ctx)
	if !kept.Load() || watch.Synced() || watch.Err() != nil {
		t.Errorf("keep has returned: %t, Synced is %t, and Err is %v", kept.Load(), watch.Synced(), watch.Err())
	}
}
