package textfile

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	yamlv3 "go.yaml.in/yaml/v3"
)

// counter adds up what a document holds, and stops at the first limit that it passes.
type counter struct {
	nodes, maxNodes int
	bytes, maxBytes int
	// aliased is true once an alias has been followed.
	aliased bool
}

func (c *counter) tooMany() error {
	err := fmt.Errorf("it has more than the limit of %d YAML nodes", c.maxNodes)
	if c.aliased {
		return fmt.Errorf("%w: %w", errExpanded, err)
	}
	return err
}

func (c *counter) add(depth, size int) error {
	c.nodes++
	c.bytes += size
	switch {
	case depth > MaxDepth:
		return errTooDeep
	case c.nodes > c.maxNodes:
		return c.tooMany()
	case c.bytes > c.maxBytes:
		return errExpanded
	}
	return nil
}

func (c *counter) addYAML(node *yamlv3.Node, depth int) error {
	if node.Kind == yamlv3.AliasNode {
		node, c.aliased = node.Alias, true
	}
	if node.Kind == yamlv3.MappingNode || node.Kind == yamlv3.SequenceNode {
		depth++
	}
	if err := c.add(depth, len(node.Value)+8); err != nil {
		return err
	}
	for _, child := range node.Content {
		if err := c.addYAML(child, depth); err != nil {
			return err
		}
	}
	return nil
}

func (c *counter) addJSON(valid []byte) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(valid),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for token, err := d.ReadToken(); err == nil; token, err = d.ReadToken() {
		if token.Kind() == '}' || token.Kind() == ']' {
			continue
		}
		if err := c.add(d.StackDepth(), 0); err != nil {
			return err
		}
	}
	return nil
}

// countIndicators counts the characters with which YAML can begin an entry, of at most four nodes. The
// YAML parser builds every node before it returns one and takes no limit, so this bounds what it is given.
// Indicators inside strings count too, since only a parser can tell them apart.
func countIndicators(document []byte) (count int) {
	for i, char := range document {
		switch char {
		case ',', '[', '{':
			count++
		case '-', ':', '?':
			// These need white space after them, and YAML has line breaks outside ASCII.
			if i+1 == len(document) || document[i+1] <= ' ' || document[i+1] > '~' {
				count++
			}
		}
	}
	return count
}
