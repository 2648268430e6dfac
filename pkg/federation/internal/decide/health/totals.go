package health

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/memo"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// totals are the counts in a DaemonSet's status. The zero value stands for none.
type totals struct {
	known                                         bool
	desired, updated, ready, available, misplaced int32
}

func totalsOf(s appsv1.DaemonSetStatus) totals {
	return totals{
		known:     true,
		desired:   s.DesiredNumberScheduled,
		updated:   s.UpdatedNumberScheduled,
		ready:     s.NumberReady,
		available: s.NumberAvailable,
		misplaced: s.NumberMisscheduled,
	}
}

// specs saves decoding the same spec at each event, and for each member.
var specs memo.Memo[appsv1.DaemonSetSpec]

func decode(object *kube.Object) (ds *appsv1.DaemonSet, err error) {
	ds = &appsv1.DaemonSet{TypeMeta: object.TypeMeta, ObjectMeta: object.ObjectMeta}
	if status := object.Field("status"); status != nil {
		if err := kjson.Unmarshal(status, &ds.Status); err != nil {
			return nil, fmt.Errorf("decoding the status of DaemonSet %s: %w", object.Name, err)
		}
	}
	ds.Spec, err = kube.SharedField(object, "spec", &specs)
	return ds, err
}

// observed reports whether the status is about the present spec.
func observed(ds *appsv1.DaemonSet) bool { return ds.Status.ObservedGeneration >= ds.Generation }

func complete(s appsv1.DaemonSetStatus) bool {
	return s.UpdatedNumberScheduled >= s.DesiredNumberScheduled && s.NumberAvailable >= s.DesiredNumberScheduled
}

func onDelete(ds *appsv1.DaemonSet) bool {
	return ds.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
}

// judgeTotals says what the DaemonSet's own status can. It never fails a
// template, and is Progressing where only pods and nodes could tell more.
func judgeTotals(ds *appsv1.DaemonSet, policy Policy) Verdict {
	s := ds.Status
	v := Verdict{Reason: v1alpha1.ReasonProgressing, Desired: s.DesiredNumberScheduled, Ready: s.NumberReady}
	if !observed(ds) {
		v.Message = "the cluster's DaemonSet controller has not seen the change yet"
		return v
	}
	old := s.CurrentNumberScheduled - s.UpdatedNumberScheduled
	v.Updated = s.UpdatedNumberScheduled
	v.NoOldPods = old <= 0 && s.NumberMisscheduled == 0
	v.Progress = int(v.Updated + max(v.Updated-(v.Desired-s.NumberAvailable), 0))
	switch {
	case v.Desired == 0:
		return v.with(NoEvidence, v1alpha1.ReasonNoEligibleNodes, noEligibleNodes)
	case complete(s):
		return v.with(Passed, "", "")
	case onDelete(ds) && policy.PodOrder == nil && old > 0 && s.NumberAvailable >= v.Desired:
		return v.with(Blocked, v1alpha1.ReasonOldPods, oldPodsMessage(int(old)))
	}
	v.Message = fmt.Sprintf("%d of %d nodes are updated, %d ready", v.Updated, v.Desired, v.Ready)
	return v
}
