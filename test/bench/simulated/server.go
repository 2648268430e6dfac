// Package simulated serves many light stand-ins for member clusters from one
// process. Each has its own TLS port and speaks just enough of the Kubernetes
// API to hold whole agents: no validation, defaulting, admission or storage.
package simulated

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"

	"k8s.io/client-go/util/cert"
)

// Config says what to serve.
type Config struct {
	Members int
	Kinds   []*Kind
	// DirectoryPath is where the Directory appears once every member listens.
	DirectoryPath string
}

// Directory says how to reach the members.
type Directory struct {
	URLs []string
	CA   []byte
	// ControlURL answers "PUT /hung/N", which hangs the last N members and heals
	// the others, and "GET /counts".
	ControlURL string
}

// Counts are totals over all members.
type Counts struct {
	// Writes are the requests other than GET, whether or not they succeeded.
	Writes int64
	// Unsupported are the requests that a real member would have understood and these do not.
	Unsupported int64
}

type server struct {
	kinds               []*Kind
	members             []*member
	writes, unsupported atomic.Int64
}

// Serve runs until ctx ends or a listener fails. It is meant to be all that its process does.
func Serve(ctx context.Context, config Config) error {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return err
	}
	s, directory := &server{kinds: config.Kinds}, Directory{CA: certPEM}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	routes := s.routes()
	for i := range config.Members {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return fmt.Errorf("member %d: %w", i, err)
		}
		m := newMember(i, s.kinds)
		s.members, directory.URLs = append(s.members, m), append(directory.URLs, "https://"+listener.Addr().String())
		api := &http.Server{
			Handler:     routes,
			TLSConfig:   &tls.Config{Certificates: []tls.Certificate{pair}},
			BaseContext: func(net.Listener) context.Context { return context.WithValue(ctx, memberKey{}, m) },
			// Clients that give up on a hung member are expected.
			ErrorLog: log.New(io.Discard, "", 0),
		}
		go func() { fail(api.ServeTLS(gatedListener{listener, &m.gate}, "", "")) }()
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	directory.ControlURL = "http://" + listener.Addr().String()
	go func() { fail(http.Serve(listener, s.control())) }()
	if err := os.WriteFile(config.DirectoryPath, encode(directory), 0o600); err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (s *server) control() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /hung/{count}", func(w http.ResponseWriter, r *http.Request) {
		count, err := strconv.Atoi(r.PathValue("count"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		for i, m := range s.members {
			m.gate.set(i >= len(s.members)-count)
		}
	})
	mux.HandleFunc("GET /counts", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, encode(Counts{s.writes.Load(), s.unsupported.Load()}))
	})
	return mux
}

// encode is for plain structs, which always encode.
func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
