// Package textfile reads YAML and JSON as editors and shells save them, within
// limits that keep a damaged or oversized file from exhausting the process.
// Its errors never quote the input, which may hold credentials.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns UTF-8 or UTF-16, with or without a byte order mark, into plain
// UTF-8 with LF line ends. It refuses binary data and more than limit bytes.
func Decode(data []byte, limit int) ([]byte, error) {
	if len(data) > limit {
		return nil, fmt.Errorf("larger than the limit of %s", size(limit))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked(data)), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("not UTF-8 or UTF-16 text")
	}
	// The decoder gives a replacement character for the odd byte of UTF-16 that was cut.
	if len(data)%2 != 0 && bytes.HasSuffix(text, []byte("\ufffd")) && !bytes.HasSuffix(data, []byte("\ufffd")) {
		return nil, errors.New("UTF-16 text that ends in the middle of a character")
	}
	data = bytes.TrimLeft(text, "\ufeff")
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	// Files that were joined with cat have a mark at the start of each part.
	return bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n")), nil
}

// unmarked decodes text that has no byte order mark. YAML 1.2 tells UTF-16 from
// UTF-8 by the zero byte of an ASCII first character, which its Go parsers do not.
func unmarked(data []byte) transform.Transformer {
	switch bytes.IndexByte(data, 0) {
	case 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case 1:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.Nop
}

func size(n int) string {
	if n >= 1<<20 && n%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%d bytes", n)
}
