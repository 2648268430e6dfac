package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

// daemonSetJSON is a copy in a member as an API server sends it.
func daemonSetJSON(b *testing.B) []byte {
	indented, err := os.ReadFile("testdata/daemonset.json")
	if err != nil {
		b.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, indented); err != nil {
		b.Fatal(err)
	}
	return compact.Bytes()
}

func BenchmarkObject(b *testing.B) {
	raw := daemonSetJSON(b)
	o, err := Parse(raw)
	if err != nil {
		b.Fatal(err)
	}
	for name, run := range map[string]func() error{
		"Parse":        func() error { _, err := Parse(raw); return err },
		"Fields":       func() error { _, err := o.Fields(); return err },
		"SharedFields": func() error { _, err := o.SharedFields(); return err },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// oneEvent is a server whose lists are empty, and whose watches send one event and then nothing.
type oneEvent []byte

func (event oneEvent) RoundTrip(r *http.Request) (*http.Response, error) {
	body := io.Reader(strings.NewReader(podList("5")))
	if r.URL.Query().Has("watch") {
		silence, writer := io.Pipe()
		context.AfterFunc(r.Context(), func() { writer.Close() })
		body = io.MultiReader(bytes.NewReader(event), silence)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
}

// BenchmarkIdleWatch reports what a watch holds after an event, without its connection and its objects.
func BenchmarkIdleWatch(b *testing.B) {
	const watches = 2000
	held := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	for name, object := range map[string]string{"DaemonSet": string(daemonSetJSON(b)), "200KiB": padded("a", 200<<10)} {
		b.Run(name, func(b *testing.B) {
			server := oneEvent(event("ADDED", object))
			client, err := NewClient(&rest.Config{Host: "http://bench.invalid", Transport: server})
			if err != nil {
				b.Fatal(err)
			}
			before, goroutines := held(), runtime.NumGoroutine()
			ctx, cancel := context.WithCancel(b.Context())
			var running sync.WaitGroup
			seen := make(chan struct{})
			drop := func(*Object) (bool, bool) {
				seen <- struct{}{}
				return false, false
			}
			for range watches {
				running.Go(func() { NewWatch(client, DaemonSets, WatchOptions{}, drop, nil).Run(ctx) })
				<-seen
			}
			b.ReportMetric((held()-before)/watches, "B/watch")
			b.ReportMetric(float64(runtime.NumGoroutine()-goroutines)/watches, "goroutines/watch")
			b.ReportMetric(0, "ns/op")
			cancel()
			running.Wait()
		})
	}
}
