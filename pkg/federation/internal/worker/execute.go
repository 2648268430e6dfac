package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/golang/glog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/apply"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
)

// execute carries out a plan so that a member which refuses one part keeps all
// of what it runs: new dependencies, which nothing uses yet, go first, and the
// other writes are tried as dry runs before any of them is made.
func (a *attempt) execute(ctx context.Context, p plan.Plan) error {
	var changes []plan.Step
	for _, step := range p.Steps {
		if step.Op != plan.Create || step.Ref == a.copyRef() || p.First != nil {
			changes = append(changes, step)
		} else if err := a.do(ctx, step); err != nil {
			return err
		}
	}
	risky := len(changes) > 1 && slices.ContainsFunc(changes, func(s plan.Step) bool { return s.Op == plan.Update && !s.Repair })
	if risky || p.Adopted != nil {
		for _, step := range changes {
			if step.Op == plan.Create && step.Ref != a.copyRef() {
				continue
			}
			if _, err := a.writer().Try(ctx, step); err != nil {
				return err
			}
		}
	}
	if p.Adopted != nil {
		if err := a.Planner.StoreAdopted(ctx, a.key, *p.Adopted); err != nil {
			// Not wrapped: the host's refusal must not read as the member's.
			return fmt.Errorf("keeping what adoption replaces: %s", err.Error())
		}
	}
	if p.First != nil {
		if err := a.do(ctx, *p.First); err != nil {
			return err
		}
		return apply.ErrStale
	}
	for _, step := range changes {
		if err := a.do(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) do(ctx context.Context, step plan.Step) error {
	if step.Op == plan.Create && a.memory.Revision == "" {
		a.memory.Partial = true
	}
	reply, err := a.writer().Do(ctx, step)
	if err != nil {
		return err
	}
	glog.V(1).Infof("Propagation %s in cluster %s: %s %s", a.key, a.name, step.Op, step.Ref)
	if step.Ref == a.copyRef() {
		a.copy = reply
	}
	if a.isRepair(step) {
		a.Metrics.Repairs.Inc()
	}
	if step.Op != plan.Mark || step.Repair {
		a.Planner.Wrote(a.key, a.name, step.Op)
	}
	return nil
}

// isRepair counts making again what the cluster had whole.
func (a *attempt) isRepair(step plan.Step) bool {
	return step.Repair || (step.Op == plan.Create && a.last.Digest != "" && a.last.Order == a.Order && step.Ref != a.prewarmRef())
}

func (a *attempt) writer() apply.Writer {
	return apply.Writer{
		Client: a.Connection.Client(),
		NamespaceLabels: func(ctx context.Context, namespace string) (map[string]string, error) {
			if namespace == a.Namespace {
				namespace = a.key.Namespace
			}
			labels, err := a.Planner.PodSecurityLabels(ctx, namespace)
			if err != nil {
				// Not wrapped: the host's refusal must not read as the member's.
				return nil, fmt.Errorf("reading namespace %s on the host: %s", namespace, err.Error())
			}
			return labels, nil
		},
		Wrote: func(op plan.Op, ref dependency.Ref, reply *kube.Object, err error) {
			a.remember(ref, reply, true)
			a.Metrics.Operations.WithLabelValues(string(op), resultOf(err)).Inc()
		},
	}
}

func resultOf(err error) string {
	switch {
	case err == nil:
		return "success"
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
		return "conflict"
	}
	return "error"
}
