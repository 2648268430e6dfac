package nodestate

import (
	"regexp"
	"slices"
	"strings"
)

// PullCause says what a failed pull tells about the image.
type PullCause int

// The causes of a failed pull.
const (
	// ImageUnusable means that the image is missing, forbidden or malformed.
	ImageUnusable PullCause = iota
	// RegistryFailing may pass by itself, but a wrong host name looks the same.
	RegistryFailing
	// RateLimited says nothing about the image.
	RateLimited
	// CauseUnstated is the back-off of an older kubelet, whose message leaves out the error.
	CauseUnstated
)

var (
	rateLimits = []string{"qps exceeded", "toomanyrequests", "too many requests", "rate limit"}
	outages    = []string{
		"timeout", "deadline exceeded", "connection reset", "connection refused", "unexpected eof", "context canceled",
		"internal server error", "bad gateway", "service unavailable", "registryunavailable",
	}
	bareBackOff = regexp.MustCompile(`Back-off pulling image "[^"]*"$`)
)

// CauseOfPull classifies the kubelet's whole message, in which the cause comes last.
func CauseOfPull(message string) PullCause {
	lower := strings.ToLower(message)
	says := func(sign string) bool { return strings.Contains(lower, sign) }
	switch {
	case bareBackOff.MatchString(message):
		return CauseUnstated
	case slices.ContainsFunc(rateLimits, says):
		return RateLimited
	case slices.ContainsFunc(outages, says):
		return RegistryFailing
	}
	return ImageUnusable
}
