package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

// client is as little as can talk to an API server: one kept connection, bytes
// in and out, no rate limit and no retry.
type client struct {
	url  string
	http *http.Client
}

func newClient(config *rest.Config) (*client, error) {
	httpClient, err := rest.HTTPClientFor(config)
	return &client{config.Host, httpClient}, err
}

func (c *client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		defer reply.Body.Close()
		message, _ := io.ReadAll(reply.Body)
		return nil, fmt.Errorf("%s %s%s: %s: %s", method, c.url, path, reply.Status, message)
	}
	return reply.Body, nil
}

// send discards the reply.
func (c *client) send(ctx context.Context, method, path string, body []byte) error {
	reply, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	_, err = io.Copy(io.Discard, reply)
	return err
}

func (c *client) read(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	reply, err := c.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(reply)
}

// inParallel calls do for 0 to n-1, at most limit at a time.
func inParallel(n, limit int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// sendToAll sends one request to every client at once.
func sendToAll(ctx context.Context, clients []*client, method, path string, body []byte) error {
	return inParallel(len(clients), len(clients), func(i int) error {
		return clients[i].send(ctx, method, path, body)
	})
}
