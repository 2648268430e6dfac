// Package digest names content by its hash. Digests are stored in members and
// in revision names, so the way they are computed must never change. The tests
// pin the encoding's escapes, order and numbers against a change in encoding/json.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
)

// Bytes returns 128 bits of the SHA-256 of data, in hexadecimal.
func Bytes(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Of returns the digest of a value's JSON.
func Of[T any](value T) string { return Bytes(JSON(value)) }

// JSON encodes a value that was decoded from JSON or built from plain structs,
// which cannot fail. Map keys are sorted, so equal values give equal bytes.
func JSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encoding %T: %v", value, err))
	}
	return data
}
