package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// waitHistory waits until the host stores a number of revisions of a Propagation, and returns them.
func waitHistory(e *harness.Env, name string, count int) (revisions []appsv1.ControllerRevision) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("%s has %d revisions", name, count), func() (err error) {
		revisions, err = historyOf(e, name)
		return errors.Join(err, harness.Expect(len(revisions) == count, "it has %d", len(revisions)))
	})
	return revisions
}

func historyOf(e *harness.Env, name string) ([]appsv1.ControllerRevision, error) {
	list, err := e.Host.Client.AppsV1().ControllerRevisions(e.Namespace).List(e.Ctx,
		metav1.ListOptions{LabelSelector: v1alpha1.LabelRevisionOf + "=" + name})
	return list.Items, err
}

// storeAsReleased replaces a revision by one with unsorted keys and the Propagation for its controller.
func storeAsReleased(e *harness.Env, p *v1alpha1.Propagation, revision appsv1.ControllerRevision) {
	e.T.Helper()
	var fields map[string]json.RawMessage
	e.Must(json.Unmarshal(revision.Data.Raw, &fields))
	pairs := [][]byte{fmt.Appendf(nil, `"format":%s`, fields["format"])}
	delete(fields, "format")
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		pairs = append(pairs, fmt.Appendf(nil, "%q:%s", key, fields[key]))
	}
	revision.Data.Raw = fmt.Appendf(nil, "{%s}", bytes.Join(pairs, []byte(",")))
	revision.ObjectMeta = metav1.ObjectMeta{
		Name: revision.Name, Labels: revision.Labels, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: p.APIVersion, Kind: p.Kind, Name: p.Name, UID: p.UID, Controller: new(true)},
		},
	}
	client := e.Host.Client.AppsV1().ControllerRevisions(e.Namespace)
	e.Must(client.Delete(e.Ctx, revision.Name, metav1.DeleteOptions{}))
	stored, err := client.Create(e.Ctx, &revision, metav1.CreateOptions{})
	e.Must(err)
	e.Must(harness.Expect(bytes.HasPrefix(stored.Data.Raw, []byte(`{"format"`)), "the host sorted %s", stored.Data.Raw))
}

func TestRemovalWithCascadeOrphanLeavesTheCopies(t *testing.T) {
	for name, released := range map[string]bool{"own revisions": false, "revisions of the release": true} {
		t.Run(name, func(t *testing.T) {
			e := harness.Start(t, harness.Options{Members: 1, Nodes: 1})
			m, config := e.Members[0], settingsOf(e, "info")
			e.Host.Apply(config)
			e.Propagate(agentWithSettings(e, "agent", agentV1))
			p := e.WaitReady("agent")
			pods, revisions := m.PodUIDs("agent"), waitHistory(e, "agent", 1)
			if released {
				e.Controller.Kill()
				storeAsReleased(e, p, revisions[0])
			}

			e.Host.Kubectl("delete", "propagation", "agent", "--cascade=orphan", "--wait=false").OK()
			if released {
				e.Controller.Restart()
			}
			e.Eventually("the copy is left without marks", func() error {
				if m.NoDaemonSet("agent") == nil {
					t.Fatal("the copy was deleted")
				}
				return noMarks(m, fleetMarks, []runtime.Object{&appsv1.DaemonSet{ObjectMeta: e.Meta("agent")}, config})
			})
			e.WaitDeleted("agent")
			e.Must(podsKept(e, m, "agent", pods))
		})
	}
}

func TestRemovalInTheForegroundKeepsTheHistoryWhileHeld(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 2})
	e.Propagate(e.NewDaemonSet("agent", agentV1), e.SpecYAML("maxRemovals: 0"))
	e.WaitSynced("agent")
	waitHistory(e, "agent", 1)
	e.SetImage("agent", agentV2)
	e.WaitSynced("agent")
	waitHistory(e, "agent", 2)

	e.Host.Kubectl("delete", "propagation", "agent", "--cascade=foreground", "--wait=false").OK()
	brakeWaitHeld(e, "agent", 2)
	e.Eventually("the garbage collector is done with the Propagation", func() error {
		p, err := e.Propagation("agent")
		waits := slices.Contains(p.Finalizers, metav1.FinalizerDeleteDependents)
		return errors.Join(err, harness.Expect(!waits, "its finalizers are %v", p.Finalizers))
	})
	e.Consistently("the history stays", time.Second, func() error {
		revisions, err := historyOf(e, "agent")
		return errors.Join(err, harness.Expect(len(revisions) == 2, "%d revisions are left", len(revisions)))
	})

	e.CLI("rollout", "approve", "agent", "--removals").OK()
	e.WaitDeleted("agent")
	e.Must(errors.Join(e.Members[0].NoDaemonSet("agent"), e.Members[1].NoDaemonSet("agent")))
	waitHistory(e, "agent", 0)
}

func TestRemovalReachesACopyCreatedJustBeforeACrash(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 2})
	first, added := e.Members[0], e.Members[1]
	e.WaitConnected()
	e.Propagate(e.NewDaemonSet("agent", agentV1), func(spec *v1alpha1.PropagationSpec) {
		spec.Placement.Exclude = []string{added.Name}
	})
	e.WaitSynced("agent")

	// A controller that is killed here would take its request with it, so it is frozen until the copy exists.
	freeze := sync.OnceFunc(e.Controller.Freeze)
	e.Must(added.EnsureNamespace(e.Ctx, e.Namespace))
	added.Webhook("daemonsets", fleet.AdmitAs(func(*appsv1.DaemonSet) error {
		freeze()
		return nil
	}))
	e.EditPropagation("agent", func(p *v1alpha1.Propagation) { p.Spec.Placement.Exclude = nil })
	added.WaitImage("agent", agentV1)
	e.Controller.Kill()

	added.Proxy.Refuse()
	e.CLI("retire", "agent", "--wait=false").OK()
	e.Controller.Restart()
	first.WaitGone("agent")
	e.WaitRegistration(added.Name, false)
	e.Consistently("the Propagation waits for the copy", time.Second, func() error {
		_, err := e.Propagation("agent")
		return err
	})

	added.Heal()
	added.WaitGone("agent")
	e.WaitDeleted("agent")
}
