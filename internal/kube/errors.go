package kube

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// ErrNotKubernetes marks a successful reply that no API server would give,
// such as a login page.
var ErrNotKubernetes = errors.New("the reply is not from a Kubernetes API server")

const maxErrorBytes = 256 << 10

type absentError struct{ *apierrors.StatusError }

func (e absentError) Unwrap() error { return e.StatusError }

// IsAbsent reports whether an API server said that the very object which the
// call named does not exist. apierrors.IsNotFound is also true of a proxy's
// 404 page, a missing resource type and a create in a missing namespace, so it
// must not decide that something is gone.
func IsAbsent(err error) bool {
	var absent absentError
	return errors.As(err, &absent)
}

// IsNamespaceAbsent reports whether a call failed because its namespace does not exist.
func IsNamespaceAbsent(err error) bool {
	var failure *apierrors.StatusError
	if !errors.As(err, &failure) || !apierrors.IsNotFound(failure) {
		return false
	}
	details := failure.ErrStatus.Details
	return details != nil && details.Group == "" && details.Kind == Namespaces.Plural && details.Name != ""
}

type unservedError struct {
	*apierrors.StatusError
	res Resource
}

func (e unservedError) Unwrap() error { return e.StatusError }

// Unserved returns the resource of a call that met a 404 about neither its object
// nor its namespace. A missing CRD gives that, but so does a proxy.
func Unserved(err error) (Resource, bool) {
	unserved, ok := errors.AsType[unservedError](err)
	return unserved.res, ok
}

// replyError describes a reply that is not a success.
func replyError(req *request, resp *http.Response) error {
	switch failure := statusOf(req, resp); {
	case resp.StatusCode != http.StatusNotFound:
		return failure
	case namesTarget(failure.ErrStatus, req):
		return absentError{failure}
	case IsNamespaceAbsent(failure):
		return failure
	default:
		return unservedError{failure, req.res}
	}
}

// statusOf leaves out a body that is not a Status: error pages of proxies can echo the request's headers.
func statusOf(req *request, resp *http.Response) *apierrors.StatusError {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // A cut body leaves the code to go by.
	failure := decodeStatus(body)
	if failure == nil {
		failure = apierrors.NewGenericServerResponse(resp.StatusCode, req.method, groupResource(req.res),
			"", "", 0, false)
		failure.ErrStatus.Details = nil
		failure.ErrStatus.Message = fmt.Sprintf("%s %s: the server answered %d %s",
			req.method, req.path, resp.StatusCode, http.StatusText(resp.StatusCode))
		return failure
	}
	if failure.ErrStatus.Code == 0 {
		failure.ErrStatus.Code = int32(resp.StatusCode)
	}
	return failure
}

func decodeStatus(body []byte) *apierrors.StatusError {
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || (status.Kind != "Status" && status.Status != metav1.StatusFailure) {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: status}
}

func namesTarget(status metav1.Status, req *request) bool {
	details := status.Details
	if status.Reason != metav1.StatusReasonNotFound || details == nil || req.name == "" {
		return false
	}
	return details.Name == req.name && details.Kind == req.res.Plural && details.Group == req.res.Group &&
		saysObjectNotFound(status, req.res, req.name)
}

// eventError describes the object of a watch's ERROR event.
func eventError(o *Object) *apierrors.StatusError {
	if failure := decodeStatus(o.JSON()); failure != nil {
		return failure
	}
	status := metav1.Status{Code: http.StatusInternalServerError, Message: "the watch reported an error"}
	return &apierrors.StatusError{ErrStatus: status}
}
