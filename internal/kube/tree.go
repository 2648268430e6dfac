package kube

import (
	"bytes"
	"errors"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	errNotAnObject = errors.New("not a JSON object")
	errNotAnArray  = errors.New("not a JSON array")
)

// newDecoder accepts what Kubernetes' own decoder does: the last of two equal
// names wins, and invalid UTF-8 reads as the replacement character.
func newDecoder(source io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// decodeAll has read consume data, which must be exactly one JSON value.
func decodeAll[T any](data []byte, read func(*jsontext.Decoder) (T, error)) (T, error) {
	var none T
	d := newDecoder(bytes.NewBuffer(data))
	value, err := read(d)
	if _, syntax := errors.AsType[*jsontext.SyntacticError](err); syntax || errors.Is(err, io.EOF) {
		// The decoder's own message quotes the input, which may be a Secret.
		return none, errNotAnObject
	}
	if err != nil {
		return none, err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return none, errNotAnObject
	}
	return value, nil
}

// eachField reads a JSON object. visit must consume the value of the field that it is given.
func eachField(d *jsontext.Decoder, visit func(name string) error) error {
	token, err := d.ReadToken()
	if err == nil && token.Kind() != '{' {
		return errNotAnObject
	}
	for err == nil {
		token, err = d.ReadToken()
		if err != nil || token.Kind() == '}' {
			break
		}
		err = visit(token.String())
	}
	return err
}

// eachItem reads a JSON array. visit must consume one value.
func eachItem(d *jsontext.Decoder, visit func() error) error {
	token, err := d.ReadToken()
	if err == nil && token.Kind() != '[' {
		return errNotAnArray
	}
	for err == nil && d.PeekKind() != ']' {
		err = visit()
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

// unquote returns the text of a JSON string, or "" for any other value.
func unquote(value jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, value)
	return string(text)
}

// DecodeFields returns the tree of a JSON object as Kubernetes decodes it: a number
// is an int64 if it is written as one, and otherwise a float64. Digests depend on that.
func DecodeFields(data []byte) (map[string]any, error) { return decodeAll(data, treeReader{}.object) }

// treeReader decodes untyped JSON.
type treeReader struct {
	// shared stand in for the placeholders at their offsets.
	shared []sharedValue
}

func (r treeReader) object(d *jsontext.Decoder) (map[string]any, error) {
	object := map[string]any{}
	err := eachField(d, func(name string) (err error) {
		object[name], err = r.value(d)
		return err
	})
	return object, err
}

func (r treeReader) array(d *jsontext.Decoder) ([]any, error) {
	array := []any{}
	err := eachItem(d, func() error {
		item, err := r.value(d)
		array = append(array, item)
		return err
	})
	return array, err
}

func (r treeReader) value(d *jsontext.Decoder) (any, error) {
	switch d.PeekKind() {
	case '{':
		return r.object(d)
	case '[':
		return r.array(d)
	}
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	case '0':
		if integer, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
			return integer, nil
		}
		return strconv.ParseFloat(token.String(), 64)
	}
	for _, value := range r.shared {
		if value.offset+len(placeholder) == int(d.InputOffset()) {
			return value.tree()
		}
	}
	return nil, nil
}
