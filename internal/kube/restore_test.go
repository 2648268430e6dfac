package kube

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

// breaks are the ways in which a watch at resourceVersion 20 can learn that its server was away.
var breaks = map[string]func(*script){
	"a cut stream": func(s *script) {
		s.open("watch from 20", 200).CloseWithError(errors.New("connection reset"))
		s.open("watch from 20", 200)
	},
	"a clean end and then a refusal": func(s *script) {
		s.answer("watch from 20", 200, "")
		s.answer("watch from 20", 503, "")
		s.open("watch from 20", 200)
	},
	"a clean end and then a long wait": func(s *script) {
		s.answer("watch from 20", 200, "")
		time.Sleep(2 * slowResume)
		s.open("watch from 20", 200)
	},
	"an expired version": func(s *script) { s.answer("watch from 20", 410, expiredJSON) },
}

func TestAfterABreakTheStoreIsListedAgainAndARestoreIsTold(t *testing.T) {
	for name, test := range map[string]struct {
		list     string
		restored bool
	}{
		"nothing has changed":                {podList("20", "a@5", "b@15"), false},
		"ordinary changes":                   {podList("30", "b@25", "c@21"), false},
		"an old object that keep drops":      {podList("30", "a@5", "b@15", "c@0"), false},
		"versions that are not numbers":      {podList("x", "a@y"), false},
		"the server is behind":               {podList("19", "a@5", "b@15"), true},
		"ahead, but an object has gone back": {podList("30", "a@5", "b@10"), true},
		"ahead, with a change that was due":  {podList("30", "a@20", "b@15"), true},
		"ahead, with a deleted object back":  {podList("30", "a@5", "b@15", "c@7"), true},
	} {
		for way, interrupt := range breaks {
			t.Run(name+" after "+way, func(t *testing.T) {
				var told atomic.Bool
				playWith(t, func(config *rest.Config) (*Client, error) {
					client, err := NewClient(config)
					return WithRestoreHandler(client, func() { told.Store(true) }), err
				}, func(s *script) {
					s.answer("list", 200, podList("20", "a@5", "b@15"))
					s.expect(">a@5", ">b@15")
					interrupt(s)
					s.answer("list", 200, test.list)
					if told.Load() != test.restored {
						s.t.Errorf("a restore was told: %t", told.Load())
					}
					if test.restored {
						s.expect()
					}
				})
			})
		}
	}
}

func TestEventsAndBookmarksAreHistoryToo(t *testing.T) {
	play(t, func(s *script) {
		s.answer("list", 200, podList("5", "a@1"))
		stream := s.open("watch from 5", 200)
		_, _ = io.WriteString(stream, event("ADDED", pod("b@6"))+event("BOOKMARK", pod("@20")))
		s.expect(">a@1", ">b@6")
		stream.CloseWithError(errors.New("connection reset"))
		s.open("watch from 20", 200)

		ctx, cancel := context.WithTimeout(s.t.Context(), time.Millisecond)
		defer cancel()
		if WaitRelisted(ctx, s.watch) == nil {
			s.t.Error("the store is not in doubt")
		}
		// Without a handler every object is announced, since b@6 may be another b@6 now.
		s.answer("list", 200, podList("10", "a@1", "b@6", "c@9"))
		s.expect(">c@9", "a@1>a@1", "b@6>b@6")
		if err := WaitRelisted(ctx, s.watch); err != nil {
			s.t.Error(err)
		}
		s.answer("watch from 10", 200, event("MODIFIED", pod("a@11")))
		synctest.Wait()
		if !slices.Contains(s.watch.List(), "a@11") {
			s.t.Errorf("the store holds %v", s.watch.List())
		}
	})
}
