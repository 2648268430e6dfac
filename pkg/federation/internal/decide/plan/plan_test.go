package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

const (
	restartedAt = `spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]`
	image       = "spec.template.spec.containers[name=c].image"
)

func TestCopies(t *testing.T) {
	v1 := agent("a", "v1", "1")
	for name, play := range map[string]func(*store){
		"dependencies come first, and roles before bindings": func(s *store) {
			s.want(v1, Advance, "create ClusterRole, create ConfigMap, create ServiceAccount, create ClusterRoleBinding, create DaemonSet")
		},
		"a missing dependency holds every write": func(s *store) { s.want(agent("a", "v1", ""), Advance, "DependencyMissing") },
		"a foreign DaemonSet holds every write": func(s *store) {
			s.put(daemonSetYAML("a", "v1"))
			s.want(v1, Advance, "Conflict")
		},
		"another fleet's copy is not adopted": func(s *store) {
			s.sync(v1, Advance)
			s.policy.Adopt = true
			s.edit("DaemonSet", "a", `metadata.annotations["daemonfleet.io/fleet"]`, "other")
			s.want(v1, Advance, "Conflict")
		},
		"a differing selector is never replaced": func(s *store) {
			s.policy.Adopt = true
			s.put(strings.Replace(daemonSetYAML("a", "v1"), "app: a", "app: b", 1))
			s.want(v1, Advance, "SelectorImmutable")
		},
		"a differing foreign role is not bound": func(s *store) {
			s.put(roleYAML("get, delete"))
			s.want(v1, Advance, "Conflict")
		},
		"a foreign ConfigMap is used as it is": func(s *store) {
			s.put(configYAML("own"), roleYAML("get"))
			s.want(v1, Advance, "create ServiceAccount, create ClusterRoleBinding, create DaemonSet")
			s.equal("note", s.plan(v1, Advance).Notes[0].Reason, "DependencyDiffers")
		},
		"an added field is drift, and a restart or an own label is not": func(s *store) {
			s.sync(v1, Advance)
			s.edit("DaemonSet", "a", restartedAt, "now")
			s.edit("DaemonSet", "a", "metadata.labels.own", "x")
			s.want(v1, Advance, "")
			s.edit("DaemonSet", "a", "spec.template.spec.nodeSelector.off", "true")
			s.want(v1, Advance, "update DaemonSet")
			s.equal("selector", s.get("DaemonSet", "a", "spec.template.spec.nodeSelector"), "null")
			s.equal("kept", s.get("DaemonSet", "a", restartedAt)+s.get("DaemonSet", "a", "metadata.labels.own"), `"now""x"`)
		},
		"an ignored field is the member's": func(s *store) {
			s.policy.Ignore = []fieldpath.Path{must(fieldpath.Parse(image))}
			s.sync(v1, Advance)
			s.edit("DaemonSet", "a", image, "own")
			s.want(agent("a", "v2", "2"), Advance, "update ConfigMap, update DaemonSet")
			s.equal("image", s.get("DaemonSet", "a", image), `"own"`)
		},
		"a config change restarts the pods, and its rollback restores the template": func(s *store) {
			s.sync(v1, Advance)
			before := s.template("a")
			s.want(agent("a", "v1", "2"), Advance, "update ConfigMap, update DaemonSet")
			s.want(v1, Revert, "update ConfigMap, update DaemonSet")
			s.equal("template", s.template("a"), before)
		},
		"repairing a ConfigMap restarts nothing": func(s *store) {
			s.sync(v1, Advance)
			s.edit("ConfigMap", "config", "data.k", "drift")
			s.want(v1, Advance, "update ConfigMap")
		},
		"without restartOnChange a config change restarts nothing": func(s *store) {
			s.sync(v1, Advance)
			s.policy.RestartOnChange = false
			s.want(agent("a", "v1", "2"), Advance, "update ConfigMap")
		},
		"adopting the same agent restarts nothing, also after an earlier life": func(s *store) {
			s.sync(v1, Advance)
			v2 := agent("a", "v1", "2")
			s.sync(v2, Advance)
			before := s.template("a")
			s.release("a", "DaemonSet", "a", true)
			s.release("a", "ConfigMap", "config", true)
			s.policy.Adopt = true
			s.sync(v2, Advance)
			s.equal("template", s.template("a"), before)
		},
		"adopting from an export that has a restart stamp restarts nothing": func(s *store) {
			s.put(daemonSetYAML("a", "v1"), configYAML("1"))
			s.edit("DaemonSet", "a", restartedAt, "here")
			s.policy.Adopt = true
			s.sync(restarted("there"), Advance)
			s.equal("after adoption", s.get("DaemonSet", "a", restartedAt), `"here"`)
			s.sync(restarted("later"), Advance)
			s.equal("after a restart of the base", s.get("DaemonSet", "a", restartedAt), `"later"`)
		},
		"an adopted copy is not written while the host has yet to learn its way back": func(s *store) {
			s.put(daemonSetYAML("a", "v1"), configYAML("1"))
			s.policy.Adopt, s.good = true, agent("a", "v1", "1")
			s.sync(agent("a", "v2", "1"), Advance)
			withoutConfig := bundleOf(revision.Content{DaemonSet: digest.JSON(agent("a", "v3", "").Main().Object.Fields())})
			s.sync(withoutConfig, Advance)
			s.good = nil
			s.equal("steps", fmt.Sprint(len(s.plan(withoutConfig, Repair).Steps)), "0")
		},
		"adoption removes Helm's marks, except the one that keeps it from deleting the agent": func(s *store) {
			const keep, release = `metadata.annotations["helm.sh/resource-policy"]`, `metadata.annotations["meta.helm.sh/release-name"]`
			s.put(daemonSetYAML("a", "v1"), configYAML("1"))
			s.edit("DaemonSet", "a", keep, "keep")
			s.edit("DaemonSet", "a", release, "a")
			s.policy.Adopt = true
			s.sync(v1, Advance)
			s.equal("marks", s.get("DaemonSet", "a", keep)+s.get("DaemonSet", "a", release), `"keep"null`)
		},
		"adopting with other config restarts the pods, even across a crash": func(s *store) {
			s.put(daemonSetYAML("a", "v1"), configYAML("own"))
			s.policy.Adopt = true
			before := s.template("a")
			s.do(*s.plan(v1, Advance).First)
			steps := s.plan(v1, Advance).Steps
			for _, step := range steps[:len(steps)-1] {
				s.do(step)
			}
			if s.sync(v1, Advance); s.template("a") == before {
				s.Fatal("the pods keep the old config")
			}
		},
	} {
		t.Run(name, func(t *testing.T) { play(newStore(t)) })
	}
}

func TestSharedDependencies(t *testing.T) {
	a1, a2, b1, b2 := agent("a", "v", "1"), agent("a", "v", "2"), agent("b", "v", "1"), agent("b", "v", "2")
	const onlyB = `[{"kind":"ServiceAccount","name":"b","namespace":"ns"}]`
	for name, play := range map[string]func(*store){
		"it moves when the last owner wants it to, and both restart": func(s *store) {
			s.want(a2, Advance, "DependencyShared")
			s.want(a1, Repair, "")
			s.want(b1, Advance, "")
			s.want(b2, Advance, "update ConfigMap, update DaemonSet")
			s.want(a2, Advance, "update DaemonSet")
		},
		"a rollback takes it back once, and it does not flap": func(s *store) {
			s.sync(a2, Advance)
			s.sync(b2, Advance)
			s.sync(a2, Advance)
			s.want(a1, Revert, "update ConfigMap, update DaemonSet")
			s.sync(b2, Advance)
			s.want(a1, Revert, "")
			s.equal("config", s.get("ConfigMap", "config", "data.k"), `"1"`)
		},
		"another owner's rollback restarts no pod of this one": func(s *store) {
			s.sync(a2, Advance)
			s.sync(b2, Advance)
			s.sync(a2, Advance)
			s.sync(a1, Revert)
			s.want(b2, Advance, "DependencyShared")
			s.want(b1, Advance, "update DaemonSet")
		},
		"it is not repaired while a copy that shares it is paused": func(s *store) {
			s.paused = "ns/b"
			s.edit("ConfigMap", "config", "data.k", "incident")
			s.want(a1, Advance, "Paused")
			s.equal("config", s.get("ConfigMap", "config", "data.k"), `"incident"`)
		},
		"it outlives one owner, less that owner's subjects": func(s *store) {
			s.equal("first", s.release("a", "ClusterRoleBinding", "binding", false), "mark ClusterRoleBinding")
			s.equal("subjects", s.get("ClusterRoleBinding", "binding", "subjects"), onlyB)
			s.equal("last", s.release("b", "ClusterRoleBinding", "binding", false), "delete ClusterRoleBinding")
		},
		"it stays for an orphaned copy": func(s *store) {
			s.release("b", "ClusterRoleBinding", "binding", true)
			s.release("a", "ClusterRoleBinding", "binding", false)
			s.equal("subjects", s.get("ClusterRoleBinding", "binding", "subjects"), onlyB)
			s.equal("metadata", s.get("ClusterRoleBinding", "binding", "metadata"), `{"name":"binding"}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			s.sync(a1, Advance)
			s.want(b1, Advance, "create ServiceAccount, update ClusterRoleBinding, create DaemonSet")
			s.want(a1, Advance, "")
			play(s)
		})
	}
}

func TestAnOptionalConfigMapThatARevisionLacks(t *testing.T) {
	optional := func(value string) *render.Bundle {
		text := strings.Replace(daemonSetYAML("a", "v"), "{name: config}", "{name: config, optional: true}", 1)
		content := revision.Content{Discover: true, DaemonSet: must(yaml.YAMLToJSON([]byte(text)))}
		content.BuiltIn = []dependency.Ref{dependency.NewRef(kube.ServiceAccounts, "ns", "a")}
		if value != "" {
			content.Objects = append(content.Objects, must(yaml.YAMLToJSON([]byte(configYAML(value)))))
		}
		return bundleOf(content)
	}
	absent, present := optional(""), optional("1")
	for name, play := range map[string]func(*store){
		"goes with a return, which restores the template": func(s *store) {
			s.sync(absent, Advance)
			before := s.template("a")
			s.want(present, Advance, "create ConfigMap, update DaemonSet")
			s.want(absent, Revert, "delete ConfigMap, update DaemonSet")
			s.equal("template", s.template("a"), before)
		},
		"goes with the next revision if only a trial brought it": func(s *store) {
			s.good = absent
			s.sync(absent, Advance)
			s.sync(present, Advance)
			s.want(absent, Advance, "delete ConfigMap, update DaemonSet")
		},
		"stays if the cluster ran well with it, also in a later return": func(s *store) {
			s.good = present
			s.sync(present, Advance)
			s.want(absent, Advance, "")
			s.good = absent
			s.want(absent, Revert, "")
		},
		"stays if it was adopted": func(s *store) {
			s.put(configYAML("1"))
			s.sync(absent, Advance)
			s.policy.Adopt = true
			s.sync(present, Advance)
			s.want(absent, Revert, "")
		},
	} {
		t.Run(name, func(t *testing.T) { play(newStore(t)) })
	}
}

func TestEqualSecretsFromTwoNamespacesAreShared(t *testing.T) {
	s := newStore(t)
	s.secrets = render.Secrets{}
	puller := func(name, value string) *render.Bundle {
		source := dependency.NewRef(kube.Secrets, "base-"+name, "pull")
		s.secrets[source] = must(render.Secret(must(kube.Parse(fmt.Appendf(nil,
			`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"pull","namespace":%q},"data":{"k":%q}}`, source.Namespace, value)))))
		return bundleOf(revision.Content{
			Discover: true, TargetNamespace: "ns", Secrets: []dependency.Ref{source}, DaemonSet: fmt.Appendf(nil,
				`{"apiVersion":"apps/v1","kind":"DaemonSet","metadata":{"name":%q,"namespace":%q},"spec":{"template":{"spec":{"imagePullSecrets":[{"name":"pull"}]}}}}`,
				name, source.Namespace),
		})
	}
	s.want(puller("a", "b2xk"), Advance, "create Secret, create DaemonSet")
	s.want(puller("b", "b2xk"), Advance, "create DaemonSet")
	s.want(puller("a", "bmV3"), Advance, "update Secret")
	s.want(puller("b", "b2xk"), Advance, "DependencyShared")
	s.want(puller("b", "bmV3"), Advance, "")
}

func TestADeletedCopyIsMadeAgainWhileASharedConfigMapIsBehind(t *testing.T) {
	s := newStore(t)
	s.sync(agent("a", "v", "2"), Advance)
	s.sync(agent("b", "v", "2"), Advance)
	s.sync(agent("a", "v", "1"), Revert)
	delete(s.live, dependency.RefOf(s.find("DaemonSet", "b")))
	s.want(agent("b", "v", "2"), Advance, "DependencyShared")
	s.remakes = true
	s.want(agent("b", "v", "2"), Advance, "create DaemonSet, DependencyShared")
	s.equal("config", s.get("ConfigMap", "config", "data.k"), `"1"`)
}

func TestAnAdoptedBindingKeepsItsOtherSubjects(t *testing.T) {
	s := newStore(t)
	s.put(bindingYAML)
	s.policy.Adopt = true
	s.sync(agent("a", "v", "1"), Advance)
	s.release("a", "ClusterRoleBinding", "binding", false)
	s.equal("subjects", s.get("ClusterRoleBinding", "binding", "subjects"), `[{"kind":"ServiceAccount","name":"b","namespace":"ns"}]`)
}

func TestTheWayBackOfAReplacedCopyHoldsTheDependenciesThatStayedOurs(t *testing.T) {
	s := newStore(t)
	s.policy.Adopt = true
	s.sync(agent("a", "v1", "good"), Advance)
	s.put(daemonSetYAML("a", "theirs"))
	bad := bundleOf(revision.Content{
		Discover: true, DaemonSet: must(yaml.YAMLToJSON([]byte(daemonSetYAML("a", "v2")))),
		Objects: []json.RawMessage{must(yaml.YAMLToJSON([]byte(configYAML("bad"))))},
	})
	wayBack := bundleOf(s.plan(bad, Advance).Adopted[0].Content)
	s.sync(bad, Advance)
	s.release("a", "ClusterRoleBinding", "binding", false)

	s.want(wayBack, Revert, "update ConfigMap, create ClusterRoleBinding, update DaemonSet")
	s.equal("config", s.get("ConfigMap", "config", "data.k"), `"good"`)
}

func TestTheWayBackOfAReplacedCopyHoldsWhatTheNewRevisionLeavesAsItIs(t *testing.T) {
	withOption := func(image string) *render.Bundle {
		ds := strings.Replace(daemonSetYAML("a", image), "{name: config}", "{name: config, optional: true}", 1)
		return agentWith("a", ds, "1")
	}
	for name, tc := range map[string]struct {
		good *render.Bundle
		want string
	}{
		"an optional ConfigMap of the good revision": {
			withOption("v1"), "ClusterRole ClusterRoleBinding ConfigMap ServiceAccount",
		},
		"but not one that an earlier attempt may have made": {nil, "ClusterRole ClusterRoleBinding ServiceAccount"},
	} {
		s := newStore(t)
		s.policy.Adopt, s.good = true, tc.good
		s.sync(withOption("v1"), Advance)
		s.put(daemonSetYAML("a", "theirs"))
		var kinds []string
		for _, include := range s.plan(withOption("v2"), Advance).Adopted[0].Content.Include {
			kinds = append(kinds, include.Kind)
		}
		slices.Sort(kinds)
		s.equal(name, strings.Join(kinds, " "), tc.want)
	}
}

func TestABindingOfOthersToAnotherRoleIsNotAdopted(t *testing.T) {
	s := newStore(t)
	s.put(strings.Replace(bindingYAML, "name: role", "name: theirs", 1))
	s.policy.Adopt = true
	s.sync(agent("a", "v", "1"), Advance)
	s.equal("role", s.get("ClusterRoleBinding", "binding", "roleRef.name"), `"theirs"`)
	s.equal("note", s.plan(agent("a", "v", "1"), Advance).Notes[0].Reason, "DependencyDiffers")
}

// Members hold these marks. If this test fails, an upgrade rewrites every copy or restarts its pods.
func TestStoredFormatsDoNotChange(t *testing.T) {
	s := newStore(t)
	s.sync(agent("a", "v1", "1"), Advance)
	s.sync(agent("a", "v1", "2"), Advance)
	s.equal("copy", s.get("DaemonSet", "a", "metadata.annotations"),
		`{"daemonfleet.io/fleet":"fleet","daemonfleet.io/propagation":"ns/a","daemonfleet.io/record":"{\"rendered\":\"ebfffc8f635c18847930162621583bb1\",\"bundle\":\"4f7dc0c0a75edac19ff5a06e988d6c8c\",\"config\":{\"config\":\"4b0e703edf22d74d\"}}","daemonfleet.io/revision":"7d4f2cef","daemonfleet.io/sequence":"1"}`)
	s.equal("stamp", s.get("DaemonSet", "a", "spec.template.metadata"),
		`{"annotations":{"daemonfleet.io/config":"3a60b3a64738d813"}}`)
	s.equal("dependency", s.get("ConfigMap", "config", "metadata.annotations"),
		`{"daemonfleet.io/fleet":"fleet","daemonfleet.io/propagation":"ns/a","daemonfleet.io/record":"{\"rendered\":\"5ed1b6b173c1de032dea3020c0ccf2dd\",\"claims\":{\"ns/a\":{\"want\":\"43c20075e60523b6\"}},\"holds\":\"43c20075e60523b6\",\"data\":\"beba40f493970c23\"}"}`)
}
