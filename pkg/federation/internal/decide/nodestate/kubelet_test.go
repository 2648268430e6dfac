package nodestate

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
)

func TestWhatEndedAContainer(t *testing.T) {
	const (
		finished = `finishedAt: "2020-01-02T00:00:00Z"`
		unknown  = `{terminated: {exitCode: 255, reason: Unknown, ` + finished + `}}`
		rebooted = `{restartCount: 1, state: {running: {}}, lastState: ` + unknown + `}`
		backOff  = `restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}`
	)
	type facts struct {
		fault                 Fault
		restarts, interrupted int32
		crashed               bool
	}
	for name, tc := range map[string]struct {
		status string
		want   facts
	}{
		"a reboot of three containers": {
			`containerStatuses: [` + rebooted + `,` + rebooted + `,` + rebooted + `]`,
			facts{restarts: 1, interrupted: 1},
		},
		"before they run again": {
			`containerStatuses: [{restartCount: 4, state: ` + unknown + `}]`, facts{restarts: 4, interrupted: 5},
		},
		"a back-off after a reboot": {
			`containerStatuses: [{` + backOff + `, lastState: ` + unknown + `}]`, facts{restarts: 4, interrupted: 5},
		},
		"a command that does not exist": {
			`containerStatuses: [{restartCount: 2, state: {waiting: {reason: RunContainerError}},
				lastState: {terminated:
				{exitCode: 128, reason: StartError, startedAt: "1970-01-01T00:00:00Z", ` + finished + `}}}]`,
			facts{fault: Crashing, restarts: 2, crashed: true},
		},
		"a loop of clean exits": {
			`containerStatuses: [{` + backOff + `, lastState: {terminated: {exitCode: 0, ` + finished + `}}}]`,
			facts{fault: Crashing, restarts: 4, crashed: true},
		},
		"a crash with no back-off": {
			`containerStatuses: [{state: {terminated: {exitCode: 1, ` + finished + `}}}]`, facts{crashed: true},
		},
		"an init container's work": {
			`initContainerStatuses: [{state: {terminated: {exitCode: 0, ` + finished + `}}}]`, facts{},
		},
		"a shutdown": {
			`{phase: Failed, reason: Terminated, containerStatuses: [{restartCount: 4, state: {terminated:
				{exitCode: 143, ` + finished + `}}}]}`, facts{restarts: 4},
		},
	} {
		pod := reducePod(&corev1.Pod{Status: *decode[corev1.PodStatus](t, strings.ReplaceAll(tc.status, "\t", " "))})
		if got := (facts{pod.Fault, pod.Restarts, pod.InterruptedRun, !pod.CrashedAt.IsZero()}); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestTheCauseOfAPullSurvivesALongMessage(t *testing.T) {
	preamble := `Back-off pulling image "a:2": ErrImagePull: ` + strings.Repeat("failed to copy: ", 40)
	for cause, want := range map[string]PullCause{
		"429 Too Many Requests - Server message: toomanyrequests: You have reached your pull rate limit.": RateLimited,
		"dial tcp 192.0.2.1:443: i/o timeout": RegistryFailing,
		"a:2: not found":                      ImageUnusable,
	} {
		waiting := &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: preamble + cause}
		pod := reducePod(&corev1.Pod{Status: corev1.PodStatus{
			ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: waiting}}},
		}})
		if pod.Pull != want || !strings.HasSuffix(pod.Detail, cause) || len(pod.Detail) > len(preamble) {
			t.Errorf("got cause %d and %q, want %d and %q", pod.Pull, pod.Detail, want, cause)
		}
	}
}

func TestANodeThatShutsDownIsLeaving(t *testing.T) {
	for message, want := range map[string]bool{
		"node is shutting down":                        true,
		"[PLEG is not healthy, node is shutting down]": true,
		"PLEG is not healthy":                          false,
	} {
		object, err := kube.Parse([]byte(`{"metadata": {"name": "n"}, "status": {"nodeInfo": {"bootID": "b"},
			"conditions": [{"type": "Ready", "status": "False", "message": "` + message + `"}]}}`))
		if err != nil {
			t.Fatal(err)
		}
		if node, _ := KeepNode(object); node.Leaving != want || node.ShuttingDown != want || node.BootID != "b" {
			t.Errorf("%s: got %+v", message, node)
		}
	}
}

func TestARefusalLeavesOutTheNameOfThePod(t *testing.T) {
	earlier := &corev1.Event{Message: "Error creating: earlier"}
	const forbidden = `Error creating: pods "a-" is forbidden: `
	const denied = `admission webhook "w" denied the request: no`
	for message, want := range map[string]string{
		`Error creating: pods "a-x7k2p" is forbidden: exceeded quota: none`:  "exceeded quota: none",
		"(combined from similar events): " + forbidden + "pod rejected: why": "pod rejected: why",
		"Error creating: " + denied:                                          denied,
	} {
		latest := &corev1.Event{Message: message, LastTimestamp: metav1.NewTime(time.Unix(1e9, 0))}
		if got := LatestRefusal([]*corev1.Event{latest, earlier}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
