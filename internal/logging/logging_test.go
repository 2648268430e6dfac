package logging

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	"k8s.io/utils/trace"
)

// Setup changes the whole process, so the test logs from a second one.
func TestClientGoLogsOneQuotedLineAndNoTraces(t *testing.T) {
	const child = "DAEMONFLEET_TEST_LOGGING"
	if os.Getenv(child) != "" {
		flags := pflag.NewFlagSet("", pflag.PanicOnError)
		Setup(flags)
		if err := flags.Set("v", "2"); err != nil {
			t.Fatal(err)
		}
		trace.New("Reflector ListAndWatch").Log()
		klog.V(2).InfoS("Shown", "err", errors.New("first\nsecond"))
		klog.V(3).InfoS("Hidden")
		return
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stderr = append(os.Environ(), child+"=1"), &stderr
	err := cmd.Run()
	log := stderr.String()
	if err != nil || strings.Count(log, "\n") != 1 || !strings.Contains(log, `Shown err="first\nsecond"`) {
		t.Errorf("got %v and the log:\n%s", err, log)
	}
}
