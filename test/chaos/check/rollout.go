package check

import (
	"encoding/json"
	"maps"
	"slices"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// copyWritten judges a new spec. The ConfigMap is written first, so the two are one revision now.
func (j *judge) copyWritten(at place) {
	a, s := j.app(at.name), j.site(at)
	was, now := s.runs, j.content(at)
	if s.runs = now; was == now {
		return
	}
	j.counts.Changes++
	if now.image < was.image || now.config < was.config {
		j.counts.Rollbacks++
		j.wentBack(at, was, now)
		s.reverted[was] = j.now.order
		return
	}
	if s.reverted[now] > a.undoneAt && !s.proved[now] {
		j.fail(Relapsed, "%s was rolled back from %s, and got it again", at, now)
	}
	if j.wave(at) > 0 {
		j.counts.WavesPassed++
	}
	j.checkWaves(at, now, func(proved content) bool { return proved == now })
}

// configWritten lets a ConfigMap return to the copy's own, which undoes a change that was cut short.
func (j *judge) configWritten(at place) {
	runs, config := j.site(at).runs, j.content(at).config
	switch {
	case config < runs.config:
		j.wentBack(at, runs, content{runs.image, config})
	case config > runs.config:
		j.checkWaves(at, content{config: config}, func(proved content) bool { return proved.config == config })
	}
}

func (j *judge) wentBack(at place, was, now content) {
	a, p := j.app(at.name), j.propagations[at.name]
	automatic := p != nil && p.Spec.Rollout != nil && p.Spec.Rollout.OnFailure == v1alpha1.FailureRollback
	if made := a.edited(was); a.undoneAt < made && (!automatic || a.brokenAt < made) {
		j.fail(WentBack, "%s went from %s to %s", at, was, now)
	}
}

// checkWaves requires proof from each cluster of an earlier wave that has been placed throughout.
func (j *judge) checkWaves(at place, sent content, proves func(content) bool) {
	for _, cluster := range slices.Sorted(maps.Keys(j.members)) {
		earlier := place{cluster, at.name}
		s := j.site(earlier)
		if j.wave(earlier) >= j.wave(at) || len(s.absencesAfter(j.app(at.name).edited(sent))) > 0 {
			continue
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(s.proved)), proves) {
			j.fail(SkippedWave, "%s got %s, which has not been ready in %s", at, sent, cluster)
		}
	}
}

func (j *judge) propagationChanged(before, after *v1alpha1.Propagation) {
	a, request := j.app(after.Name), after.Annotations[v1alpha1.AnnotationRolloutRequest]
	if request != before.Annotations[v1alpha1.AnnotationRolloutRequest] {
		a.undoneAt = j.now.order
	}
	isNew := before.Status.Revision != after.Status.Revision
	if isNew {
		a.revisionAt = j.now.order
	}
	if !stopped(after) || (stopped(before) && !isNew) || (a.brokenAt > 0 && a.brokenAt >= a.revisionAt-1) {
		return
	}
	var undo v1alpha1.RolloutRequest
	if json.Unmarshal([]byte(request), &undo) != nil || undo.Revision != after.Status.Revision {
		j.fail(StoppedUnasked, "%s is %s: %s", after.Name, after.Status.Rollout.Phase, after.Status.Rollout.Message)
	}
}

func stopped(p *v1alpha1.Propagation) bool {
	r := p.Status.Rollout
	return r != nil && (r.Phase == v1alpha1.PhaseHalted || r.Phase == v1alpha1.PhaseRollingBack ||
		r.Phase == v1alpha1.PhaseRolledBack)
}
