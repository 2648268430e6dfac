// Package logging sends glog to stderr and client-go's klog into glog, so that there is one log and one -v.
package logging

import (
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/golang/glog"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// Setup routes the logs and adds -v to flags. Call it before anything logs.
func Setup(flags *pflag.FlagSet) {
	_ = flag.Set("logtostderr", "true") // glog defines it, and "true" parses
	var klogFlags flag.FlagSet
	klog.InitFlags(&klogFlags)
	klog.SetLoggerWithOptions(logr.New(sink{}), klog.ContextualLogger(true))
	level := verbosity{flag.Lookup("v").Value, klogFlags.Lookup("v").Value}
	flags.VarP(level, "v", "v", "log verbosity; 2 logs decisions, 6 logs requests")
}

// klog prints request and response bodies from level 8 on, and those hold Secrets.
const maxKlogLevel = 7

// verbosity sets both libraries, since klog.V filters before it reaches the sink.
type verbosity struct{ glog, klog flag.Value }

func (v verbosity) String() string { return v.glog.String() }
func (v verbosity) Type() string   { return "int" }

func (v verbosity) Set(level string) error {
	if err := v.glog.Set(level); err != nil {
		return err
	}
	if glog.V(maxKlogLevel) {
		level = fmt.Sprint(maxKlogLevel)
	}
	return v.klog.Set(level)
}

// sink is a logr.LogSink over glog.
type sink struct {
	depth  int
	values []any
}

func (s sink) Init(logr.RuntimeInfo) {}

func (s sink) Enabled(level int) bool {
	return level <= maxKlogLevel && bool(glog.V(glog.Level(level)))
}

// Two frames lie between the caller and glog: logr.Logger's and the sink's.
func (s sink) Info(_ int, msg string, values ...any) {
	// From level 2, a Reflector traces each slow list over several lines, naming no cluster.
	if !strings.HasPrefix(msg, "Trace[") {
		glog.InfoDepth(s.depth+2, s.format(msg, values))
	}
}

func (s sink) Error(err error, msg string, values ...any) {
	if err != nil {
		values = append([]any{"err", err}, values...)
	}
	glog.ErrorDepth(s.depth+2, s.format(msg, values))
}

func (s sink) WithName(name string) logr.LogSink { return s.WithValues("logger", name) }

func (s sink) WithValues(values ...any) logr.LogSink {
	s.values = slices.Concat(s.values, values)
	return s
}

func (s sink) WithCallDepth(depth int) logr.LogSink {
	s.depth += depth
	return s
}

// format quotes every value, so that a server's message cannot forge a log line.
func (s sink) format(msg string, values []any) string {
	var line strings.Builder
	line.WriteString(strings.TrimSpace(msg))
	all := slices.Concat(s.values, values)
	for i := 0; i+1 < len(all); i += 2 {
		fmt.Fprintf(&line, " %v=%q", all[i], fmt.Sprint(all[i+1]))
	}
	return line.String()
}
