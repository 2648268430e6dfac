package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/test/fleet"
	"daemonfleet.io/daemonfleet/test/harness"
)

// These tests provoke each message that internal/kube/messages.go depends on, and
// its near misses. They fail when a version of Kubernetes rewords one.

// provoker makes requests that the host refuses.
type provoker struct {
	env    *harness.Env
	client *kube.Client
}

func provokeAs(e *harness.Env, identity fleet.Identity) provoker {
	client, err := kube.NewClient(e.Host.RESTConfig(identity))
	e.Must(err)
	return provoker{e, client}
}

// create takes the object's fields other than its metadata.
func (p provoker) create(res kube.Resource, name, fields string) error {
	body := fmt.Appendf(nil, `{"metadata":{"name":%q},%s}`, name, fields)
	_, err := p.client.Create(p.env.Ctx, res, p.env.Namespace, body, kube.WriteOptions{})
	return err
}

// change creates an object, and returns the error of replacing its fields.
func (p provoker) change(res kube.Resource, name, before, after string) error {
	name = p.env.Namespace + "-" + name
	p.env.Must(p.create(res, name, before))
	body := fmt.Appendf(nil, `{"metadata":{"name":%q},%s}`, name, after)
	_, err := p.client.Update(p.env.Ctx, res, p.env.Namespace, name, body, kube.WriteOptions{})
	p.env.Must(p.client.Delete(p.env.Ctx, res, p.env.Namespace, name, metav1.DeleteOptions{}))
	return err
}

// refusal is an error and some words of it, which show that the intended one was provoked.
type refusal struct {
	err  error
	says string
}

// expectOnly requires that the named predicate, and no other, is true of each refusal.
func expectOnly(t *testing.T, want string, refusals map[string]refusal) {
	t.Helper()
	predicates := map[string]func(error) bool{
		"IsImmutableField": kube.IsImmutableField, "IsStartupRefusal": kube.IsStartupRefusal,
		"IsTooLarge": kube.IsTooLarge, "IsAbsent": kube.IsAbsent,
	}
	for name, r := range refusals {
		if r.err == nil || !strings.Contains(r.err.Error(), r.says) {
			t.Errorf("%s: got %.300v, want %q", name, r.err, r.says)
		}
		for predicate, matches := range predicates {
			if matches(r.err) != (predicate == want) {
				t.Errorf("%s: %s is %t of %.300v", name, predicate, matches(r.err), r.err)
			}
		}
	}
}

const noPredicate = ""

func roleRefTo(name string) string {
	return fmt.Sprintf(`"roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"ClusterRole","name":%q}`, name)
}

func TestMessagesOfImmutableFields(t *testing.T) {
	e := harness.New(t, harness.Options{})
	p := provokeAs(e, e.Host.Admin)
	const sealed, resealed = `"immutable":true,"data":{"a":"YQ=="}`, `"immutable":true,"data":{"a":"Yg=="}`
	const never = `"value":1,"preemptionPolicy":"Never"`
	expectOnly(t, "IsImmutableField", map[string]refusal{
		"an immutable ConfigMap": {p.change(kube.ConfigMaps, "a", sealed, resealed), "data: Forbidden"},
		"an immutable Secret":    {p.change(kube.Secrets, "a", sealed, resealed), "data: Forbidden"},
		"the immutable flag":     {p.change(kube.ConfigMaps, "b", sealed, `"data":{}`), "immutable: Forbidden"},
		"a Secret's type":        {p.change(kube.Secrets, "b", `"type":"a/a"`, `"type":"a/b"`), "type: Invalid value"},
		"a RoleBinding's role":   {p.change(kube.RoleBindings, "a", roleRefTo("a"), roleRefTo("b")), "roleRef: "},
		"a ClusterRoleBinding's role": {
			p.change(kube.ClusterRoleBindings, "a", roleRefTo("a"), roleRefTo("b")), "roleRef: ",
		},
		"a PriorityClass's value":      {p.change(kube.PriorityClasses, "a", `"value":1`, `"value":2`), "alue: "},
		"a PriorityClass's preemption": {p.change(kube.PriorityClasses, "b", `"value":1`, never), "reemptionPolicy: "},
	})
	const plain, badKey, immutableKey = `"data":{}`, `"data":{"a b":""}`, `"data":{"is immutable":""}`
	expectOnly(t, noPredicate, map[string]refusal{
		"an invalid key":           {p.change(kube.ConfigMaps, "c", plain, badKey), "a valid config key"},
		"an object of that name":   {p.change(kube.ConfigMaps, "immutable", plain, badKey), "a valid config key"},
		"a key of that name":       {p.change(kube.ConfigMaps, "d", plain, immutableKey), "a valid config key"},
		"a flag of the wrong type": {p.change(kube.ConfigMaps, "e", plain, `"immutable":"yes"`), "ConfigMap.immutable"},
	})
}

func TestMessagesOfDenials(t *testing.T) {
	e := harness.New(t, harness.Options{})
	user := e.Namespace + "-author"
	e.Must(e.Host.Grant(e.Ctx, user, e.Namespace, []rbacv1.PolicyRule{
		{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"roles", "rolebindings"},
			Verbs: []string{"create"}},
	}))
	p := provokeAs(e, e.Host.Certificate(user))
	e.Eventually("the grant takes effect", func() error { return p.create(kube.Roles, "empty", `"rules":[]`) })
	const readSecrets = `"rules":[{"apiGroups":[""],"resources":["secrets"],"verbs":["get"]}]`
	_, listErr := p.client.List(e.Ctx, kube.Nodes, "", metav1.ListOptions{})
	expectOnly(t, "IsStartupRefusal", map[string]refusal{
		"a write without the right": {p.create(kube.ConfigMaps, "a", `"data":{}`), "cannot create"},
		"a list without the right":  {listErr, "cannot list"},
		"escalation by a role":      {p.create(kube.Roles, "a", readSecrets), "attempting to grant"},
		"escalation by a binding":   {p.create(kube.RoleBindings, "a", roleRefTo("cluster-admin")), "to grant"},
	})

	admin := provokeAs(e, e.Host.Admin)
	const pod = `"spec":{"priorityClassName":"nothing","containers":[{"name":"a","image":"a"}]}`
	protected := admin.client.Delete(e.Ctx, kube.Namespaces, "", metav1.NamespacePublic,
		metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	expectOnly(t, noPredicate, map[string]refusal{
		"a pod that admission refuses": {admin.create(kube.Pods, "a", pod), "is forbidden"},
		"a protected namespace":        {protected, "is forbidden"},
	})
}

func TestMessagesOfSize(t *testing.T) {
	e := harness.New(t, harness.Options{})
	p := provokeAs(e, e.Host.Admin)
	data := func(kib int) string { return `"data":{"a":"` + strings.Repeat("x", kib<<10) + `"}` }
	revision := func(kib int) error { return p.create(kube.ControllerRevisions, "a", `"revision":1,`+data(kib)) }
	expectOnly(t, "IsTooLarge", map[string]refusal{
		"over etcd's 1.5 MiB":             {revision(1792), "etcdserver: "},
		"over the 2 MiB of etcd's client": {revision(2560), "ResourceExhausted"},
		"over the API server's 3 MiB":     {revision(3073), "limit is 3145728"},
	})
	expectOnly(t, noPredicate, map[string]refusal{
		"a ConfigMap over its own limit": {p.create(kube.ConfigMaps, "a", data(1025)), "Too long"},
	})
}

func TestMessagesOfAbsence(t *testing.T) {
	e := harness.New(t, harness.Options{})
	p := provokeAs(e, e.Host.Admin)
	get := func(res kube.Resource) error {
		_, err := p.client.Get(e.Ctx, res, e.Namespace, "nothing")
		return err
	}
	expectOnly(t, "IsAbsent", map[string]refusal{
		"a core object":     {get(kube.Secrets), "not found"},
		"one in a group":    {get(kube.DaemonSets), "not found"},
		"a custom resource": {get(kube.Propagations), "not found"},
	})
	things := kube.Resource{Group: "apps", Version: "v1", Plural: "things"}
	_, subresourceErr := p.client.Patch(e.Ctx, kube.Secrets, e.Namespace, "nothing", types.MergePatchType, []byte("{}"),
		kube.WriteOptions{Subresource: "status"})
	expectOnly(t, noPredicate, map[string]refusal{
		"an absent resource type": {get(things), "requested resource"},
		"an absent subresource":   {subresourceErr, "requested resource"},
		"an absent group":         {get(kube.Resource{Group: "example.com", Version: "v1", Plural: "things"}), "404"},
	})
}

const webhookEncryption = `
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [validatingwebhookconfigurations.admissionregistration.k8s.io]
  providers: [{secretbox: {keys: [{name: key, secret: %q}]}}]
`

// An admission plugin refuses writes until its cache has loaded. Here that never
// happens, because the server restarts without the key to a webhook configuration.
func TestMessageOfAServerThatIsStarting(t *testing.T) {
	config := filepath.Join(t.TempDir(), "encryption.yaml")
	setKey := func(key string) {
		text := fmt.Appendf(nil, webhookEncryption, strings.Repeat(key, 43)+"=")
		if err := os.WriteFile(config, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	setKey("A")
	e := harness.New(t, harness.Options{EmptyHost: true, Host: fleet.ClusterOptions{
		Bare: true, APIServerFlags: []string{"--encryption-provider-config=" + config},
	}})
	p := provokeAs(e, e.Host.Admin)
	webhooks, err := p.client.Resolve(e.Ctx, "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
	e.Must(err)
	e.Must(p.create(webhooks, "unreadable", `"webhooks":[]`))

	setKey("Q")
	e.Host.APIServer().Kill()
	ctx, cancel := context.WithCancel(e.Ctx)
	var starting sync.WaitGroup
	starting.Go(func() { _ = e.Host.StartAPIServer(ctx) }) // It waits in vain for the server to be ready.
	defer starting.Wait()
	defer cancel()
	e.Eventually("the server refuses a write", func() error {
		err = p.create(kube.ConfigMaps, "a", `"data":{}`)
		return harness.Expect(apierrors.IsForbidden(err), "got %v", err)
	})
	expectOnly(t, "IsStartupRefusal", map[string]refusal{"a write": {err, "not yet ready"}})
}
