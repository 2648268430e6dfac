// Package cause carries the reason of a failure to the place that reports it.
package cause

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// Cause is a reason, as status names it, and its message. The zero value is no cause.
type Cause struct {
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// New formats a cause.
func New(reason, format string, args ...any) Cause {
	return Cause{reason, fmt.Sprintf(format, args...)}
}

func (c Cause) Error() string { return c.Message }

// None reports whether nothing is wrong.
func (c Cause) None() bool { return c.Reason == "" }

// Final reports whether the cause lasts until someone changes something. Only
// such a cause fails a rollout before its deadline.
func (c Cause) Final() bool {
	switch c.Reason {
	case v1alpha1.ReasonConflict, v1alpha1.ReasonSelectorImmutable, v1alpha1.ReasonRejected,
		v1alpha1.ReasonInvalidOverride, v1alpha1.ReasonContested, v1alpha1.ReasonNoHoldImage:
		return true
	}
	return false
}

// Blameless reports whether the cluster could take no revision at all, so that its refusal says nothing about one.
func (c Cause) Blameless() bool { return c.Reason == v1alpha1.ReasonNamespaceTerminating }

// Of classifies an error from a member.
func Of(err error) Cause {
	if err == nil {
		return Cause{}
	}
	if known, ok := errors.AsType[Cause](err); ok {
		return known
	}
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return Cause{v1alpha1.ReasonNamespaceTerminating, err.Error()}
	}
	if meta.IsNoMatchError(err) || isRefusal(err) {
		return Cause{v1alpha1.ReasonRejected, err.Error()}
	}
	return Cause{v1alpha1.ReasonRetrying, err.Error()}
}

func isRefusal(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	switch status.Status().Code {
	case 400, 403, 413, 422: // Bad request, forbidden, too large and invalid.
		return true
	}
	return false
}

// And adds the message of another cause, unless it says that already. If c is no cause, it returns the other.
func (c Cause) And(other Cause) Cause {
	switch {
	case c.None():
		return other
	case !strings.Contains(c.Message, other.Message):
		c.Message += "; " + other.Message
	}
	return c
}
