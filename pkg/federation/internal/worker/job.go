package worker

import (
	"context"
	"errors"
	"time"

	"github.com/golang/glog"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/apply"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/prewarm"
)

// maxAttempts is how often one delivery plans again after losing a race, before it backs off.
const maxAttempts = 6

// inbox is what others tell a job. Member.mu guards it.
type inbox struct {
	order Order
	// since is when the order's revision or move last changed.
	since time.Time
	// dirty is true if more than a DaemonSet's status may have changed, apart from what changedTo tells.
	dirty, forget bool
	// changedTo is the resourceVersion that one change of a DaemonSet led to, or empty.
	changedTo string
}

// changed notes an event that is not only about status.
func (i *inbox) changed(res kube.Resource, after *kube.Object) {
	if res != kube.DaemonSets || after == nil || after.ResourceVersion == "" || (i.changedTo != "" && i.changedTo != after.ResourceVersion) {
		i.dirty = true
	} else {
		i.changedTo = after.ResourceVersion
	}
}

// job is one Propagation in one member. Only its delivery touches the fields after next.
type job struct {
	*Member
	key   types.NamespacedName
	owner plan.Owner
	next  inbox

	Order
	since  time.Time
	memory Memory
	// last is the latest report, which stands until recheckAt or an event. The planner shares it, so it never changes.
	last      *Report
	recheckAt time.Time
	// planned is the copy's resourceVersion after the latest plan. The event about it, such as the echo of our write, is no news.
	planned string
	// polls counts the rechecks in a row that found a problem.
	polls int
	// swept is true if unneeded dependencies are gone.
	swept   bool
	contest contest
	drain   drain
	doubt   doubt
}

// attempt is one pass of reading, planning and writing.
type attempt struct {
	*job
	// live is true if the watches must not be trusted.
	live   bool
	report Report
	// copy is the DaemonSet as last read or written, whoever owns it.
	copy *kube.Object
	// copyMarks were read from marksOf.
	marksOf   *kube.Object
	copyMarks drift.Marks
	// recheck is when to look again without an event, or zero.
	recheck time.Duration
}

func (j *job) run(ctx context.Context, next inbox) error {
	j.Order, j.since = next.order, next.since
	news := next.dirty || (next.changedTo != "" && next.changedTo != j.planned)
	full := news || j.last.Warming || !j.last.Intact || (!j.recheckAt.IsZero() && !time.Now().Before(j.recheckAt))
	var a *attempt
	var err error
	for n := range maxAttempts {
		a = &attempt{job: j, live: n > 0, report: Report{Order: j.Order}}
		if err = a.carryOut(ctx, full || n > 0); !errors.Is(err, apply.ErrStale) {
			break
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	if why := j.doubt.classify(err, time.Now()); err != nil {
		a.report.Problem = why
		j.recheckAt = time.Now()
	}
	a.report.Memory = j.memory
	if a.report != *j.last {
		if a.report.Problem != j.last.Problem && !a.report.Problem.None() {
			glog.Warningf("Propagation %s in cluster %s: %s: %q", j.key, j.name, a.report.Problem.Reason, a.report.Problem.Message)
		}
		j.last = new(a.report)
		j.Planner.Report(j.key, j.name, j.last)
	}
	j.schedule(err)
	return err
}

func (j *job) schedule(err error) {
	for _, delay := range []time.Duration{j.last.Health.Recheck, j.last.Warmth.Recheck} {
		if delay > 0 {
			j.queue.DeliverAfter(j.key, delay)
		}
	}
	if !j.recheckAt.IsZero() && err == nil {
		j.queue.DeliverAfter(j.key, time.Until(j.recheckAt))
	}
}

func (a *attempt) carryOut(ctx context.Context, full bool) error {
	switch {
	case a.Base != nil:
		a.observeBase(ctx)
		return nil
	case a.Remove != "":
		defer a.setRecheck()
		return a.remove(ctx)
	}
	var err error
	if a.copy, err = a.readCopy(ctx); err != nil {
		return err
	}
	if full || !a.owner.Owns(a.copy) {
		a.swept = false
		err = a.converge(ctx)
		if a.planned = ""; err == nil && a.copy != nil {
			a.planned = a.copy.ResourceVersion
		}
		a.describeCopy()
		a.setRecheck()
	} else {
		a.report = *a.last
	}
	if errors.Is(err, apply.ErrStale) {
		return err
	}
	a.judge(ctx)
	if err != nil {
		return err
	}
	return a.tidy(ctx)
}

func (a *attempt) recheckIn(delay time.Duration) {
	if a.recheck == 0 || delay < a.recheck {
		a.recheck = delay
	}
}

func (a *attempt) setRecheck() {
	if a.recheckAt = (time.Time{}); a.recheck > 0 {
		a.recheckAt = time.Now().Add(a.recheck)
	}
}

func (j *job) copyRef() dependency.Ref {
	return dependency.NewRef(kube.DaemonSets, j.Namespace, j.key.Name)
}

func (j *job) prewarmRef() dependency.Ref {
	return dependency.NewRef(kube.DaemonSets, j.Namespace, prewarm.Name(j.key.Name))
}

func (j *job) forgetHealth() {
	if j.Shared != nil {
		j.monitor.Forget(j.copyRef().Key())
		j.monitor.Forget(j.prewarmRef().Key())
	}
}
