package clusters

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	fedv1 "sigs.k8s.io/kubefed/pkg/apis/core/v1beta1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/kubeconfig"
)

const marker = "s3cr3t-marker"

func kubeconfigFor(host, user string) string {
	return "clusters: [{name: c, cluster: {server: https://" + host + "}}]\n" +
		"users: [{name: u, user: {" + user + "}}]\n" +
		"contexts: [{name: x, context: {cluster: c, user: u}}]\n"
}

// stored takes a Secret's data the way that it comes from the host.
func stored(t *testing.T, data map[string]string) *secret {
	s := corev1.Secret{Data: map[string][]byte{}}
	s.Name, s.Annotations = "eu-1", map[string]string{corev1.LastAppliedConfigAnnotation: marker}
	for key, value := range data {
		s.Data[key] = []byte(value)
	}
	raw, _ := json.Marshal(s)
	o, err := kube.Parse(raw)
	if err != nil {
		t.Fatal(err)
	}
	decoded, _ := decodeSecret(o)
	return decoded
}

func direct() *fedv1.KubeFedCluster {
	return &fedv1.KubeFedCluster{Spec: fedv1.KubeFedClusterSpec{
		APIEndpoint: "spec.invalid", SecretRef: fedv1.LocalSecretReference{Name: "eu-1"},
	}}
}

func TestWhichKeyOfTheSecretIsUsed(t *testing.T) {
	config, value := kubeconfigFor("kubeconfig.invalid", ""), kubeconfigFor("value.invalid", "")
	for _, test := range []struct {
		data          map[string]string
		owned, direct string
	}{
		{map[string]string{"token": "t", "kubeconfig": config, "value": value}, "kubeconfig.invalid", "spec.invalid"},
		{map[string]string{"token": "", "kubeconfig": "\n", "value": value}, "value.invalid", "value.invalid"},
		{map[string]string{"token": "t"}, `no key "kubeconfig" or "value"`, "spec.invalid"},
		{map[string]string{"token": ""}, "no key", `"token" of the Secret "eu-1" is empty`},
		{map[string]string{"kubeconfig": ""}, `"kubeconfig" of the Secret "eu-1" is empty`, "is empty"},
		{nil, "no key", `no key "token", "kubeconfig" or "value"`},
	} {
		s := stored(t, test.data)
		owned := kubeFedClusterFor(s, kubeconfig.Policy{})
		for fedCluster, want := range map[*fedv1.KubeFedCluster]string{owned: test.owned, direct(): test.direct} {
			var got string
			if access, cause := sourceOf(fedCluster, s).access(kubeconfig.Policy{}); cause != nil {
				got = cause.message
			} else {
				got = access.Server
			}
			if !strings.Contains(got, want) {
				t.Errorf("%v: got %q, want %q", test.data, got, want)
			}
		}
	}
}

func TestOnlyWhatAConnectionUsesChangesTheSource(t *testing.T) {
	for key, specMatters := range map[string]bool{"kubeconfig": false, "token": true} {
		s, edited := stored(t, map[string]string{key: "old"}), direct()
		before := sourceOf(direct(), s)
		edited.Labels = map[string]string{"env": "prod"}
		if !before.equal(sourceOf(edited, stored(t, map[string]string{key: "old", "unrelated": "x"}))) {
			t.Errorf("%s: a label or an unrelated key would reconnect", key)
		}
		if before.equal(sourceOf(edited, stored(t, map[string]string{key: "new"}))) {
			t.Errorf("%s: a new credential would not reconnect", key)
		}
		edited.Spec.APIEndpoint = "moved.invalid"
		if before.equal(sourceOf(edited, s)) == specMatters {
			t.Errorf("%s: a new endpoint should reconnect: %t", key, specMatters)
		}
	}
}

func TestAnOwnedKubeFedClusterFollowsItsSecret(t *testing.T) {
	s := stored(t, map[string]string{"kubeconfig": kubeconfigFor("a.invalid", "token: "+marker)})
	s.labels = map[string]string{"env": "prod", "old": "x"}
	existing := kubeFedClusterFor(s, kubeconfig.Policy{})
	if written, _ := json.Marshal(existing); strings.Contains(string(written), marker) || !ownedBySecret(existing) {
		t.Errorf("wrote %s", written)
	}
	existing.Annotations = map[string]string{"daemonfleet.io/paused": "true"}
	if patch := syncPatch(existing, kubeFedClusterFor(s, kubeconfig.Policy{})); patch != nil {
		t.Errorf("patched at rest: %+v", patch)
	}
	s.labels = map[string]string{"env": "canary"}
	patch, _ := json.Marshal(syncPatch(existing, kubeFedClusterFor(s, kubeconfig.Policy{})))
	if !strings.Contains(string(patch), `"labels":{"env":"canary","old":null}`) ||
		strings.Contains(string(patch), "annotations") {
		t.Errorf("patched with %s", patch)
	}
}

// FuzzRegistrationSecret checks that any Secret gives a server or one printable
// line, and that a credential put in place of TOKEN is in neither.
func FuzzRegistrationSecret(f *testing.F) {
	for _, seed := range []string{
		"", "TOKEN", "\xff\xfea\x00", "&a [*a]", "a: *TOKEN", "a: !!int TOKEN",
		`{"contexts":[null]}`, "contexts: [{name: \"\\e[2J\"}, {}]",
		kubeconfigFor("a.invalid", "token: TOKEN"),
		kubeconfigFor("a.invalid", "token: [TOKEN]"),
		kubeconfigFor("a.invalid", "client-key-data: TOKEN"),
		kubeconfigFor("a.invalid",
			"exec: {command: allowed, apiVersion: client.authentication.k8s.io/v1, args: [TOKEN]}"),
		kubeconfigFor("u:TOKEN@a.invalid", "tokenFile: x"),
	} {
		f.Add(seed, "")
		f.Add("", seed)
	}
	f.Fuzz(func(t *testing.T, config, token string) {
		// Names and URLs may be shown, so only a token's value is marked.
		config = strings.ReplaceAll(config, "user: {token: TOKEN}}", "user: {token: "+marker+"}}")
		s := stored(t, map[string]string{"kubeconfig": config, "token": strings.ReplaceAll(token, "TOKEN", marker)})
		access, cause := sourceOf(direct(), s).access(kubeconfig.Policy{ExecPlugins: []string{"allowed"}})
		var shown string
		if cause != nil {
			shown = cause.message
			if cause.reason == "" || len(shown) > maxMessageBytes {
				t.Fatalf("got %q", cause)
			}
		} else {
			shown = access.Server
			if !strings.HasPrefix(shown, "http") {
				t.Fatalf("the server is %q", shown)
			}
		}
		if shown == "" || strings.ContainsFunc(shown, unicode.IsControl) || strings.Contains(shown, marker) {
			t.Fatalf("shows %q", shown)
		}
	})
}
