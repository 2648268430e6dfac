// Package compat checks that what users rely on in the latest release is unchanged.
// Each check reads the released commit and the working tree in the same way.
package compat

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"daemonfleet.io/daemonfleet/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// output runs a program in a folder, and returns all that it prints.
func output(t *testing.T, dir, program string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return out
}

// goRun builds a main package and runs it. Unlike "go run", it keeps the go command's messages out of the result.
func goRun(t *testing.T, dir string, build []string, args ...string) []byte {
	t.Helper()
	program := t.TempDir() + "/program"
	output(t, dir, "go", append([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", program}, build...)...)
	return output(t, dir, program, args...)
}

func report(t *testing.T, breaks []string) {
	t.Helper()
	for _, line := range breaks {
		t.Error(line)
	}
}

// edit is a row of a table test: replacing old by new must be reported as want, or not at all if want is empty.
type edit struct{ old, new, want string }

func testEdits(t *testing.T, example string, edits map[string]edit, compare func(t *testing.T, a, b string) []string) {
	for name, e := range edits {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(example, e.old) {
				t.Fatalf("the example has no %q", e.old)
			}
			got := strings.Join(compare(t, example, strings.Replace(example, e.old, e.new, 1)), "\n")
			if !strings.Contains(got, e.want) || (got == "") != (e.want == "") {
				t.Errorf("got %q, want %q", got, e.want)
			}
		})
	}
}
