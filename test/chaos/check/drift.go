package check

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Drift changes nothing of what a site is known to run. So a repair to
// any other version is judged as the advance or the return that it is.

// checkRepair requires the whole pod that the host had with this image.
func (j *judge) checkRepair(at place, before, after *appsv1.DaemonSet) {
	switch {
	case j.remade(at, after):
		j.counts[CopiesRemade]++
	case before != nil && driftOf(before) != "":
		j.counts[CopyRepairs]++
	}
	image, _ := imageVersion(after)
	want := j.app(at.name).pods[image]
	if want != nil && !equality.Semantic.DeepEqual(want, &after.Spec.Template.Spec) {
		j.fail(BadRepair, "%s got another pod than the base had with image %d", at, image)
	}
}

func (j *judge) checkDependencyRepair(at place, before, after metav1.Object) {
	switch {
	case j.remade(at, after):
		j.counts[DependencyRemade]++
	case before != nil && dataOf(before)["version"] == Drift:
		j.counts[DependencyEdits]++
	}
	if dataOf(after)[Drift] != "" {
		j.fail(BadRepair, "the %s of %s was written, and kept a key that the host never had", kindOf(after), at)
	}
}

// remade reports whether a write replaces an object that drift deleted.
func (j *judge) remade(at place, o metav1.Object) bool {
	s := j.site(at)
	if s.deletedByHand.Has(daemonSet) && len(s.absencesAfter(j.app(at.name).edited(s.runs))) > 0 {
		// The controller may have found its removal done, and then the next copy is a first one.
		s.runs = content{}
	}
	deleted := s.deletedByHand.Has(kindOf(o))
	s.deletedByHand.Delete(kindOf(o))
	return deleted
}

// driftOf returns the value that an edit has left in a copy, if any.
func driftOf(ds *appsv1.DaemonSet) string {
	for _, variable := range ds.Spec.Template.Spec.Containers[0].Env {
		if variable.Name == Drift {
			return variable.Value
		}
	}
	return ""
}
