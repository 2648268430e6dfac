package main

import (
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"daemonfleet.io/daemonfleet/test/bench/simulated"
)

const (
	namespace        = "bench"
	daemonSetsPath   = "/apis/apps/v1/namespaces/" + namespace + "/daemonsets"
	propagationsPath = "/apis/daemonfleet.io/v1alpha1/namespaces/" + namespace + "/propagations"
)

var (
	//go:embed workload.yaml
	daemonSetYAML string
	//go:embed dependencies.yaml
	dependenciesYAML string

	daemonSetTemplate   = parseTemplates(daemonSetYAML)[0]
	dependencyTemplates = parseTemplates(dependenciesYAML)
	// agentTemplates are a whole agent. The DaemonSet is last, so a member that shows it has been sent the rest.
	agentTemplates = append(slices.Clone(dependencyTemplates), daemonSetTemplate)
)

// template is one of an agent's objects as JSON, with variables for what differs between agents.
type template struct {
	kind simulated.Kind
	text string
}

func parseTemplates(documents string) []template {
	var templates []template
	for document := range strings.SplitSeq(documents, "\n---\n") {
		var meta metav1.TypeMeta
		data, err := yaml.YAMLToJSON([]byte(document))
		if err == nil {
			err = json.Unmarshal(data, &meta)
		}
		if err != nil {
			panic(err)
		}
		templates = append(templates, template{text: string(data), kind: simulated.Kind{
			Group:      meta.GroupVersionKind().Group,
			Name:       meta.Kind,
			Plural:     strings.ToLower(meta.Kind) + "s",
			Namespaced: !strings.HasPrefix(meta.Kind, "Cluster"),
		}})
	}
	return templates
}

func (t template) path() string { return t.kind.Path(namespace) }

// workload is one version of one agent. All of its objects have its name.
type workload struct {
	name    string
	version int
}

func workloads(prefix string, n int) []workload {
	all := make([]workload, n)
	for i := range all {
		all[i].name = fmt.Sprintf("%s-%02d", prefix, i)
	}
	return all
}

func (w workload) image() string     { return fmt.Sprintf("example.com/%s:%d", w.name, w.version) }
func (w workload) path() string      { return daemonSetsPath + "/" + w.name }
func (w workload) daemonSet() []byte { return w.render(daemonSetTemplate) }

func (w workload) render(t template) []byte {
	variables := strings.NewReplacer("$NAME", w.name, "$IMAGE", w.image(), "$DOCKER_CONFIG", w.dockerConfig())
	return []byte(variables.Replace(t.text))
}

// dockerConfig is a pull Secret's value, with a password as long as a registry's signed token.
func (w workload) dockerConfig() string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil,
		`{"auths":{"example.com":{"username":%q,"password":%q}}}`, w.name, strings.Repeat("x", 800)))
}

// manifest is the bodies that create an agent, in the order of agentTemplates.
type manifest [][]byte

func (w workload) manifest() manifest {
	var bodies manifest
	for _, t := range agentTemplates {
		bodies = append(bodies, w.render(t))
	}
	return bodies
}

func (w workload) propagation() []byte {
	return fmt.Appendf(nil, `{"apiVersion":"daemonfleet.io/v1alpha1","kind":"Propagation","metadata":{"name":%q},`+
		`"spec":{"placement":{"clusterSelector":{}},"maxRemovals":"100%%"}}`, w.name)
}
