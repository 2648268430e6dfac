package nodestate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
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

// StableRun is how long a container must run for the kubelet to forget its crashes.
const StableRun = 10 * time.Minute

// A long message keeps this many bytes of its start and of its end.
const detailHead, detailTail = 140, 260

// restartWaits are the reasons for which a container that has ended waits to run again.
var restartWaits = []string{"CrashLoopBackOff", "RunContainerError", "PreStartHookError", "PostStartHookError"}

var pullFailures = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull",
	"ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
}

// noteContainer adds one container's status. The first fault is kept. An init
// container that has done its work is not mayFail.
func (p *Pod) noteContainer(s corev1.ContainerStatus, mayFail bool) {
	ended := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
	p.Started = p.Started || s.State.Running != nil || ended != nil
	p.noteRuns(s)
	// A sidecar is an init container that can crash while the pod still reads as ready.
	if p.Fault != 0 || (!mayFail && s.State.Waiting == nil) {
		return
	}
	waiting := s.State.Waiting
	switch {
	case waiting != nil && slices.Contains(pullFailures, waiting.Reason):
		p.Fault, p.Detail = CannotPull, explain(waiting.Reason, waiting.Message)
		p.Pull = CauseOfPull(waiting.Reason + ": " + waiting.Message)
	case isDown(s) && s.RestartCount+1 >= RepeatedCrashes:
		p.Fault, p.Detail = Crashing, crashText(s.Name, ended, waiting)
	case waiting != nil && waiting.Message != "" && p.Detail == "":
		p.Detail = explain(waiting.Reason, waiting.Message)
	}
}

// noteRuns records when a container started, and how its latest run ended.
func (p *Pod) noteRuns(s corev1.ContainerStatus) {
	p.Restarts = max(p.Restarts, s.RestartCount)
	if running := s.State.Running; running != nil && s.RestartCount == 0 && running.StartedAt.After(p.Began) {
		p.Began = running.StartedAt.Time
	}
	last, run := s.LastTerminationState.Terminated, s.RestartCount
	if s.State.Running == nil {
		// The count rises only when the next run starts.
		run++
	}
	if ended := s.State.Terminated; ended != nil {
		if succeeded(ended) {
			// An init container has done its work, whatever happened before.
			return
		}
		last = ended
	}
	switch {
	case last == nil:
	case interrupted(last):
		p.InterruptedRun = max(p.InterruptedRun, run)
	case !last.FinishedAt.Time.Before(p.CrashedAt):
		p.LastCrash, p.CrashedAt = exitText("container "+s.Name+" ended", last), last.FinishedAt.Time
	}
}

// interrupted is true of a run whose end nobody saw. After a reboot, containerd reports the first
// reason for each container, and the kubelet the second for those that the runtime has lost.
func interrupted(ended *corev1.ContainerStateTerminated) bool {
	return ended.Reason == "Unknown" || ended.Reason == "ContainerStatusUnknown"
}

// isDown is true between the crashes of a loop. The restart count alone says
// nothing, since it covers the pod's whole life.
func isDown(s corev1.ContainerStatus) bool {
	if ended := s.State.Terminated; ended != nil {
		return ended.ExitCode != 0 && endedEarly(ended)
	}
	last := s.LastTerminationState.Terminated
	return s.State.Waiting != nil && slices.Contains(restartWaits, s.State.Waiting.Reason) &&
		(last == nil || endedEarly(last))
}

// endedEarly is true of a run that crashed before it was stable. One that could not start has the start time 1970.
func endedEarly(ended *corev1.ContainerStateTerminated) bool {
	neverStarted := ended.StartedAt.Unix() <= 0
	return !interrupted(ended) && (neverStarted || ended.FinishedAt.Sub(ended.StartedAt.Time) < StableRun)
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
		return exitText(text, ended)
	case waiting != nil:
		return explain(text, waiting.Message)
	}
	return text
}

func exitText(subject string, ended *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("%s with exit code %s", subject,
		explain(strconv.Itoa(int(ended.ExitCode)), explain(ended.Reason, ended.Message)))
}

// Abridge cuts the middle out of a long message. Its end stays, since a chain of errors ends with the cause.
func Abridge(message string) string {
	message = strings.TrimSpace(message)
	if len(message) <= detailHead+detailTail {
		return message
	}
	return strings.ToValidUTF8(message[:detailHead]+"..."+message[len(message)-detailTail:], "")
}

func explain(reason, message string) string {
	message = Abridge(message)
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}
