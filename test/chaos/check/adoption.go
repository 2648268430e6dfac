package check

import appsv1 "k8s.io/api/apps/v1"

// unmarkedWritten follows a DaemonSet that is the member's, or that has just been handed back to it.
func (j *judge) unmarkedWritten(at place, before, after *appsv1.DaemonSet) {
	if before != nil && marked(before) {
		j.counts[HandedBack]++
		if !j.retired(at.name) {
			j.fail(DeletedUnasked, "%s lost its marks, though its Propagation was not deleted", at)
		}
		if before.Generation != after.Generation {
			j.fail(RestartedUnasked, "handing back %s changed its spec", at)
		}
	} else if before != nil && before.Generation == after.Generation {
		return
	}
	s := j.site(at)
	s.sent.image, _ = imageVersion(after)
	s.runsOwn()
}

// runsOwn records that the member's objects, as they are, are what an adoption would find and could return to.
func (s *site) runsOwn() {
	s.runs = s.sent
	s.own.Insert(s.runs.withoutSecret())
}

// adopted judges the write that marks a DaemonSet. One that changes it is held to the waves like any other.
func (j *judge) adopted(at place, before, after *appsv1.DaemonSet) {
	j.counts[Adoptions]++
	if !j.specs[at.name].adopts() {
		j.fail(WroteForeign, "%s was adopted unasked", at)
	}
	if before.Generation == after.Generation {
		return
	}
	s := j.site(at)
	was := s.runs
	j.specWritten(at, before, after)
	if s.runs == was {
		j.fail(RestartedUnasked, "adopting %s changed its spec, though it ran %s already", at, was)
	}
}
