package propagation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/golang/glog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/phrase"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/status"
)

// maxEventMessage is the limit of the events API.
const maxEventMessage = 1024

// eventLog is what has been said in Events about one Propagation and its base.
type eventLog struct {
	// counts holds how often each Event has been sent, by its name.
	counts map[string]int32
	// warned is the status whose warnings have been sent.
	warned v1alpha1.PropagationStatus
}

var writeEvents = map[plan.Op]struct{ reason, verb string }{
	plan.Create: {v1alpha1.EventCreateInCluster, "Created"},
	plan.Update: {v1alpha1.EventUpdateInCluster, "Updated"},
	plan.Delete: {v1alpha1.EventDeleteInCluster, "Deleted"},
}

func (r *reconcile) sendWriteEvents(ctx context.Context) {
	writes := r.state.inbox.takeWrites()
	for _, op := range slices.Sorted(maps.Keys(writes)) {
		event := writeEvents[op]
		message := fmt.Sprintf("%s objects in %s", event.verb, status.List(sets.List(writes[op])))
		r.sendEvent(ctx, kube.Propagations, &r.state.object.ObjectMeta, corev1.EventTypeNormal, event.reason, message)
		r.state.lastStatus = r.now
	}
}

func (r *reconcile) sendWarnings(ctx context.Context, base *kube.Object) {
	object := r.state.object
	for reason, message := range status.NewWarnings(r.state.events.warned, object, base) {
		r.sendEvent(ctx, kube.Propagations, &object.ObjectMeta, corev1.EventTypeWarning, reason, message)
		if base != nil {
			r.sendEvent(ctx, kube.DaemonSets, &base.ObjectMeta, corev1.EventTypeWarning, reason, message)
		}
	}
	r.state.events.warned = object.Status
}

// sendEvent keeps one Event per object and reason, however large the fleet is. Events are best effort.
func (r *reconcile) sendEvent(
	ctx context.Context, res kube.Resource, object *metav1.ObjectMeta, eventType, reason, message string,
) {
	name, log := "daemonfleet."+digest.Of([]string{string(object.UID), reason})[:20], &r.state.events
	if log.counts == nil {
		log.counts = map[string]int32{}
	}
	log.counts[name]++
	event := &corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: kube.Events.APIVersion(), Kind: kube.Events.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: object.Namespace},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: res.APIVersion(), Kind: res.Kind,
			Namespace: object.Namespace, Name: object.Name, UID: object.UID,
		},
		Type: eventType, Reason: reason, Message: phrase.Line(message, maxEventMessage),
		Source: corev1.EventSource{Component: kube.FieldManager},
		Count:  log.counts[name], FirstTimestamp: object.CreationTimestamp, LastTimestamp: metav1.NewTime(r.now),
	}
	if event.Count == 1 {
		event.FirstTimestamp = event.LastTimestamp
	}
	if err := r.controller.host.WriteEvent(ctx, event); err != nil {
		glog.V(1).Infof("Propagation %s: dropping the event %s: %v", r.state.key, reason, err)
	}
}
