package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

const (
	// MaxDepth is the deepest nesting of mappings and sequences in a document.
	MaxDepth = 200
	// Aliases may grow a document to this many bytes, or tenfold if that is more.
	expansionAllowance = 4 << 20
)

var (
	errTooDeep  = fmt.Errorf("nested more than %d levels deep", MaxDepth)
	errExpanded = errors.New("its YAML aliases expand to too much data")
	// The YAML parser words syntax errors itself, and gives them a line. Its
	// other errors quote keys, values or anchors.
	syntaxError = regexp.MustCompile(`^yaml: (line \d+: [^"]{1,120}|` +
		`(?:found|did not find|could not find|mapping|block|control)[^"]{1,120})$`)
)

// ToJSON converts one decoded YAML or JSON document as kubectl would, with
// anchors and merge keys expanded. An empty document gives "null".
func ToJSON(document []byte) ([]byte, error) {
	if json.Valid(document) {
		if jsonDepth(document) > MaxDepth {
			return nil, errTooDeep
		}
		return bytes.TrimSpace(document), nil
	}
	// Nodes keep aliases as references, so the cost of expanding them is known first.
	var root yamlv3.Node
	if err := yamlv3.Unmarshal(document, &root); err != nil {
		return nil, withoutContent(err)
	}
	budget := max(expansionAllowance, 10*len(document))
	if err := measure(&root, 0, &budget); err != nil {
		return nil, err
	}
	converted, err := yaml.YAMLToJSON(document)
	if err != nil {
		return nil, withoutContent(err)
	}
	return converted, nil
}

func measure(node *yamlv3.Node, depth int, budget *int) error {
	if node.Kind == yamlv3.AliasNode {
		node = node.Alias
	}
	if node.Kind == yamlv3.MappingNode || node.Kind == yamlv3.SequenceNode {
		if depth++; depth > MaxDepth {
			return errTooDeep
		}
	}
	*budget -= len(node.Value) + 8
	if *budget < 0 {
		return errExpanded
	}
	for _, child := range node.Content {
		if err := measure(child, depth, budget); err != nil {
			return err
		}
	}
	return nil
}

func jsonDepth(valid []byte) int {
	d := jsontext.NewDecoder(bytes.NewBuffer(valid),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	deepest := 0
	for _, err := d.ReadToken(); err == nil; _, err = d.ReadToken() {
		deepest = max(deepest, d.StackDepth())
	}
	return deepest
}

func withoutContent(err error) error {
	if strings.Contains(err.Error(), "exceeded max depth") {
		return errTooDeep
	}
	if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("not valid YAML or JSON: %s", match[1])
	}
	if strings.Contains(err.Error(), "unknown anchor") {
		return errors.New("not valid YAML: an alias refers to an anchor that is not defined")
	}
	return errors.New("not valid YAML or JSON")
}
