package render

import (
	"fmt"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

// The limits of overrides. They count what the input holds and never time, so every
// controller and the CLI refuse the same overrides.
const (
	// maxCopied bounds the copy operations of one override, which can double a document again and again.
	maxCopied = 256 << 10
	// maxAdded bounds the weight that overrides add to the objects of one cluster.
	maxAdded = 4 << 20
	// maxWork bounds the weight that is read to apply the overrides of one cluster.
	maxWork = 32 << 20
	// maxDepth bounds nesting, since a JSON patch parses a value again for each level above it.
	maxDepth = 64
	// valueWeight is the number of bytes of text that take as long to decode as one value does.
	valueWeight = 64
)

var (
	errAdded = fmt.Errorf("the overrides add more than the limit of %d MiB to the cluster's objects", maxAdded>>20)
	errWork  = fmt.Errorf("the overrides take more than the limit of %d MiB of work; "+
		"use fewer of them on large objects, or shorter lists", maxWork>>20)
	errDepth = fmt.Errorf("it is nested more than the limit of %d levels deep", maxDepth)
)

// budget is what overrides have used so far. Work is charged before it is done, and a refused charge is not counted.
type budget struct{ added, worked int }

func (b *budget) add(weight int) error {
	if b.added+weight > maxAdded {
		return errAdded
	}
	b.added += weight
	return b.work(weight)
}

func (b *budget) work(weight int) error {
	if b.worked+weight > maxWork {
		return errWork
	}
	b.worked += weight
	return nil
}

// extent is the size of decoded JSON.
type extent struct{ text, values, depth int }

func (e extent) weight() int { return e.text + valueWeight*e.values }

func measure(node any) extent {
	e := extent{values: 1}
	include := func(key string, child any) {
		inner := measure(child)
		e = extent{e.text + len(key) + inner.text, e.values + inner.values, max(e.depth, inner.depth+1)}
	}
	switch node := node.(type) {
	case string:
		e.text = len(node)
	case []any:
		for _, item := range node {
			include("", item)
		}
	case fieldpath.Tree:
		for key, value := range node {
			include(key, value)
		}
	}
	return e
}
