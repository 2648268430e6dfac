package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

// example is the source of two packages, of which the second imports the first.
const example = `package kube

type Client struct{ Host string; secret int }
func (*Client) Get(name string, options Options) *Object { return nil }
func NewClient() *Client { return nil }

type Options struct{ DryRun bool }

type Object struct{ meta; Kind string }
type meta struct{}
func (meta) Name() string { return "" }

type Watch[T any] struct{}
func (*Watch[T]) List() []T { return nil }

type Resource struct{ Plural string }
type Scanner struct{ Offset int }
---
package clusters

import "m/internal/kube"

const Ready = "ClusterReady"
type Member struct{ Client *kube.Client; Zone string; scanner kube.Scanner }
func (*Member) Copies() *kube.Watch[*kube.Object] { return nil }
func Dial(timeout int) []*Member { return nil }
type Observer interface{ Changed(kube.Resource) }
`

func (module tree) Import(path string) (*types.Package, error) { return module[path], nil }

func compile(t *testing.T, source string) tree {
	t.Helper()
	module, files := tree{}, token.NewFileSet()
	for i, text := range strings.Split(source, "---\n") {
		file, err := parser.ParseFile(files, "", text, 0)
		if err != nil {
			t.Fatal(err)
		}
		path := []string{"m/internal/", "m/pkg/"}[i] + file.Name.Name
		module[path], err = (&types.Config{Importer: module}).Check(path, files, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
	}
	return module
}

func TestBreaks(t *testing.T) {
	for name, c := range map[string]struct{ old, new, want string }{
		"a package goes":             {"package clusters", "package members", "clusters: package removed"},
		"a function goes":            {"func Dial", "func dial", "Dial: removed"},
		"a parameter changes":        {"timeout int", "timeout int64", "Dial: changed"},
		"a constant changes":         {`"ClusterReady"`, `"Ready"`, "Ready: value changed"},
		"a field goes":               {"Zone string;", "", "Member.Zone: removed"},
		"an interface grows":         {"Changed(", "Gone(); Changed(", "Observer.Gone: added"},
		"a type argument changes":    {"Watch[*kube.Object]", "Watch[string]", "no longer used"},
		"an exposed field goes":      {"Host string;", "", "Client.Host: removed"},
		"an exposed method changes":  {"name string, ", "", "(*Client).Get: changed"},
		"a generic method goes":      {"List()", "list()", "List: removed"},
		"a promoted method goes":     {"Name()", "name()", "Name, method set of"},
		"a result loses a field":     {"; Kind string", "", "Object.Kind: removed"},
		"a callback's type changes":  {"Plural string", "Plural int", "Resource.Plural: changed"},
		"a function is added":        {"func Dial", "func Close() {}\nfunc Dial", ""},
		"a field is added":           {"Zone string;", "Zone, Region string;", ""},
		"an exposed type grows":      {"Host string;", "Host, Path string;", ""},
		"a private field changes":    {"secret int", "secret string", ""},
		"an internal function goes":  {"func NewClient", "func newClient", ""},
		"a hidden type changes":      {"Offset int", "", ""},
		"an unnameable type changes": {"DryRun bool", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(example, c.old) {
				t.Fatalf("the example has no %q", c.old)
			}
			changed := strings.Replace(example, c.old, c.new, 1)
			got := strings.Join(breaks(compile(t, example), compile(t, changed)), "\n")
			if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
