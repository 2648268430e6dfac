package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

const (
	copyAllSecrets = "dependencies: {secrets: All}\n"
	stagedRollback = "secretUpdates: Staged\n  onFailure: Rollback"
)

// putSecret makes the host's Secret hold exactly the data given as "key=value".
func (f *rolloutFleet) putSecret(name string, data ...string) {
	f.T.Helper()
	secret := &corev1.Secret{ObjectMeta: f.Meta(name), Data: map[string][]byte{}}
	for _, entry := range data {
		key, value, _ := strings.Cut(entry, "=")
		secret.Data[key] = []byte(value)
	}
	f.Host.Apply(secret)
}

// waitSecret waits until each cluster's Secret holds exactly some data, given as "key=value" in order.
func (f *rolloutFleet) waitSecret(name, want string, clusters ...*harness.Cluster) {
	f.T.Helper()
	for _, c := range clusters {
		f.Eventually(fmt.Sprintf("Secret %s in %s holds %s", name, c.Name, want), func() error {
			secret := &corev1.Secret{ObjectMeta: f.Meta(name)}
			err := c.Get(secret)
			var got []string
			for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
				got = append(got, key+"="+string(secret.Data[key]))
			}
			return cmp.Or(err, harness.Expect(strings.Join(got, " ") == want, "it holds %q", got))
		})
	}
}

func (f *rolloutFleet) agentReading(secret, key string) *appsv1.DaemonSet {
	base := f.agent()
	selector := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key}
	source := &corev1.EnvVarSource{SecretKeyRef: selector}
	base.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "V", ValueFrom: source}}
	return base
}

// installStaged brings a base up with immediate Secrets, and requires that staging them restarts no pod.
func (f *rolloutFleet) installStaged(base *appsv1.DaemonSet) {
	f.T.Helper()
	f.Propagate(base, f.SpecYAML(copyAllSecrets))
	f.WaitReady("agent")
	pods := f.canary.PodUIDs("agent")
	f.Propagate(base, f.SpecYAML(copyAllSecrets+canaryFirst(stagedRollback, "")))
	f.WaitReady("agent")
	f.Must(harness.Expect(slices.Equal(pods, f.canary.PodUIDs("agent")), "staging the Secrets restarted pods"))
}

func (f *rolloutFleet) snapshots() []string {
	listed := f.Host.Kubectl("get", "secrets", "-n", f.RegistryNamespace, "-l", v1alpha1.LabelSnapshotOf, "-o", "name")
	return strings.Fields(listed.OK())
}

func (f *rolloutFleet) waitSnapshots(count int) {
	f.T.Helper()
	f.Eventually(fmt.Sprintf("the host has %d snapshots", count), func() error {
		found := f.snapshots()
		return harness.Expect(len(found) == count, "it has %q", found)
	})
}

func TestSecretKeepsARenamedKeyWhileItIsRequired(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	f.putSecret("login", "old=1", "unused=1")
	spec := f.SpecYAML(copyAllSecrets + canaryFirst("", ""))
	f.Propagate(f.agentReading("login", "old"), spec)
	f.WaitReady("agent")

	f.rollout("pause").OK()
	f.putSecret("login", "new=2")
	f.waitSecret("login", "new=2 old=1", f.Members...)

	f.Propagate(f.agentReading("login", "new"), spec)
	f.rollout("resume").OK()
	f.WaitReady("agent")
	// An undo would need the old key, until another revision has completed.
	f.putSecret("login", "new=3")
	f.waitSecret("login", "new=3 old=1", f.Members...)
	f.release(rolloutV2)
	f.waitSecret("login", "new=3", f.Members...)
}

// The agent stands in for Cilium's chart, which makes a new CA and server certificate each time it is rendered.
func TestStagedSecretsReachTheCanaryAloneAndAreUndone(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	renderChart := func(version string) {
		f.putSecret("cilium-ca", "ca.crt="+version, "ca.key=private-"+version)
		f.putSecret("hubble-server-certs", "tls.crt="+version)
	}
	holds := func(version string, clusters ...*harness.Cluster) {
		f.waitSecret("cilium-ca", "ca.crt="+version+" ca.key=private-"+version, clusters...)
		f.waitSecret("hubble-server-certs", "tls.crt="+version, clusters...)
	}
	base := f.agent()
	base.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "hubble-tls", VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "hubble-server-certs"}, Optional: new(true),
			Items: []corev1.KeyToPath{{Key: "tls.crt", Path: "server.crt"}},
		}}}},
	}}}
	renderChart("1.18.6")
	const dependencies = "dependencies: {secrets: All, include: [{apiVersion: v1, kind: Secret, name: cilium-ca}]}\n"
	f.Propagate(base, f.SpecYAML(dependencies+canaryFirst(stagedRollback, "")))
	f.WaitReady("agent")
	f.EditPropagation("agent", func(p *v1alpha1.Propagation) {
		p.Spec.Rollout.Waves = append(p.Spec.Rollout.Waves, v1alpha1.Wave{Name: "prod", RequireApproval: true})
	})
	f.WaitReady("agent")

	upgraded := time.Now()
	renderChart("1.19.5")
	f.release(rolloutV2)
	f.waitWave("prod", v1alpha1.PhaseAwaitingApproval)
	holds("1.19.5", f.canary)
	stored := f.Host.Kubectl("get", "controllerrevisions,propagations,events", "-o", "json").OK()
	for _, value := range []string{"private-1.19.5", base64.StdEncoding.EncodeToString([]byte("private-1.19.5"))} {
		f.Must(harness.Expect(!strings.Contains(stored, value), "the host shows a Secret's value outside a Secret"))
	}

	// The snapshots are stored again, so that the next controller finds the old values.
	f.Host.Kubectl("delete", "secrets", "-n", f.RegistryNamespace, "-l", v1alpha1.LabelSnapshotOf, "--wait=false").OK()
	f.waitSnapshots(4)
	f.Controller.Restart()
	f.rollout("undo").OK()
	f.WaitPhase("agent", v1alpha1.PhaseRolledBack)
	holds("1.18.6", f.Members...)
	f.requireImage(rolloutV1, f.Members...)

	f.EditPropagation("agent", func(p *v1alpha1.Propagation) {
		p.Spec.Rollout.SecretUpdates = v1alpha1.SecretUpdatesImmediate
	})
	f.WaitPhase("agent", v1alpha1.PhaseRolledBack)
	f.NoWritesSince(upgraded, rolloutQuiet, f.later...)
	holds("1.18.6", f.Members...)

	f.CLI("retire", "agent").OK()
	f.WaitDeleted("agent")
	f.waitSnapshots(0)
}

func TestStagedSecretIsRenewedDuringARollback(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	f.putSecret("cert", "crt=1")
	f.installStaged(f.agentReading("cert", "crt"))
	f.CLI("diff", "agent").OK()
	f.release(rolloutV2)
	f.waitRunning(rolloutV2, f.Members...)
	f.WaitReady("agent")
	f.rollout("undo").OK()
	f.WaitPhase("agent", v1alpha1.PhaseRolledBack)
	f.waitRunning(rolloutV1, f.Members...)

	for _, renewed := range []string{"crt=2", "crt=3"} {
		pods := f.later[0].PodUIDs("agent")
		f.putSecret("cert", renewed)
		f.waitSecret("cert", renewed, f.Members...)
		f.WaitPhase("agent", v1alpha1.PhaseComplete)
		f.WaitCondition("agent", v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonBaseWithdrawn)
		f.requireImage(rolloutV1, f.Members...)
		f.Must(harness.Expect(!slices.Equal(pods, f.later[0].PodUIDs("agent")), "the renewal restarted no pod"))
		f.Controller.Restart()
	}

	f.rollout("retry").OK()
	f.WaitReady("agent")
	f.requireImage(rolloutV2, f.Members...)
	f.waitSecret("cert", "crt=3", f.Members...)
}

func TestChangedSnapshotIsNeverSent(t *testing.T) {
	f := newRolloutFleet(t, 1, 1)
	f.putSecret("cert", "crt=1")
	f.installStaged(f.agentReading("cert", "crt"))
	snapshot := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: f.RegistryNamespace, Name: strings.TrimPrefix(f.snapshots()[0], "secret/"),
	}}
	f.rollout("pause").OK()
	f.putSecret("cert", "crt=2")
	f.waitSnapshots(2)

	f.Controller.Kill()
	f.Must(f.Host.Get(snapshot))
	f.Host.Delete(snapshot)
	f.Host.Apply(&corev1.Secret{Data: map[string][]byte{"crt": []byte("other")}, ObjectMeta: metav1.ObjectMeta{
		Namespace: snapshot.Namespace, Name: snapshot.Name, Labels: snapshot.Labels, Annotations: snapshot.Annotations,
	}})
	f.canary.Delete(&corev1.Secret{ObjectMeta: f.Meta("cert")})
	f.Controller.Restart()
	f.WaitCluster("agent", f.canary.Name, "", v1alpha1.ReasonSecretSnapshotLost)
	f.Must(f.canary.Absent(&corev1.Secret{ObjectMeta: f.Meta("cert")}))

	f.putSecret("cert", "crt=1")
	f.waitSecret("cert", "crt=1", f.canary)
}

func TestStagedSecretReturnsAfterItsHistoryIsLost(t *testing.T) {
	f := newRolloutFleet(t, 2, 1)
	f.putSecret("cert", "crt=1")
	f.installStaged(f.agentReading("cert", "crt"))

	f.Controller.Kill()
	f.Host.Kubectl("delete", "controllerrevisions", "-l", v1alpha1.LabelRevisionOf).OK()
	f.Host.Kubectl("delete", "secrets", "-n", f.RegistryNamespace, "-l", v1alpha1.LabelSnapshotOf).OK()
	f.putSecret("cert", "crt=2")
	f.release(rolloutCrash)
	f.Controller.Restart()
	f.WaitPhase("agent", v1alpha1.PhaseRolledBack)
	f.requireImage(rolloutV1, f.Members...)
	f.waitSecret("cert", "crt=1", f.Members...)
}
