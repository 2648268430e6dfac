package propagation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/golang/glog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/phrase"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/status"
)

// maxEventMessage is the limit of the events API.
const maxEventMessage = 1024

// eventKey names one Event. An object has one per reason, however large the fleet is.
type eventKey struct {
	object types.UID
	reason string
}

var writeEvents = map[plan.Op]struct{ reason, verb string }{
	plan.Create: {v1alpha1.EventCreateInCluster, "Created"},
	plan.Update: {v1alpha1.EventUpdateInCluster, "Updated"},
	plan.Delete: {v1alpha1.EventDeleteInCluster, "Deleted"},
}

func (p *pass) sendWriteEvents(ctx context.Context) {
	for _, op := range slices.Sorted(maps.Keys(p.reporting.writes)) {
		event := writeEvents[op]
		p.sendEvent(ctx, kube.Propagations, &p.prop.ObjectMeta, corev1.EventTypeNormal, event.reason,
			fmt.Sprintf("%s objects in %s", event.verb, status.List(sets.List(p.reporting.writes[op]))))
	}
	p.reporting.writes = nil
}

// sendWarnings tells of what is wrong in status and was not before.
func (p *pass) sendWarnings(ctx context.Context) {
	before, now := p.reporting.warned, &p.prop.Status
	p.reporting.warned = now
	fresh := warnings(now)
	for reason, message := range warnings(before) {
		if fresh[reason] == message {
			delete(fresh, reason)
		}
	}
	changed := before.Revision != now.Revision || before.ObservedGeneration != now.ObservedGeneration || before.SourceGeneration != now.SourceGeneration
	if r := p.prop.Spec.Rollout; changed && r != nil && len(r.Waves) > 0 && p.base != nil && !render.IsTemplateOnly(p.base) {
		fresh[v1alpha1.EventLiveBase] = fmt.Sprintf(
			"The base runs on the host, which therefore changes before the first wave; give it the node selector %s: \"true\"", v1alpha1.LabelTemplateOnly)
	}
	for reason, message := range fresh {
		p.sendEvent(ctx, kube.Propagations, &p.prop.ObjectMeta, corev1.EventTypeWarning, reason, message)
		if p.base != nil {
			p.sendEvent(ctx, kube.DaemonSets, &p.base.ObjectMeta, corev1.EventTypeWarning, reason, message)
		}
	}
}

func warnings(s *v1alpha1.PropagationStatus) map[string]string {
	found := map[string]string{}
	var failed []v1alpha1.ClusterStatus
	for _, c := range s.Clusters {
		if c.State == v1alpha1.StateFailed || (c.State == v1alpha1.StatePending && c.Reason == v1alpha1.ReasonDependencyMissing) {
			failed = append(failed, c)
		}
	}
	if len(failed) > 0 {
		first := failed[0]
		found[v1alpha1.EventUpdateInClusterFailed] = fmt.Sprintf("Failed in %d of %d clusters; in %s: %s: %s",
			len(failed), len(s.Clusters), first.Name, first.Reason, first.Message)
	}
	if s.Rollout != nil && s.Summary != nil && s.Summary.Clusters > 0 {
		if i := slices.IndexFunc(s.Rollout.Waves, func(w v1alpha1.WaveStatus) bool { return w.Clusters == 0 }); i >= 0 {
			found[v1alpha1.EventEmptyWave] = fmt.Sprintf("Wave %s has no cluster, so it passes at once; check its clusterSelector", s.Rollout.Waves[i].Name)
		}
	}
	stalled := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionStalled)
	if stalled != nil && stalled.Status == metav1.ConditionTrue && (len(failed) == 0 || stalled.Reason != failed[0].Reason) {
		found[stalled.Reason] = stalled.Message
	}
	return found
}

// sendEvent creates or updates an Event in one request. Events are best effort.
func (p *pass) sendEvent(ctx context.Context, res kube.Resource, object *metav1.ObjectMeta, kind, reason, message string) {
	key := eventKey{object.UID, reason}
	if p.reporting.counts == nil {
		p.reporting.counts = map[eventKey]int32{}
	}
	p.reporting.counts[key]++
	name := "daemonfleet." + digest.Of([]string{string(object.UID), reason})[:20]
	event := corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: kube.Events.APIVersion(), Kind: kube.Events.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: object.Namespace},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: res.APIVersion(), Kind: res.Kind, Namespace: object.Namespace, Name: object.Name, UID: object.UID,
		},
		Type: kind, Reason: reason, Message: phrase.Line(message, maxEventMessage),
		Source: corev1.EventSource{Component: kube.FieldManager},
		Count:  p.reporting.counts[key], FirstTimestamp: object.CreationTimestamp, LastTimestamp: metav1.NewTime(p.now),
	}
	if event.Count == 1 {
		event.FirstTimestamp = event.LastTimestamp
	}
	if _, err := p.host.Patch(ctx, kube.Events, object.Namespace, name, types.ApplyPatchType, digest.JSON(event), kube.WriteOptions{Force: true}); err != nil {
		glog.V(1).Infof("Propagation %s: dropping the event %s: %v", p.key, reason, err)
	}
}
