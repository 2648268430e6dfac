package kube

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func FuzzSharedFields(f *testing.F) {
	for _, value := range []string{
		``, ` `, `null`, `nul`, `true`, `truex`, `false`, `{}`, `[]`, `[ ]`, `[,]`, `[1,]`, `[1 2]`, `[1}`, `{"a"}`, `{"a":}`, `{a:1}`, `{"a":1,}`,
		`0`, `-0`, `-`, `01`, `1.`, `.5`, `1.0`, `1e3`, `1E+3`, `1e`, `+1`, `1e999`, `9223372036854775807`, `9223372036854775808`, `-0.0`,
		`""`, `"`, `"\"`, `"\\"`, `"\/\b\f\n\r\t"`, `"\x"`, `"\u00e9"`, `"\u00g9"`, `"\u12`, `"\ud83d\ude00"`, `"\ud83d"`,
		`"<é&>"`, "\"\u2028\x7f\"", "\"\xff\"", "\"\x01\"", "\"a\x00\"", "\t{ \"b\" :\r\n[ 1 , {\"a\":null} ] , \"a\":2, \"\\u0061\":3 } ",
		strings.Repeat("[", 10000) + strings.Repeat("]", 10000),
	} {
		f.Add([]byte(value))
		f.Add([]byte(`{"value":` + value + `}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		o, err := Parse(data)
		if err != nil {
			return
		}
		if !json.Valid(data) {
			t.Fatal("parsed what is not JSON")
		}
		want, wantErr := o.Fields()
		got, err := o.SharedFields()
		if wantErr == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("decoded %#v, %v; want %#v", got, err, want)
		}
	})
}
