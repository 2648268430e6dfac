package fleet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Fleet is one etcd and the clusters that keep their data in it.
type Fleet struct {
	// Dir holds data, logs and kubeconfigs until Stop.
	Dir      string
	Programs Programs

	storage *storage

	mu       sync.Mutex
	clusters []*Cluster
}

// Start starts a fleet that has no cluster yet. Empty programs are found with
// [FindPrograms]. ctx bounds only the start; the caller must call Stop.
func Start(ctx context.Context, programs Programs) (_ *Fleet, err error) {
	if programs == "" {
		if programs, err = FindPrograms(ctx, os.Stderr); err != nil {
			return nil, err
		}
	}
	f := &Fleet{Programs: programs}
	if f.Dir, err = os.MkdirTemp("", "daemonfleet-"); err != nil {
		return nil, err
	}
	f.storage, err = startStorage(ctx, programs, filepath.Join(f.Dir, etcd))
	if err != nil {
		f.Stop()
		return nil, err
	}
	return f, nil
}

// Add starts a cluster and returns once its API server is ready. It may be
// called concurrently.
func (f *Fleet) Add(ctx context.Context, name string, options ClusterOptions) (*Cluster, error) {
	options.Programs = cmp.Or(options.Programs, f.Programs)
	c, err := newCluster(f, name, options)
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", name, err)
	}
	f.mu.Lock()
	f.clusters = append(f.clusters, c)
	f.mu.Unlock()
	if err := c.StartAPIServer(ctx); err != nil {
		return nil, err
	}
	if options.Bare {
		return c, nil
	}
	return c, c.StartControllers()
}

// AddAll starts several clusters at once and returns them in the order named.
func (f *Fleet) AddAll(ctx context.Context, options ClusterOptions, names ...string) ([]*Cluster, error) {
	clusters := make([]*Cluster, len(names))
	group, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		group.Go(func() (err error) {
			clusters[i], err = f.Add(ctx, name, options)
			return err
		})
	}
	return clusters, group.Wait()
}

// Stop ends every process and removes Dir.
func (f *Fleet) Stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.clusters {
		c.Stop()
	}
	if f.storage != nil {
		f.storage.process.Kill()
	}
	_ = os.RemoveAll(f.Dir)
}
