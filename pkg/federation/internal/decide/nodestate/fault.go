package nodestate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Fault is a state that a pod is not expected to leave by itself.
type Fault int

// The faults. The zero value is none.
const (
	CannotPull Fault = iota + 1
	Crashing
)

// RepeatedCrashes is how many crashes are no accident. Agents often exit once
// or twice while what they depend on starts.
const RepeatedCrashes = 3

const (
	// stableRun is how long a container must run for the kubelet to forget its crashes.
	stableRun = 10 * time.Minute
	maxDetail = 300
)

var pullFailures = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull",
	"ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
}

// noteContainer adds one container's status. The first fault is kept. An init
// container that has done its work is not mayFail.
func (p *Pod) noteContainer(s corev1.ContainerStatus, mayFail bool) {
	ended := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
	p.Started = p.Started || s.State.Running != nil || ended != nil
	p.Restarts += s.RestartCount
	if last := s.LastTerminationState.Terminated; last != nil && !last.FinishedAt.Time.Before(p.CrashedAt) {
		p.LastCrash, p.CrashedAt = crashText(s.Name, last, s.State.Waiting), last.FinishedAt.Time
	}
	// A sidecar is an init container that can crash while the pod still reads as ready.
	if p.Fault != 0 || (!mayFail && s.State.Waiting == nil) {
		return
	}
	waiting := s.State.Waiting
	switch {
	case waiting != nil && slices.Contains(pullFailures, waiting.Reason):
		p.Fault, p.Detail = CannotPull, explain(waiting.Reason, waiting.Message)
	case isDown(s) && s.RestartCount+1 >= RepeatedCrashes:
		p.Fault, p.Detail = Crashing, crashText(s.Name, ended, waiting)
	case waiting != nil && waiting.Message != "" && p.Detail == "":
		p.Detail = explain(waiting.Reason, waiting.Message)
	}
}

// isDown is true between the crashes of a loop. The restart count alone says
// nothing, since it covers the pod's whole life.
func isDown(s corev1.ContainerStatus) bool {
	if ended := s.State.Terminated; ended != nil {
		return ended.ExitCode != 0 && ended.FinishedAt.Sub(ended.StartedAt.Time) < stableRun
	}
	return s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff"
}

func succeeded(ended *corev1.ContainerStateTerminated) bool {
	return ended != nil && ended.ExitCode == 0
}

// crashText prefers how the container ended to the back-off message, which
// hides the cause and changes with every delay.
func crashText(container string, ended *corev1.ContainerStateTerminated, waiting *corev1.ContainerStateWaiting) string {
	text := "container " + container + " keeps crashing"
	switch {
	case ended != nil:
		return explain(fmt.Sprintf("%s with exit code %d", text, ended.ExitCode), explain(ended.Reason, ended.Message))
	case waiting != nil:
		return explain(text, waiting.Message)
	}
	return text
}

func explain(reason, message string) string {
	message = strings.TrimSpace(message)
	if len(message) > maxDetail {
		message = strings.ToValidUTF8(message[:maxDetail], "") + "..."
	}
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}
