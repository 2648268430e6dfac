package manifest

import "fmt"

// MaxBytes bounds all the input of one Read.
const MaxBytes = 16 << 20

const (
	// maxDocumentNodes bounds the memory that it takes to convert one document.
	maxDocumentNodes = 300_000
	// These bound all the input of one Read, which aliases can make far larger than its text.
	maxDocuments = 10_000
	maxNodes     = 2_000_000
	maxJSONBytes = 64 << 20
)

var errTooLarge = fmt.Errorf("the input is larger than the limit of %d MiB", MaxBytes>>20)

// totals counts what the files of one Read have held so far.
type totals struct{ documents, nodes, jsonBytes int }

// add counts a document.
func (t *totals) add(nodes, jsonBytes int) error {
	t.documents++
	t.nodes += nodes
	t.jsonBytes += jsonBytes
	switch {
	case t.documents > maxDocuments:
		return fmt.Errorf("the input has more than the limit of %d documents", maxDocuments)
	case t.nodes > maxNodes:
		return fmt.Errorf("the input has more than the limit of %d YAML nodes in all", maxNodes)
	case t.jsonBytes > maxJSONBytes:
		return fmt.Errorf("the input expands to more than the limit of %d MiB", maxJSONBytes>>20)
	}
	return nil
}
