package harness

import (
	"errors"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/manifests"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/fleet"
)

// Builds returns the latest release and the working tree. If the checkout lacks
// the released commit it skips the test, or with CI=true fails it.
func Builds(t *testing.T) (released, current fleet.Build) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a build of the release")
	}
	released, err := fleet.FindRelease(t.Context(), t.Output())
	if errors.Is(err, fleet.ErrNoRelease) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	current.Source, err = fleet.Checkout(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	current.Bin, err = binDir()
	if err != nil {
		t.Fatal(err)
	}
	return released, current
}

// Use makes later commands and controllers run the programs of a build.
// Controllers that were started before keep theirs.
func (e *Env) Use(build fleet.Build) { e.bin = build.Bin }

// Install runs "daemonfleet install" with the flags, and makes the account that it
// creates the host's Identity. An empty host needs that before it can have a controller.
func (e *Env) Install(flags ...string) {
	e.T.Helper()
	e.CLI(append([]string{"install"}, flags...)...).OK()
	identity, err := e.Host.account(manifests.ControllerAccount, nil)
	e.Must(err)
	e.Host.Identity = identity
}

// Join runs "daemonfleet join" with labels given as "key=value". The account that
// it creates becomes the cluster's Identity, and reaches the cluster without Proxy.
func (c *Cluster) Join(labels ...string) {
	e := c.env
	e.T.Helper()
	args := []string{"join", c.Name, "--member-kubeconfig", c.KubeconfigPath}
	for _, label := range labels {
		args = append(args, "--label", label)
	}
	e.CLI(args...).OK()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: e.RegistryNamespace, Name: c.Name}}
	e.Must(e.Host.Get(secret))
	account := secret.Annotations["daemonfleet.io/member-account"]
	identity, err := c.Token(e.Ctx, v1alpha1.DefaultRegistryNamespace, account)
	e.Must(err)
	c.Identity = identity
}
