// Package digest names content by its hash. Digests are stored in members and
// in revision names, so the way they are computed must never change.
package digest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"

	"daemonfleet.io/daemonfleet/internal/jsontree"
)

// Bytes returns 128 bits of the SHA-256 of data, in hexadecimal.
func Bytes(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Of returns the digest of a value's JSON.
func Of[T any](value T) string { return encode(value, Bytes) }

// JSON encodes a value that was decoded from JSON or built from plain structs,
// which cannot fail. Map keys are sorted, so equal values give equal bytes.
func JSON[T any](value T) []byte { return encode(value, bytes.Clone) }

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// encode lends a value's JSON to use.
func encode[R any](value any, use func([]byte) R) R {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	var err error
	if *buffer, err = jsontree.Append((*buffer)[:0], value); err != nil {
		panic(fmt.Sprintf("encoding %T: %v", value, err))
	}
	return use(*buffer)
}
