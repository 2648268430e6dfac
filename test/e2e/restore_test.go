package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// internal/kube lists again after every break because of what this test shows.
func TestARestoredServerAcceptsAWatchFromItsFutureAndSaysNothing(t *testing.T) {
	e := harness.New(t, harness.Options{PrivateHost: true, Host: bareCluster})
	kept, lost := &corev1.ConfigMap{ObjectMeta: e.Meta("kept")}, &corev1.ConfigMap{ObjectMeta: e.Meta("lost")}
	e.Host.Apply(kept)
	backup, err := e.Host.Backup()
	e.Must(err)
	e.Host.Apply(lost)
	ahead := advance(e, e.Host, 200)
	e.Must(e.Host.Restore(e.Ctx, backup))
	e.Must(e.Host.Get(kept))
	e.Must(e.Host.Absent(lost))

	watch, err := e.Host.Client.CoreV1().ConfigMaps(e.Namespace).Watch(e.Ctx,
		metav1.ListOptions{ResourceVersion: ahead, AllowWatchBookmarks: true})
	e.Must(err)
	defer watch.Stop()
	e.Host.Apply(lost)
	// A server that waits for a resourceVersion gives up after 3 seconds.
	e.Consistently("the watch is silent", 4*time.Second, func() error {
		select {
		case event := <-watch.ResultChan():
			return harness.Expect(false, "it said %+v", event)
		default:
			return nil
		}
	})
}

var bareCluster = fleet.ClusterOptions{Bare: true}

// advance makes so many writes that mean nothing to the controller, and returns the last one's resourceVersion.
func advance(e *harness.Env, c *harness.Cluster, writes int) (version string) {
	for range writes {
		filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"}}
		filler, err := c.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(e.Ctx, filler, metav1.CreateOptions{})
		e.Must(err)
		version = filler.ResourceVersion
	}
	return version
}
