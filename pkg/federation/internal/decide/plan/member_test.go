package plan

import (
	"fmt"
	"maps"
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

// store holds the bodies of planned steps, to plan from next. What an API server
// makes of them is the subject of the end-to-end tests.
type store struct {
	*testing.T
	live    map[dependency.Ref]*kube.Object
	policy  Policy
	paused  string
	secrets render.Secrets
	good    *render.Bundle
	remakes bool
}

func newStore(t *testing.T) *store {
	return &store{T: t, live: map[dependency.Ref]*kube.Object{}, policy: Policy{RestartOnChange: true}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func daemonSetYAML(name, image string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s, namespace: ns}, spec: {selector: {matchLabels: {app: a}},
 template: {spec: {serviceAccountName: %[1]s, containers: [{name: c, image: "%s", envFrom: [{configMapRef: {name: config}}]}]}}}}`, name, image)
}

func configYAML(value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: ns}, data: {k: "%s"}}`, value)
}

func roleYAML(verb string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: role}, rules: [{verbs: [%s]}]}`, verb)
}

const bindingYAML = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: binding}, roleRef: {kind: ClusterRole, name: role},
 subjects: [{kind: ServiceAccount, name: a, namespace: ns}, {kind: ServiceAccount, name: b, namespace: ns}]}`

// agent renders a DaemonSet with its own account, and a ConfigMap, role and binding that all agents share.
func agent(name, image, config string) *render.Bundle {
	return agentWith(name, daemonSetYAML(name, image), config)
}

// agentWith is agent with a DaemonSet of the caller's own.
func agentWith(name, daemonSet, config string) *render.Bundle {
	content := revision.Content{Discover: true, DaemonSet: must(yaml.YAMLToJSON([]byte(daemonSet)))}
	objects := []string{fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: ns}}`, name), roleYAML("get"), bindingYAML}
	if config != "" {
		objects = append(objects, configYAML(config))
	}
	for _, object := range objects {
		content.Objects = append(content.Objects, must(yaml.YAMLToJSON([]byte(object))))
	}
	return bundleOf(content)
}

// restarted renders the agent "a" from a base with a restart stamp.
func restarted(at string) *render.Bundle {
	fields := restartedAtPath.With(agent("a", "v1", "1").Main().Object.Fields(), at)
	return bundleOf(revision.Content{DaemonSet: digest.JSON(fields)})
}

func bundleOf(content revision.Content) *render.Bundle {
	return must(must(render.New(must(revision.New(content)))).For(render.Cluster{Name: "m"}))
}

func ownerOf(name string) Owner { return Owner{Fleet: "fleet", Name: "ns/" + name} }

func (s *store) put(texts ...string) {
	for _, text := range texts {
		object := must(kube.Parse(must(yaml.YAMLToJSON([]byte(text)))))
		s.live[dependency.RefOf(object)] = object
	}
}

func (s *store) do(step Step) string {
	if delete(s.live, step.Ref); step.Op != Delete {
		s.live[step.Ref] = must(kube.Parse(digest.JSON(step.Body)))
	}
	return string(step.Op) + " " + step.Ref.Kind
}

func (s *store) plan(bundle *render.Bundle, mode Mode) Plan {
	owner := ownerOf(bundle.Main().Ref.Name)
	owned := slices.DeleteFunc(slices.SortedFunc(maps.Keys(s.live), dependency.Compare), func(ref dependency.Ref) bool {
		return ref.Is(kube.DaemonSets) || !owner.Owns(s.live[ref])
	})
	var dependencies []*kube.Object
	for _, ref := range owned {
		dependencies = append(dependencies, s.live[ref])
	}
	return must(Make(Input{
		Owner: owner, Owned: dependencies, Policy: s.policy, Mode: mode, Sequence: 1, Bundle: bundle,
		Live: s.live, Secrets: s.secrets, Good: s.good, Remakes: s.remakes,
		Peers: Peers{Exists: func(string) bool { return true }, Paused: func(name string) bool { return name == s.paused }},
	}))
}

// sync carries out plans, and returns the writes other than marks, and the cause if any.
func (s *store) sync(bundle *render.Bundle, mode Mode) string {
	p := s.plan(bundle, mode)
	if p.First != nil {
		s.do(*p.First)
		p = s.plan(bundle, mode)
	}
	var did []string
	for _, step := range p.Steps {
		if text := s.do(step); step.Op != Mark {
			did = append(did, text)
		}
	}
	if again := s.plan(bundle, mode); len(again.Steps) > 0 {
		s.Fatalf("planning again gives %s of %s", again.Steps[0].Op, again.Steps[0].Ref)
	}
	if !p.Cause.None() {
		did = append(did, p.Cause.Reason)
	}
	return strings.Join(did, ", ")
}

func (s *store) want(bundle *render.Bundle, mode Mode, want string) {
	s.Helper()
	if got := s.sync(bundle, mode); got != want {
		s.Fatalf("got %q, want %q", got, want)
	}
}

func (s *store) find(kind, name string) *kube.Object {
	for ref, object := range s.live {
		if ref.Kind == kind && ref.Name == name {
			return object
		}
	}
	return nil
}

// get returns the JSON of one field.
func (s *store) get(kind, name, path string) string {
	value, _ := must(fieldpath.Parse(path)).Get(must(s.find(kind, name).Fields()))
	return string(digest.JSON(value))
}

func (s *store) edit(kind, name, path string, value string) {
	object := s.find(kind, name)
	s.do(Step{Ref: dependency.RefOf(object), Body: must(fieldpath.Parse(path)).With(must(object.Fields()), value)})
}

func (s *store) template(name string) string { return s.get("DaemonSet", name, "spec.template") }

func (s *store) release(owner, kind, name string, orphan bool) string {
	return s.do(must(Release(ownerOf(owner), s.find(kind, name), orphan)))
}

func (s *store) equal(what, got, want string) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %s, want %s", what, got, want)
	}
}
