package plan

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

var (
	secretRef = dependency.NewRef(kube.Secrets, "ns", "login")
	secretKey = revision.SecretKey("the key of the tests")
)

// hostSecret renders the Secret "login", which has the data given as YAML.
func hostSecret(data string) *render.Object {
	text := "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: ns}, data: {" + data + "}}"
	return must(render.Secret(must(kube.Parse(must(yaml.YAMLToJSON([]byte(text)))))))
}

// reading is a DaemonSet whose pods read the Secret "login" by the further fields of a secretKeyRef.
func reading(name, selector string) revision.Content {
	text := fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s, namespace: ns},
 spec: {template: {spec: {
 containers: [{name: c, env: [{name: V, valueFrom: {secretKeyRef: {name: login, %s}}}]}]}}}}`, name, selector)
	daemonSet := must(yaml.YAMLToJSON([]byte(text)))
	return revision.Content{Discover: true, DaemonSet: daemonSet, Secrets: []dependency.Ref{secretRef}}
}

// staged returns a bundle that stages the Secret with some data, or as absent, and stores its snapshot.
func (s *store) staged(content revision.Content, data string) *render.Bundle {
	secret := revision.StagedSecret{Ref: secretRef}
	if data != "" {
		secret.Version = secretKey.Version(hostSecret(data).Fields())
		s.secrets[render.SnapshotRef(secret)] = hostSecret(data)
	}
	content.Staged = []revision.StagedSecret{secret}
	return bundleOf(content)
}

func (s *store) hasData(want string) {
	s.Helper()
	s.equal("the Secret's data", s.get("Secret", "login", "data"), want)
}

func TestSecrets(t *testing.T) {
	a, b := reading("a", "key: k"), reading("b", "key: k")
	for name, play := range map[string]func(*store){
		"a removed key stays while the pods require it, and the rest is sent": func(s *store) {
			s.secrets[secretRef] = hostSecret("k: one, other: one, unused: one")
			s.sync(bundleOf(a), Advance)
			s.secrets[secretRef] = hostSecret("renamed: one, other: two")
			s.want(bundleOf(a), Repair, "update Secret")
			s.hasData(`{"k":"one","other":"two","renamed":"one"}`)
		},
		"a removed key outlasts the copy that requires it, and then goes": func(s *store) {
			s.sync(bundleOf(a), Advance)
			s.secrets[secretRef] = hostSecret("renamed: one")
			next := bundleOf(reading("a", "key: renamed"))
			for _, step := range s.plan(next, Advance).Steps {
				s.do(step)
			}
			s.hasData(`{"k":"one","renamed":"one"}`)
			s.want(next, Advance, "update Secret")
			s.hasData(`{"renamed":"one"}`)
		},
		"a key stays for a return target and for another owner's copy": func(s *store) {
			s.secrets[secretRef] = hostSecret("k: one, old: one, theirs: one, unused: one")
			s.sync(bundleOf(a), Advance)
			s.sync(bundleOf(reading("b", "key: theirs")), Advance)
			s.secrets[secretRef] = hostSecret("k: one")
			s.do(must(Make(Input{
				Owner: ownerOf("a"), Bundle: bundleOf(a), Live: s.live, Secrets: s.secrets,
				RequiredKeys: dependency.SecretKeys{secretRef: {"old"}},
				Peers: Peers{
					Exists: func(string) bool { return true }, Paused: func(string) bool { return false },
					Copies: func() []*kube.Object { return []*kube.Object{s.find("DaemonSet", "b")} },
				},
			})).Steps[0])
			s.hasData(`{"k":"one","old":"one","theirs":"one"}`)
		},
		"an optional key goes at once": func(s *store) {
			optional := bundleOf(reading("a", "key: k, optional: true"))
			s.sync(optional, Advance)
			s.secrets[secretRef] = hostSecret("renamed: one")
			s.want(optional, Repair, "update Secret")
			s.hasData(`{"renamed":"one"}`)
		},
		"staging restarts nothing, a change does, and its return restores the template": func(s *store) {
			s.sync(bundleOf(a), Advance)
			before := s.template("a")
			s.want(s.staged(a, "k: one"), Advance, "")
			s.want(s.staged(a, "k: two"), Prepare, "")
			s.want(s.staged(a, "k: two"), Advance, "update Secret, update DaemonSet")
			s.want(s.staged(a, "k: one"), Revert, "update Secret, update DaemonSet")
			s.equal("template", s.template("a"), before)
		},
		"a change that comes with the switch restarts the pods": func(s *store) {
			s.sync(bundleOf(a), Advance)
			s.want(s.staged(a, "k: two"), Advance, "update Secret, update DaemonSet")
		},
		"without restartOnChange no pod restarts": func(s *store) {
			s.policy.RestartOnChange = false
			s.sync(s.staged(a, "k: one"), Advance)
			s.want(s.staged(a, "k: two"), Advance, "update Secret")
		},
		"a lost snapshot is never replaced by the host's value": func(s *store) {
			one, two := s.staged(a, "k: one"), s.staged(a, "k: two")
			s.sync(one, Advance)
			s.secrets = render.Secrets{secretRef: hostSecret("k: three")}
			s.want(one, Repair, "")
			s.want(two, Advance, "SecretSnapshotLost")
			s.hasData(`{"k":"one"}`)
			s.edit("Secret", "login", "data.k", "edited")
			s.want(one, Repair, "SecretSnapshotLost")
		},
		"a return takes back an optional Secret that came with the revision": func(s *store) {
			optional := reading("a", "key: k, optional: true")
			s.sync(s.staged(optional, ""), Advance)
			s.want(s.staged(optional, "k: one"), Advance, "create Secret, update DaemonSet")
			s.want(s.staged(optional, ""), Revert, "delete Secret, update DaemonSet")
		},
		"an immediate owner follows a staged one": func(s *store) {
			s.sync(bundleOf(b), Advance)
			s.sync(s.staged(a, "k: one"), Advance)
			s.secrets[secretRef] = hostSecret("k: two, added: two")
			s.want(bundleOf(b), Repair, "")
			needsMore := bundleOf(reading("b", "key: added"))
			s.want(needsMore, Advance, "DependencyShared")
			s.want(s.staged(a, "k: two, added: two"), Advance, "update Secret, update DaemonSet")
			s.want(needsMore, Advance, "update DaemonSet")
			s.want(s.staged(a, "k: one, added: one"), Revert, "update Secret, update DaemonSet")
			s.want(needsMore, Repair, "")
		},
		"a prewarm leaves it to the running revision that stages it": func(s *store) {
			s.sync(s.staged(a, "k: one"), Advance)
			s.secrets[secretRef] = hostSecret("k: two")
			s.want(bundleOf(a), Prepare, "")
			s.hasData(`{"k":"one"}`)
		},
		"one that is about to stage it does not undo the write of an owner that copies it at once": func(s *store) {
			s.sync(bundleOf(a), Advance)
			s.sync(bundleOf(b), Advance)
			s.secrets[secretRef] = hostSecret("k: two")
			s.want(bundleOf(b), Repair, "update Secret")
			s.secrets.HoldBack(secretRef, hostSecret("k: one"))
			s.want(bundleOf(a), Repair, "")
			s.hasData(`{"k":"two"}`)
		},
		"a return to before the staging restores it, although another owner uses it": func(s *store) {
			user := reading("b", "key: k")
			user.Secrets = nil
			s.sync(bundleOf(a), Advance)
			s.sync(bundleOf(user), Advance)
			s.secrets.HoldBack(secretRef, hostSecret("k: one"))
			s.sync(s.staged(a, "k: bad"), Advance)
			s.sync(bundleOf(a), Revert)
			s.hasData(`{"k":"one"}`)
		},
		"so does the return of the last of two that had begun to stage it": func(s *store) {
			s.sync(bundleOf(a), Advance)
			s.sync(bundleOf(b), Advance)
			s.secrets.HoldBack(secretRef, hostSecret("k: one"))
			s.sync(s.staged(a, "k: bad"), Advance)
			s.sync(s.staged(b, "k: bad"), Advance)
			s.sync(bundleOf(a), Revert)
			s.sync(bundleOf(b), Revert)
			s.hasData(`{"k":"one"}`)
		},
		"two staged owners change it together": func(s *store) {
			s.sync(s.staged(a, "k: one"), Advance)
			s.sync(s.staged(b, "k: one"), Advance)
			s.want(s.staged(a, "k: two"), Advance, "DependencyShared")
			s.want(s.staged(a, "k: one"), Repair, "")
			s.want(s.staged(b, "k: two"), Advance, "update Secret, update DaemonSet")
			s.want(s.staged(a, "k: two"), Advance, "update DaemonSet")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			s.secrets = render.Secrets{secretRef: hostSecret("k: one")}
			play(s)
		})
	}
}
