package propagation

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/placement"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/rollout"
)

const (
	defaultSettle   = 5 * time.Second
	defaultDeadline = 10 * time.Minute
)

// compiled is one generation of a Propagation's spec, with defaults filled in.
type compiled struct {
	generation int64
	// invalid is set if the spec has a fault that the schema cannot catch. Nothing is written then.
	invalid   cause.Cause
	namespace string
	placement placement.Placement
	waves     placement.Waves
	policy    plan.Policy
	rollout   rollout.Policy
	settle    time.Duration
}

func (t *tracker) compile() {
	if t.spec.generation == t.prop.Generation {
		return
	}
	spec := t.prop.Spec
	c := compiled{generation: t.prop.Generation, namespace: cmp.Or(spec.TargetNamespace, t.key.Namespace)}
	var errs [4]error
	c.placement, errs[0] = placement.Compile(spec.Placement)
	c.policy, errs[1] = plan.NewPolicy(spec)
	if r := spec.Rollout; r != nil {
		c.waves, errs[2] = placement.CompileWaves(r.Waves)
		c.rollout = rollout.Policy{
			Waves:    append(slices.Clone(r.Waves), v1alpha1.Wave{Name: v1alpha1.RemainingWave}),
			Deadline: ptr.Deref(r.ProgressDeadline, metav1.Duration{Duration: defaultDeadline}).Duration,
			Rollback: r.OnFailure == v1alpha1.FailureRollback,
		}
		if r.Settle != nil {
			c.settle = r.Settle.Duration
		} else if len(r.Waves) > 0 {
			c.settle = defaultSettle
		}
		if r.PodOrder != nil {
			_, first := placement.Optional(r.PodOrder.FirstNodes)
			_, last := placement.Optional(r.PodOrder.LastPods)
			errs[3] = cmp.Or(first, last)
		}
	}
	if err := cmp.Or(errs[:]...); err != nil {
		c.invalid = cause.Cause{Reason: v1alpha1.ReasonInvalidSpec, Message: err.Error()}
	}
	t.spec = c
}

// controls reads the annotations that steer the rollout of a revision.
func (t *tracker) controls(revision string) rollout.Controls {
	annotations := t.prop.Annotations
	c := rollout.Controls{
		Paused:   annotations[v1alpha1.AnnotationRolloutPaused] == "true" || t.prop.Spec.Suspend,
		Promoted: annotations[v1alpha1.AnnotationPromoted] == revision,
	}
	for approval := range strings.SplitSeq(annotations[v1alpha1.AnnotationApprovedWaves], ",") {
		if wave, ok := strings.CutPrefix(strings.TrimSpace(approval), revision+"/"); ok {
			c.Approved = append(c.Approved, wave)
		}
	}
	if text := annotations[v1alpha1.AnnotationRolloutRequest]; text == "" || json.Unmarshal([]byte(text), &c.Request) != nil {
		c.Request = v1alpha1.RolloutRequest{}
	}
	if to := c.Request.To; to != "" && t.history.library[to] == nil {
		// An undo to a revision that is gone is acknowledged and does nothing.
		c.Request.Revision = ""
	}
	return c
}

// generated reports whether a WarmImage owns the Propagation.
func (t *tracker) generated() bool {
	owner := metav1.GetControllerOf(t.prop)
	return owner != nil && owner.Kind == kube.WarmImages.Kind && owner.APIVersion == kube.WarmImages.APIVersion()
}
