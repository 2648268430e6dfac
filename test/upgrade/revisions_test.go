package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

// waitDisowned waits until no revision has the owner reference that the release gave it.
// With one, a foreground deletion would take the history, and an orphaning one would hang.
func waitDisowned(e *harness.Env) {
	e.T.Helper()
	e.Eventually("the revisions have no owner", func() (err error) {
		for _, r := range list(e, e.Host, revisions, v1alpha1.LabelRevisionOf) {
			err = errors.Join(err, harness.Expect(len(r.GetOwnerReferences()) == 0, "%s has one", r.GetName()))
		}
		return err
	})
}

// rollBackToTheRelease sends a crashing image to agents whose last good revision the release has stored.
func rollBackToTheRelease(e *harness.Env) {
	canary, prod := e.Members[0], e.Members[1]
	good := map[string]string{"rolled-back": "1", "tuned-rolled-back": "1", "tuned-in-waves": "2"}
	since := time.Now()
	for name := range good {
		e.SetImage(name, "example.com/agent:3-crash")
	}
	e.SetImage("tuned", "example.com/agent:3")
	for name, version := range good {
		e.WaitPhase(name, v1alpha1.PhaseRolledBack)
		waitRunning(e, name, version, canary, prod)
		tried, spread := canary.ImageChanges(name, since), prod.ImageChanges(name, since)
		e.Must(harness.Expect(len(tried) == 2 && len(spread) == 0,
			"of %s, the canary was sent %v and production %v", name, tried, spread))
	}
	e.WaitReady("tuned")
	for _, name := range tuned {
		for _, m := range e.Members {
			ds, err := m.DaemonSet(name)
			e.Must(err)
			memory := ds.Spec.Template.Spec.Containers[0].Resources.Requests.Memory()
			e.Must(harness.Expect(memory.Equal(tunedMemory), "%s in %s requests %s", name, m.Name, memory))
		}
	}
}

// orphan deletes a Propagation with --cascade=orphan, which must end and leave the agent running, without marks.
func orphan(e *harness.Env) {
	const name = "orphaned"
	pods := map[string][]types.UID{}
	for _, m := range e.Members {
		pods[m.Name] = m.PodUIDs(name)
	}
	since := time.Now()
	e.Host.Kubectl("delete", "propagation", name, "--cascade=orphan", "--wait=false").OK()
	e.WaitDeleted(name)
	for _, m := range e.Members {
		for _, object := range []runtime.Object{
			&appsv1.DaemonSet{ObjectMeta: e.Meta(name)}, &corev1.ConfigMap{ObjectMeta: e.Meta(name)},
			&corev1.Secret{ObjectMeta: e.Meta(name)}, &corev1.ServiceAccount{ObjectMeta: e.Meta(name)},
		} {
			e.Must(m.Get(object))
			marks := fmt.Sprint(object.(metav1.Object).GetLabels(), object.(metav1.Object).GetAnnotations())
			marked := strings.Contains(marks, "daemonfleet.io")
			e.Must(harness.Expect(!marked, "a %T in %s has %s", object, m.Name, marks))
		}
		deletions := m.Writes().Since(since).Verb("delete", "deletecollection")
		e.Must(errors.Join(
			harness.Expect(len(deletions) == 0, "in %s:%s", m.Name, deletions),
			harness.Expect(slices.Equal(m.PodUIDs(name), pods[m.Name]), "a pod in %s was replaced", m.Name),
		))
	}
}
