package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/apply"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
)

// A member's own objects bring no events, so a plan that rests on one is made
// again: soon while there is a problem, and now and then otherwise.
const (
	firstPoll   = 200 * time.Millisecond
	slowestPoll = 15 * time.Second
	idlePoll    = 5 * time.Minute
	// maxExcused keeps the list within the size limit of annotations.
	maxExcused = 2000
)

// marks returns the copy's marks, or none if it is not ours.
func (a *attempt) marks() drift.Marks {
	if a.marksOf != a.copy {
		if a.marksOf, a.copyMarks = a.copy, (drift.Marks{}); a.owner.Owns(a.copy) {
			a.copyMarks = drift.Read(a.copy)
		}
	}
	return a.copyMarks
}

func (a *attempt) mayWrite() bool { return !a.ReadOnly && !a.report.Paused && a.report.Ahead == 0 }

// converge moves the cluster to the order's bundle or, while it cannot, keeps its own intact.
func (a *attempt) converge(ctx context.Context) error {
	marks := a.marks()
	a.report.Paused = a.Cluster.Annotations[v1alpha1.AnnotationPaused] == "true" || (marks.Fleet != "" && drift.Paused(a.copy))
	if marks.Sequence > a.Sequence {
		a.report.Ahead = marks.Sequence
	}
	goal, mode, err := a.goal(marks, a.memory)
	if goal != nil && (a.mayWrite() || goal.Digest == marks.Record.Bundle) {
		err = a.reach(ctx, goal, mode)
		if errors.Is(err, apply.ErrStale) || a.marks().Record.Bundle == goal.Digest {
			return err
		}
	}
	if err != nil && !a.doubt.classify(err, time.Now()).Final() {
		return err
	}
	// A DaemonSet that is not ours is no fallback: it waits for its wave, or is a conflict.
	if own := a.own(a.marks(), a.memory); own != nil && (a.copy == nil || a.owner.Owns(a.copy)) {
		if repairErr := a.write(ctx, own, plan.Repair); err == nil || errors.Is(repairErr, apply.ErrStale) {
			return repairErr
		}
	}
	return err
}

func (a *attempt) reach(ctx context.Context, goal *render.Bundle, mode plan.Mode) error {
	moving := a.marks().Record.Bundle != goal.Digest
	if moving && mode == plan.Advance {
		if warm, err := a.prewarm(ctx, goal); !warm {
			return err
		}
	}
	err := a.write(ctx, goal, mode)
	if moving && a.report.Intact && !a.since.IsZero() {
		a.Metrics.Latency.Observe(time.Since(a.since).Seconds())
	}
	if meta.IsNoMatchError(err) && slices.ContainsFunc(goal.Dependencies, func(d render.Dependency) bool { return d.Ref.Is(kube.CRDs) }) {
		return cause.New(v1alpha1.ReasonRetrying, "waiting for an included CRD to be served: %v", err)
	}
	return err
}

// write plans a bundle and, if allowed, carries the plan out.
func (a *attempt) write(ctx context.Context, bundle *render.Bundle, mode plan.Mode) error {
	in, err := a.gather(ctx, bundle, mode)
	if err != nil {
		return err
	}
	p, err := plan.Make(in)
	if err != nil {
		return err
	}
	a.notice(in, p)
	if len(p.Steps) > 0 {
		if !a.mayWrite() || a.contested(p) {
			return nil
		}
		if err := a.execute(ctx, p); err != nil {
			return err
		}
	}
	if mode != plan.Prepare && a.marks().Record.Bundle == bundle.Digest {
		a.report.Intact, a.memory.Revision = p.Problem.None(), bundle.Revision
	}
	return nil
}

func (a *attempt) gather(ctx context.Context, bundle *render.Bundle, mode plan.Mode) (plan.Input, error) {
	in := plan.Input{
		Owner: a.owner, Policy: a.Policy, Mode: mode, Sequence: a.Sequence, Bundle: bundle, Secrets: a.Secrets,
		Live: map[dependency.Ref]*kube.Object{bundle.Ref: a.copy}, OnHost: a.Cluster.IsHost, Peers: a.peers(),
	}
	in.Good, _ = a.Render(a.Good, a.Cluster)
	if bundle.Ref != a.copyRef() {
		return in, cause.New(v1alpha1.ReasonConflict, "revision %s is for the namespace %s, not %s", bundle.Revision, bundle.Ref.Namespace, a.Namespace)
	}
	for _, d := range bundle.Dependencies {
		object, err := a.read(ctx, d.Ref, a.live)
		if err != nil {
			return in, err
		}
		in.Live[d.Ref] = object
	}
	record := a.marks().Record
	leavesGood := record.Bundle != bundle.Digest && (record.Excused == nil || record.Excused.Revision != a.Good)
	if mode == plan.Advance && a.OnTrial && leavesGood {
		dead, err := a.monitor.DeadNodes(ctx)
		if err != nil {
			return in, err
		}
		in.Excused = &drift.Excused{Revision: a.Good, Nodes: dead[:min(len(dead), maxExcused)]}
	}
	return in, nil
}

// notice takes from a plan what does not depend on carrying it out.
func (a *attempt) notice(in plan.Input, p plan.Plan) {
	if !a.owner.Owns(a.copy) {
		a.memory.Partial = false
		for _, object := range in.Live {
			a.memory.Partial = a.memory.Partial || a.owner.Owns(object)
		}
	}
	for _, note := range p.Notes {
		a.addNote(note)
	}
	switch {
	case !p.Problem.None():
		a.report.Problem = cmp.Or(a.report.Problem, p.Problem)
		a.recheckIn(min(firstPoll<<min(a.polls, 10), slowestPoll))
		a.polls++
	case p.Unwatched:
		a.recheckIn(idlePoll)
	}
	if a.report.Problem.None() {
		a.polls = 0
	}
}

func (a *attempt) addNote(note cause.Cause) {
	if a.report.Note.None() {
		a.report.Note = note
	} else if !strings.Contains(a.report.Note.Message, note.Message) {
		a.report.Note.Message += "; " + note.Message
	}
}

// describeCopy reports the copy's marks as the attempt leaves them.
func (a *attempt) describeCopy() {
	marks := a.marks()
	a.report.Digest, a.report.Marked, a.report.Adopted = marks.Record.Bundle, marks.Revision, marks.Record.Adopted
	switch {
	case marks.Fleet != "":
		if a.memory.Revision == "" || (a.Digest(a.memory.Revision, a.Cluster) != marks.Record.Bundle && a.Library[marks.Revision] == nil) {
			a.memory.Revision = marks.Revision
		}
		a.memory.Partial = a.memory.Revision == ""
	case a.copy != nil && a.memory.Revision != "":
		a.memory = Memory{Partial: true}
	}
	if len(marks.Record.Dropped) > 0 {
		a.addNote(cause.New(v1alpha1.ReasonFieldsDropped, "this cluster dropped %s", strings.Join(marks.Record.Dropped, ", ")))
	}
}
