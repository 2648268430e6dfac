package member

import (
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

func TestARefusalThatAStartingServerGivesIsBelievedOnceItLasts(t *testing.T) {
	forbidden := func(text string) error {
		return fmt.Errorf("cannot read it: %w", apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "a", errors.New(text)))
	}
	denied := forbidden(`User "fleet" cannot watch resource "daemonsets" in API group "apps" at the cluster scope`)
	var grace forbiddenGrace
	now := time.Now()
	for i, step := range []struct {
		after time.Duration
		err   error
		want  string
	}{
		{0, denied, v1alpha1.ReasonRetrying},
		{time.Second, forbidden("not yet ready to handle request"), v1alpha1.ReasonRetrying},
		{time.Second, forbidden(`user "fleet" is attempting to grant RBAC permissions not currently held`), v1alpha1.ReasonRetrying},
		{startupGrace - 2*time.Second, denied, v1alpha1.ReasonRejected},
		{time.Hour, denied, v1alpha1.ReasonRejected},
		{0, nil, ""},
		{time.Hour, denied, v1alpha1.ReasonRetrying},
		{0, forbidden("exceeded quota: agents"), v1alpha1.ReasonRejected},
	} {
		now = now.Add(step.after)
		var why cause.Cause
		grace, why = grace.classify(step.err, now)
		if got := why.Reason; got != step.want {
			t.Errorf("step %d, %v: got %q, want %q", i, step.err, got, step.want)
		}
	}
}
