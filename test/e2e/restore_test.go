package e2e

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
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
		metav1.ListOptions{ResourceVersion: strconv.Itoa(ahead), AllowWatchBookmarks: true})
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

// agentWithConfig propagates a DaemonSet that uses a ConfigMap, and returns that.
func agentWithConfig(e *harness.Env) *corev1.ConfigMap {
	config := &corev1.ConfigMap{ObjectMeta: e.Meta("agent"), Data: map[string]string{"level": "1"}}
	e.Host.Apply(config)
	base := e.NewDaemonSet("agent", "example.com/agent:1")
	base.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{
		ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: config.Name}},
	}}
	e.Propagate(base)
	return config
}

func waitLevel(e *harness.Env, m *harness.Cluster, level string) {
	e.T.Helper()
	e.Eventually(m.Name+" has the configuration", func() error {
		config := &corev1.ConfigMap{ObjectMeta: e.Meta("agent")}
		err := m.Get(config)
		return cmp.Or(err, harness.Expect(config.Data["level"] == level, "it has %.20q", config.Data["level"]))
	})
}

func TestARestoredHostIsNoticedByARunningController(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1, PrivateHost: true, Host: bareCluster}, "--leader-elect=true")
	m := e.Members[0]
	config := agentWithConfig(e)
	first := e.WaitSynced("agent").Status.Revision
	backup, err := e.Host.Backup()
	e.Must(err)
	setLevel := func(level string) {
		e.Host.Edit(config, func() { config.Data["level"] = level })
		waitLevel(e, m, level)
	}

	// The second time, the restored host has passed every resourceVersion that the controller knows.
	for round, passed := range []bool{false, true} {
		advance(e, e.Host, 200)
		setLevel("lost")
		e.SetImage("agent", "example.com/agent:lost")
		m.WaitImage("agent", "example.com/agent:lost")
		m.Register("env=lost")
		e.WaitSynced("agent")

		// The bases are listed late, and until then nothing may be made of the other watches.
		lateBases := e.Host.Proxy.Inject(fleet.Fault{Delay: time.Minute, Match: func(r fleet.Request) bool {
			return r.Resource == "daemonsets" && r.Verb == "list"
		}})
		outage := e.Host.Proxy.Inject(fleet.Fault{Status: http.StatusServiceUnavailable})
		known := advance(e, e.Host, 1)
		e.Must(e.Host.Restore(e.Ctx, backup))
		if passed {
			advance(e, e.Host, known-advance(e, e.Host, 1)+50)
		}
		outage.Remove()
		e.Eventually("the controller says so", func() error {
			said := strings.Count(e.Controller.Log(), "The host was restored")
			return harness.Expect(said == round+1, "it has said so %d times", said)
		})
		e.NoWritesSince(time.Now(), time.Second, m)
		waitLevel(e, m, "lost")
		lateBases.Remove()
		m.WaitImage("agent", "example.com/agent:1")
		waitLevel(e, m, "1")
		e.WaitStatus("agent", "is at the restored revision", func(s *v1alpha1.PropagationStatus) bool {
			return s.Revision == first
		})
	}

	e.SetImage("agent", "example.com/agent:2")
	m.WaitImage("agent", "example.com/agent:2")
	setLevel("2")
	m.Register("env=new")
	e.EditPropagation("agent", func(p *v1alpha1.Propagation) {
		p.Spec.Placement.ClusterSelector = harness.Selector("env=new")
	})
	e.WaitCluster("agent", m.Name, v1alpha1.StateReady, "")
	e.WaitSynced("agent")
	e.Must(harness.Expect(!e.Controller.Exited(), "the controller has lost its Lease"))
}

func TestARestoredMemberIsRepaired(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1, PrivateMembers: true, Member: bareCluster})
	m := e.Members[0]
	config := agentWithConfig(e)
	m.WaitImage("agent", "example.com/agent:1")
	backup, err := m.Backup()
	e.Must(err)
	advance(e, m, 200)
	e.Host.Edit(config, func() { config.Data["level"] = "2" })
	e.SetImage("agent", "example.com/agent:2")
	m.WaitImage("agent", "example.com/agent:2")
	waitLevel(e, m, "2")

	e.Must(m.Restore(e.Ctx, backup))
	m.WaitImage("agent", "example.com/agent:2")
	waitLevel(e, m, "2")
	m.EditDaemonSet("agent", func(ds *appsv1.DaemonSet) {
		ds.Spec.Template.Spec.Containers[0].Image = "example.com/drift:1"
	})
	m.WaitImage("agent", "example.com/agent:2")
}

var bareCluster = fleet.ClusterOptions{Bare: true}

// advance makes so many writes that mean nothing to the controller, and returns the last one's resourceVersion.
func advance(e *harness.Env, c *harness.Cluster, writes int) (version int) {
	configMaps := c.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	for range writes {
		filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"}}
		filler, err := configMaps.Create(e.Ctx, filler, metav1.CreateOptions{})
		e.Must(err)
		version, err = strconv.Atoi(filler.ResourceVersion)
		e.Must(err)
	}
	return version
}
