package health

import (
	"slices"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

const (
	// refusalDelay is how long a pod may be missing before the member is asked why.
	refusalDelay = 3 * time.Second
	// refusalInterval is how often it is asked again.
	refusalInterval = 15 * time.Second
)

// refusal is the search for why pods are not created. It is zero while none is missing.
type refusal struct {
	askAt time.Time
	// progress is the verdict's when the wait began. An update that advances always has some pod missing.
	progress int
	// words are the member's, and unread is why they could not be read.
	words, unread string
}

// awaitsPod reports whether Kubernetes should be creating a pod.
func (s snapshot) awaitsPod() bool {
	var missing, outdated bool
	for _, pair := range s.pairs {
		if pair.Fit == nodestate.Eligible {
			missing = missing || pair.Pod() == nil
			outdated = outdated || (pair.Current == nil && pair.Available)
		}
	}
	surged := func(pair nodestate.NodePods) bool { return pair.Current != nil && pair.Old != nil && pair.Node.Ready }
	return missing || (outdated && s.maxSurge(1) > 0 && !slices.ContainsFunc(s.pairs, surged))
}

// followRefusal sets NeedsRefusal when it is time to ask, and otherwise gives the last answer.
func (c Check) followRefusal(s snapshot) Check {
	r := &c.State.refusal
	if c.Verdict.Outcome != Progressing || !s.awaitsPod() {
		*r = refusal{}
		return c
	}
	if r.askAt.IsZero() || c.Verdict.Progress > r.progress {
		*r = refusal{askAt: s.now.Add(refusalDelay), progress: c.Verdict.Progress}
	}
	c.NeedsRefusal = !s.now.Before(r.askAt)
	if c.NeedsRefusal {
		return c
	}
	return c.tellRefusal(s.now)
}

// WithRefusal adds why the member refuses the pods, which is empty if it does not. An error changes no
// outcome, since the role of a member that joined under an earlier release cannot read events.
func (c Check) WithRefusal(words string, err error, now time.Time) Check {
	r := &c.State.refusal
	r.askAt, r.unread = now.Add(refusalInterval), ""
	if err != nil {
		r.unread = err.Error()
	} else {
		r.words = words
	}
	return c.tellRefusal(now)
}

func (c Check) tellRefusal(now time.Time) Check {
	r := c.State.refusal
	c.Verdict.recheckIn(r.askAt.Sub(now))
	switch {
	case r.words != "":
		c.Verdict = c.Verdict.with(Progressing, v1alpha1.ReasonPodsRefused, "the cluster refuses the pods: "+r.words)
	case r.unread != "":
		c.Verdict.Message += "; " + r.unread
	}
	return c
}
