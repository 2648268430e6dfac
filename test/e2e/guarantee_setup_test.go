package e2e

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

const shortSoak = 2 * time.Second

// safeRollout is the spec under which no change may reach production untried.
var safeRollout = canaryFirst("onFailure: Rollback", "soak: "+shortSoak.String())

func (f *rolloutFleet) setSoak(soak time.Duration) {
	f.T.Helper()
	f.EditPropagation("agent", func(p *v1alpha1.Propagation) {
		p.Spec.Rollout.Waves[0].Soak = &metav1.Duration{Duration: soak}
	})
}

// complete releases an image, and waits until it is Ready.
func (f *rolloutFleet) complete(image string) {
	f.T.Helper()
	f.release(image)
	f.WaitReady("agent")
}

// crashOn makes an image crash in some clusters only.
func crashOn(image string, clusters ...*harness.Cluster) {
	for _, c := range clusters {
		c.Nodes.SetHook(func(_ *corev1.Pod, container corev1.Container, b *fleet.Behavior) {
			b.Crash = container.Image == image
		})
	}
}

// pauseClusters pauses the KubeFedClusters, and waits until status says so.
func (f *rolloutFleet) pauseClusters(clusters ...*harness.Cluster) {
	f.T.Helper()
	for _, c := range clusters {
		annotateCluster(f.Env, c, v1alpha1.AnnotationPaused+"=true")
	}
	for _, c := range clusters {
		f.WaitCluster("agent", c.Name, "", v1alpha1.ReasonPaused)
	}
}

func (f *rolloutFleet) resumeClusters(clusters ...*harness.Cluster) {
	f.T.Helper()
	args := []string{"annotate", "--namespace", f.RegistryNamespace, "kubefedclusters"}
	for _, c := range clusters {
		args = append(args, c.Name)
	}
	f.Host.Kubectl(append(args, v1alpha1.AnnotationPaused+"-")...).OK()
}

// sent returns nil if a cluster's copy has gone through exactly these images since a time.
func sent(c *harness.Cluster, since time.Time, images ...string) error {
	changes := c.ImageChanges("agent", since)
	same := func(got harness.ImageChange, want string) bool { return got.Image == want }
	return harness.Expect(slices.EqualFunc(changes, images, same), "%s was sent %v, want %v", c.Name, changes, images)
}

// waitSent waits for sent. A wrong write stays in the audit log, so waiting cannot hide one.
func (f *rolloutFleet) waitSent(c *harness.Cluster, since time.Time, images ...string) {
	f.T.Helper()
	f.Eventually(fmt.Sprintf("%s has been sent %v", c.Name, images), func() error { return sent(c, since, images...) })
}

// keepImages fails if one of the clusters has been sent another image since a time, or is in the next moments.
func (f *rolloutFleet) keepImages(since time.Time, clusters ...*harness.Cluster) {
	f.T.Helper()
	f.Consistently("the other clusters keep their image", rolloutQuiet, func() (err error) {
		for _, c := range clusters {
			err = errors.Join(err, sent(c, since))
		}
		return err
	})
}

// waitOneTries waits until one of the clusters has been sent a bad image and then the
// good one again, and returns it. The others must have been sent neither.
func (f *rolloutFleet) waitOneTries(since time.Time, bad, good string, clusters ...*harness.Cluster) *harness.Cluster {
	f.T.Helper()
	var first int
	f.Eventually("a cluster has tried "+bad+" and returned", func() error {
		var problems []error
		for i, c := range clusters {
			first, problems = i, append(problems, sent(c, since, bad, good))
			if problems[i] == nil {
				return nil
			}
		}
		return errors.Join(problems...)
	})
	f.waitRunning(good, clusters[first])
	f.keepImages(since, slices.Delete(slices.Clone(clusters), first, first+1)...)
	f.Must(sent(clusters[first], since, bad, good))
	return clusters[first]
}

// waitInOrder waits until the clusters have been sent an image and no other since a time.
// It returns the one that got it first, which must have had it alone for a soak.
func (f *rolloutFleet) waitInOrder(since time.Time, image string, clusters ...*harness.Cluster) *harness.Cluster {
	f.T.Helper()
	at := map[*harness.Cluster]time.Time{}
	for _, c := range clusters {
		f.waitSent(c, since, image)
		at[c] = c.ImageChanges("agent", since)[0].Time
	}
	order := slices.SortedFunc(slices.Values(clusters), func(a, b *harness.Cluster) int { return at[a].Compare(at[b]) })
	lead := at[order[1]].Sub(at[order[0]])
	f.Must(harness.Expect(lead >= shortSoak, "%s got %s only %s after %s", order[1].Name, image, lead, order[0].Name))
	return order[0]
}

// waitCanaryFirst is waitInOrder for the whole fleet, of which the canary must be the first.
func (f *rolloutFleet) waitCanaryFirst(since time.Time, image string) {
	f.T.Helper()
	first := f.waitInOrder(since, image, f.Members...)
	f.Must(harness.Expect(first == f.canary, "%s got %s before the canary", first.Name, image))
}

// waitRolledBack waits for that phase, which must be true when it is said: every cluster has the good image.
func (f *rolloutFleet) waitRolledBack(good string) *v1alpha1.Propagation {
	f.T.Helper()
	p := f.WaitPhase("agent", v1alpha1.PhaseRolledBack)
	f.requireImage(good, f.Members...)
	return p
}
