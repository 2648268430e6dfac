package plan

import (
	"sync"
	"weak"

	appsv1 "k8s.io/api/apps/v1"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
)

// maxTargets bounds the entries that outlive their targets.
const maxTargets = 64

// targets lets the members that get the same DaemonSet decode and hash it once.
// It holds them weakly, since a tree is ten times the size of its JSON and is
// not needed at rest.
type targets struct {
	mu    sync.Mutex
	known map[targetKey]weak.Pointer[drift.Target]
}

type targetKey struct {
	digest, configStamp string
	onDelete            bool
}

// target returns what a copy should be.
func (p Policy) target(daemonSet *render.Object, configStamp string) *drift.Target {
	key := targetKey{daemonSet.Digest, configStamp, p.OnDelete}
	if target := p.targets.get(key); target != nil {
		return target
	}
	fields := daemonSet.Fields()
	if p.OnDelete {
		fields = strategyPath.With(fields, fieldpath.Tree{"type": string(appsv1.OnDeleteDaemonSetStrategyType)})
	}
	if configStamp != "" {
		fields = configStampPath.With(fields, configStamp)
	}
	target := drift.NewTarget(fields, append([]fieldpath.Path{restartedAtPath}, p.Ignore...))
	p.targets.put(key, target)
	return target
}

func (t *targets) get(key targetKey) *drift.Target {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known[key].Value()
}

func (t *targets) put(key targetKey, target *drift.Target) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known == nil || len(t.known) >= maxTargets {
		t.known = map[targetKey]weak.Pointer[drift.Target]{}
	}
	t.known[key] = weak.Make(target)
}
