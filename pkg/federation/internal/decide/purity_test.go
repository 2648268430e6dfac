package decide

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoDecisionStartsAGoroutineOrUsesAChannel(t *testing.T) {
	decisions, _ := filepath.Glob("*/*.go")
	values, _ := filepath.Glob("../assignment/*.go")
	if len(decisions) == 0 || len(values) == 0 {
		t.Fatal("the packages to check have moved")
	}
	positions := token.NewFileSet()
	for _, path := range append(decisions, values...) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if isConcurrent(node) {
				t.Errorf("%s: a decision must not start a goroutine or wait for one", positions.Position(node.Pos()))
			}
		}
	}
}

func isConcurrent(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.GoStmt, *ast.ChanType, *ast.SelectStmt:
		return true
	case *ast.SelectorExpr:
		return node.Sel.Name == "WaitGroup"
	}
	return false
}
