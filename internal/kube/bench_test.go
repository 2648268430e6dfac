package kube

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
)

// daemonSetJSON is a copy in a member as an API server sends it.
func daemonSetJSON(b *testing.B) []byte {
	indented, err := os.ReadFile("testdata/daemonset.json")
	if err != nil {
		b.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, indented); err != nil {
		b.Fatal(err)
	}
	return compact.Bytes()
}

func BenchmarkObject(b *testing.B) {
	raw := daemonSetJSON(b)
	o, err := Parse(raw)
	if err != nil {
		b.Fatal(err)
	}
	for name, run := range map[string]func() error{
		"Parse":        func() error { _, err := Parse(raw); return err },
		"Fields":       func() error { _, err := o.Fields(); return err },
		"SharedFields": func() error { _, err := o.SharedFields(); return err },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
