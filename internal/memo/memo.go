// Package memo shares what equal JSON decodes to. The copies of an object in a
// fleet mostly have the same labels, annotations and spec, byte for byte.
package memo

import (
	"hash/maphash"
	"sync"
	"weak"
)

const size = 1024

var seed = maphash.MakeSeed()

// Memo remembers a value until the next garbage collection or collision, so it
// keeps nothing alive. The zero value is ready, and safe for concurrent use.
type Memo[T any] struct {
	mu    sync.Mutex
	slots [size]weak.Pointer[decoded[T]]
}

type decoded[T any] struct {
	raw   string
	value T
}

// Get returns a value that must not be changed. All calls with the same raw must decode it to the same.
func (m *Memo[T]) Get(raw string, decode func(string) (T, error)) (T, error) {
	slot := &m.slots[maphash.String(seed, raw)%size]
	m.mu.Lock()
	known := slot.Value()
	m.mu.Unlock()
	if known != nil && known.raw == raw {
		return known.value, nil
	}
	value, err := decode(raw)
	if err == nil {
		fresh := weak.Make(&decoded[T]{raw, value})
		m.mu.Lock()
		*slot = fresh
		m.mu.Unlock()
	}
	return value, err
}
