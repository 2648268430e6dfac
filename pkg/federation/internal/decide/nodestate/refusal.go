package nodestate

import (
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// refusalPreamble ends with the name of the refused pod, which differs in every attempt.
var refusalPreamble = regexp.MustCompile(`^.*?Error creating: ([Pp]ods? "[^"]*" is \w+: )?`)

// LatestRefusal returns the API server's words in the latest of a DaemonSet's FailedCreate events.
func LatestRefusal(events []*corev1.Event) string {
	var latest time.Time
	var message string
	for _, event := range events {
		if !event.LastTimestamp.Time.Before(latest) {
			latest, message = event.LastTimestamp.Time, event.Message
		}
	}
	return Abridge(refusalPreamble.ReplaceAllString(message, ""))
}
