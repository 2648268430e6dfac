package compat

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// buildOutsider builds testdata/outsider as a module of its own, in which Go refuses to import an internal package.
func buildOutsider(t *testing.T) string {
	const module = "daemonfleet.io/daemonfleet"
	root, err := fleet.Checkout(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/outsider")); err != nil {
		t.Fatal(err)
	}
	output(t, root, "cp", "go.mod", "go.sum", dir)
	output(t, dir, "go", "mod", "edit",
		"-module=example.com/outsider", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	output(t, dir, "go", "build", "-buildvcs=false", "-ldflags=-s -w", ".")
	return filepath.Join(dir, "outsider")
}

func TestAnotherModuleCanUseWhatMentionsInternalTypes(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1, Nodes: 2})
	base := e.NewDaemonSet("agent", "example.com/agent:1")
	base.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "config"}}},
	}
	e.Host.Apply(&corev1.ConfigMap{ObjectMeta: e.Meta("config")})
	e.Propagate(base)
	e.WaitReady("agent")
	host, err := kube.NewClient(e.Host.RESTConfig(e.Host.Admin))
	e.Must(err)
	stored, err := host.Get(e.Ctx, kube.DaemonSets, e.Namespace, "agent")
	e.Must(err)
	digest := federation.BaseDigest(stored)

	outsider := e.Program("", e.Host.KubeconfigPath, e.RegistryNamespace, e.Namespace)
	outsider.Path = buildOutsider(t)
	e.Contains(outsider.OK(),
		"history: [example.com/agent:1]\n",
		"current: true\n",
		"digest: "+digest+" "+digest+"\n",
		"without a kind: the *v1.ConfigMap has no apiVersion or no kind\n",
		"dependencies: config []\n",
		"preview: m1 2 <nil>\n",
		"managed: m1 config\n",
	)
}
