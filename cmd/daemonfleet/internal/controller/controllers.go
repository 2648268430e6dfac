package controller

import (
	"context"

	"daemonfleet.io/daemonfleet/pkg/clusters"
	"daemonfleet.io/daemonfleet/pkg/federation"
	"daemonfleet.io/daemonfleet/pkg/warm"
)

// runner works until its context ends.
type runner func(context.Context) error

// controllers builds everything that the leader runs. It makes no request.
func (p *process) controllers() (*clusters.Registry, []runner, error) {
	registry, err := clusters.New(p.host, clusters.Options{
		Namespace:   p.registryNamespace,
		ExecPlugins: p.execPlugins,
		ExecEnv:     p.execEnv,
		ReadOnly:    p.shard != "",
		WrapMember:  p.wrapMember,
		Metrics:     p.metrics,
	})
	if err != nil {
		return nil, nil, err
	}
	warmer, err := warm.New(p.host, registry, warm.Options{HoldImage: p.holdImage, Shard: p.shard, Namespaces: p.watchNamespaces})
	if err != nil {
		return nil, nil, err
	}
	propagations, err := federation.New(p.host, registry, federation.Options{
		FleetID:      p.fleetID,
		Shard:        p.shard,
		Namespaces:   p.watchNamespaces,
		HoldImage:    p.holdImage,
		RemovalGrace: p.removalGrace,
		Pacer:        warmer,
		Metrics:      p.metrics,
	})
	if err != nil {
		return nil, nil, err
	}
	warmImages := func(ctx context.Context) error { return warmer.Run(ctx, propagations.Replan) }
	return registry, []runner{registry.Run, propagations.Run, warmImages}, nil
}
