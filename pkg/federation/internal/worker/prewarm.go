package worker

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/health"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/prewarm"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
)

// prewarm reports whether the cluster has the images of a bundle, and has them pulled if not.
func (a *attempt) prewarm(ctx context.Context, bundle *render.Bundle) (bool, error) {
	if a.Rollout == nil || !a.Rollout.Prewarm || a.copy == nil {
		return true, nil
	}
	// Reverting the base is a rollback. A cluster that catches up also goes to the good revision, but has never pulled it.
	if !a.CatchUp && bundle.Digest == a.Digest(a.Good, a.Cluster) {
		return true, nil
	}
	want, err := a.prewarmFields(bundle)
	if want == nil {
		return err == nil, err
	}
	if a.HoldImage == "" {
		return false, cause.New(v1alpha1.ReasonNoHoldImage, "rollout.prewarm needs a controller with --hold-image, an image from 'make image' that the nodes can pull")
	}
	if err := a.write(ctx, bundle, plan.Prepare); err != nil || !a.report.Problem.None() {
		return false, err
	}
	live, err := a.read(ctx, a.prewarmRef(), a.live)
	if err != nil {
		return false, err
	}
	step, err := plan.Prewarm(a.owner, a.prewarmRef(), want, live)
	if err != nil {
		return false, err
	}
	if step != nil {
		if live, err = a.writer().Do(ctx, *step); err != nil {
			return false, err
		}
	}
	verdict := a.monitor.CheckWarm(ctx, live, health.Policy{OnTrial: true, Proven: true, MaxUnavailableNodes: a.Rollout.MaxUnavailableNodes})
	if verdict.Outcome == health.Passed {
		return true, nil
	}
	a.report.Warming, a.report.Warmth = true, verdict
	return false, nil
}

// prewarmFields returns the DaemonSet that pulls a bundle's new images, or nil if it has none.
func (a *attempt) prewarmFields(bundle *render.Bundle) (fieldpath.Tree, error) {
	running, err := kube.As[appsv1.DaemonSet](a.copy)
	if err != nil {
		return nil, err
	}
	var next appsv1.DaemonSet
	if err := kjson.Unmarshal(digest.JSON(bundle.DaemonSet.Fields()), &next); err != nil {
		return nil, err
	}
	puller := prewarm.DaemonSet(running, &next, a.HoldImage)
	if puller == nil {
		return nil, nil
	}
	puller.APIVersion, puller.Kind, puller.Namespace = kube.DaemonSets.APIVersion(), kube.DaemonSets.Kind, a.Namespace
	var fields fieldpath.Tree
	if err := kjson.Unmarshal(digest.JSON(puller), &fields); err != nil {
		return nil, err
	}
	delete(fields, "status")
	return fields, nil
}

// dropPrewarm deletes the DaemonSet that pulled images, if the given object is it.
func (a *attempt) dropPrewarm(ctx context.Context, live *kube.Object) error {
	a.monitor.Forget(a.prewarmRef().Key())
	if !a.owner.Owns(live) || !drift.Read(live).Record.Prewarm || live.DeletionTimestamp != nil {
		return nil
	}
	_, err := a.writer().Do(ctx, plan.Step{Op: plan.Delete, Ref: a.prewarmRef(), Live: live})
	return err
}
