package member

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/assignment"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
)

const drainPoll = 300 * time.Millisecond

// drain lets the pods of deleted copies shut down with their config and rights in place.
type drain struct {
	pods  []Search
	until time.Time
}

func decideRemoval(s *Snapshot, state State) Decision {
	d, main := Decision{State: state, Action: Wait}, s.main()
	if main.Ours() && d.State.Installed.Revision() == "" {
		d.State.Installed = d.State.Installed.After(assignment.CopyFound(main.Marks.Revision))
	}
	if s.Assignment.Directive.ReadOnly || !state.writable() {
		return d
	}
	// A copy that someone has taken over by hand still needs its dependencies.
	takenOver := main.Object != nil && drift.Read(main.Object).Fleet == "" && d.State.Installed.Any()
	d.Action, d.Orphan = Remove, takenOver || s.Assignment.Directive.Remove == v1alpha1.DeletionOrphan
	if d.Orphan {
		d.State.drain = drain{}
	} else if slices.ContainsFunc(s.Copies, Copy.Ours) {
		d.State.drain, d.Err = drainOf(s)
	}
	return d
}

func drainOf(s *Snapshot) (drain, error) {
	var d drain
	for _, c := range s.Copies {
		if !c.Ours() {
			continue
		}
		ds, err := kube.As[appsv1.DaemonSet](c.Object)
		if err != nil {
			return drain{}, err
		}
		// A pod on a dead node never ends, so the wait is bounded.
		pod := ds.Spec.Template.Spec
		grace := ptr.Deref(pod.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		if until := s.Now.Add(time.Duration(min(grace, 3600)+5) * time.Second); until.After(d.until) {
			d.until = until
		}
		d.pods = append(d.pods, Search{
			Resource: kube.Pods, Namespace: ds.Namespace, LabelSelector: metav1.FormatLabelSelector(ds.Spec.Selector),
			Match: func(pod *kube.Object) bool { return controllerOf(pod) == c.Ref },
		})
	}
	return d, nil
}

// CopiesReleased records that the copies are deleted or orphaned. It returns
// the searches for pods that keep the dependencies from going yet.
func CopiesReleased(s *Snapshot) (State, []Search) {
	state := s.State
	state.Installed = state.Installed.After(assignment.CopyReleased)
	if !s.Now.Before(state.drain.until) {
		return state, nil
	}
	return state, state.drain.pods
}

// Draining records that such a pod is left.
func Draining(s *Snapshot) State {
	state := s.State
	state.replanAt = s.Now.Add(drainPoll)
	return state
}

// Removed records that the last dependency is released.
func (s State) Removed() State {
	s.Installed = s.Installed.After(assignment.Emptied)
	return s
}
