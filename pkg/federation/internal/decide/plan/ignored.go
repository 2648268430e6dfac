package plan

import (
	"encoding/json"
	"maps"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

// exchangeIgnored prepares a copy for another bundle. It notes the member's values in the fields that
// are no longer ignored, and on the way back it restores those of the fields that are ignored again.
// Without that, a return would keep the very value that it is meant to undo.
func (p *builder) exchangeIgnored(live fieldpath.Tree, old drift.Record) (fieldpath.Tree, map[string]json.RawMessage) {
	taken := maps.Clone(old.Taken)
	leavesGood := p.Mode == Advance && p.Good != nil && p.Good.Digest == old.Bundle
	if leavesGood {
		taken = nil
	}
	for _, path := range p.Policy.Ignore {
		live = restore(live, path, taken[path.String()])
		delete(taken, path.String())
	}
	if p.Mode == Revert {
		return live, nil
	}
	for _, path := range p.Ignored {
		if live == nil || p.Policy.ignores(path) {
			continue
		}
		if taken == nil {
			taken = map[string]json.RawMessage{}
		}
		value, _ := path.Get(live)
		taken[path.String()] = digest.JSON(value)
	}
	return live, taken
}

func restore(live fieldpath.Tree, path fieldpath.Path, stored json.RawMessage) fieldpath.Tree {
	var value any
	switch {
	case live == nil || kjson.Unmarshal(stored, &value) != nil:
		return live
	case value == nil:
		return path.Without(live)
	}
	return path.With(live, value)
}
