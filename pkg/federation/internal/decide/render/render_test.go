package render

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

const agentRevision = `
discover: true
daemonSet:
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent, namespace: ns}
  spec:
    selector: {matchLabels: {app: agent}}
    template:
      spec:
        serviceAccountName: agent
        futureField: {a: 1}
        volumes: [{name: config, configMap: {name: config}}]
        initContainers: [{name: init, image: "busybox:1"}]
        containers: [{name: agent, image: "example.com/team/agent:1"}, {name: side, image: "example.com/side:1"}]
objects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: ns}, data: {tpl: "{{cluster.name}}"}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: extra, namespace: ns}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: agent}
  roleRef: {kind: ClusterRole, name: view}
  subjects: [{kind: Group, name: admins}, {kind: ServiceAccount, name: agent, namespace: ns}, {kind: ServiceAccount, name: other, namespace: ns}]
`

var eu = Cluster{Name: "eu-1", Labels: map[string]string{"region": "eu"}, Annotations: map[string]string{"odd": "x: [{{cluster.name}}\n\"$1"}}

func rendererWith(t *testing.T, more string) *Renderer {
	t.Helper()
	var content revision.Content
	if err := yaml.UnmarshalStrict([]byte(agentRevision+more), &content); err != nil {
		t.Fatal(err)
	}
	rev, err := revision.New(content)
	if err != nil {
		t.Fatal(err)
	}
	renderer, err := New(rev)
	if err != nil {
		t.Fatal(err)
	}
	return renderer
}

// lookUp returns the JSON at "Kind/name path" in a bundle.
func lookUp(t *testing.T, bundle *Bundle, where string) string {
	t.Helper()
	name, pathText, _ := strings.Cut(where, " ")
	path, err := fieldpath.Parse(pathText)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range append([]Dependency{{Ref: bundle.Main().Ref, Object: bundle.Main().Object}}, bundle.Dependencies...) {
		if d.Ref.Kind+"/"+d.Ref.Name == name && d.Object != nil {
			value, _ := path.Get(d.Object.Fields())
			return string(digest.JSON(value))
		}
	}
	return "absent"
}

func TestFor(t *testing.T) {
	const pod = "DaemonSet/agent spec.template.spec."
	for name, c := range map[string]struct{ more, where, want string }{
		"braces outside overrides stay":       {"", "ConfigMap/config data.tpl", `"{{cluster.name}}"`},
		"an unused object is left out":        {"", "ConfigMap/extra kind", "absent"},
		"a binding keeps only our account":    {"targetNamespace: sys", "ClusterRoleBinding/agent subjects", `[{"kind":"ServiceAccount","name":"agent","namespace":"sys"}]`},
		"dependencies follow the namespace":   {"targetNamespace: sys", "ConfigMap/config metadata.namespace", `"sys"`},
		"a registry keeps the path":           {"overrides: [{registry: 'm.{{cluster.labels.region}}.io:5000/c'}]", pod + "containers[name=agent].image", `"m.eu.io:5000/c/team/agent:1"`},
		"a registry knows Docker Hub's names": {"overrides: [{registry: m.io}]", pod + "initContainers[name=init].image", `"m.io/library/busybox:1"`},
		"an override for others does nothing": {"overrides: [{clusterSelector: {matchLabels: {region: us}}, registry: '{{cluster.nope}}'}]", pod + "containers[name=side].image", `"example.com/side:1"`},
		"containers merge by name":            {"overrides: [{patch: {spec: {template: {spec: {containers: [{name: agent, image: x}]}}}}}]", pod + "containers[name=side].image", `"example.com/side:1"`},
		"a field newer than ours merges":      {"overrides: [{patch: {spec: {template: {spec: {futureField: {b: 2}}}}}}]", pod + "futureField", `{"a":1,"b":2}`},
		"later overrides win":                 {"overrides: [{registry: a.io}, {registry: b.io}]", pod + "containers[name=side].image", `"b.io/side:1"`},
		"a value that looks like YAML or a variable stays text": {
			"overrides: [{target: {kind: ConfigMap, name: config}, jsonPatch: [{op: add, path: /data/v, value: '{{cluster.annotations.odd}} {{ .Values.x }}'}]}]",
			"ConfigMap/config data.v", `"x: [{{cluster.name}}\n\"$1 {{ .Values.x }}"`,
		},
		"what an override refers to comes along": {
			"overrides: [{patch: {spec: {template: {spec: {volumes: [{name: x, configMap: {name: extra}}]}}}}}]", "ConfigMap/extra kind", `"ConfigMap"`,
		},
		"an include follows its selector": {
			"include: [{apiVersion: v1, kind: ConfigMap, namespace: ns, name: extra, clusterSelector: {matchLabels: {region: us}}}]", "ConfigMap/extra kind", "absent",
		},
	} {
		t.Run(name, func(t *testing.T) {
			bundle, err := rendererWith(t, c.more).For(eu)
			if err != nil {
				t.Fatal(err)
			}
			if got := lookUp(t, bundle, c.where); got != c.want {
				t.Errorf("%s is %s, want %s", c.where, got, c.want)
			}
		})
	}
}

func TestABadOverrideIsNamed(t *testing.T) {
	for override, want := range map[string]string{
		"{registry: '{{cluster.nmae}}'}":                                 "is not a variable",
		"{registry: '{{cluster.labels.zone}}.io'}":                       `no label "zone"`,
		"{registry: 'https://m.io'}":                                     "must be a host name",
		"{patch: {metadata: {name: other}}}":                             "changes metadata.name",
		"{jsonPatch: [{op: remove, path: /spec/selector}]}":              "changes spec.selector",
		"{jsonPatch: [{op: replace, path: /spec/nope/x, value: 1}]}":     "jsonPatch of DaemonSet ns/agent",
		"{patch: {spec: {minReadySeconds: soon}}}":                       "not a valid DaemonSet",
		"{target: {kind: ConfigMap, name: typo}, patch: {data: {a: b}}}": "not among the objects",
	} {
		_, err := rendererWith(t, "overrides: [{registry: ok.io}, "+override+"]").For(eu)
		if err == nil || !strings.HasPrefix(err.Error(), "overrides[1]: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want overrides[1] and %q", override, err, want)
		}
	}
}

func TestTheDigestChangesOnlyWhereTheObjectsDo(t *testing.T) {
	before, after := rendererWith(t, ""), rendererWith(t, "overrides: [{clusterSelector: {matchLabels: {region: eu}}, registry: m.io}]")
	for _, cluster := range []Cluster{eu, {Name: "us-1"}} {
		a, _ := before.For(cluster)
		b, _ := after.For(cluster)
		if changed := a.Digest != b.Digest; changed != (cluster.Name == eu.Name) {
			t.Errorf("%s: changed is %t", cluster.Name, changed)
		}
	}
}

func TestClean(t *testing.T) {
	for name, c := range map[string]struct{ in, want string }{
		"a base loses server fields, tracking marks and the template-only selector": {`
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: a
  uid: u
  finalizers: [f]
  labels: {team: x, helm.sh/chart: c, app.kubernetes.io/managed-by: Helm, kustomize.toolkit.fluxcd.io/name: k}
  annotations: {meta.helm.sh/release-name: r, argocd.argoproj.io/tracking-id: t, deprecated.daemonset.template.generation: "1"}
spec: {template: {metadata: {labels: {helm.sh/chart: c}}, spec: {hostPID: true, nodeSelector: {daemonfleet.io/template-only: "true"}}}}
status: {numberReady: 1}`,
			`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a, labels: {team: x}}, spec: {template: {metadata: {labels: {helm.sh/chart: c}}, spec: {hostPID: true}}}}`},
		"a Service loses its addresses": {
			`{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ports: [{port: 80, nodePort: 30000}]}}`,
			`{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}]}}`,
		},
		"a Deployment loses the count that its cluster keeps": {
			`{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, annotations: {deployment.kubernetes.io/revision: "2"}}}`,
			`{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}}`,
		},
		"a headless Service stays headless": {
			`{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {clusterIP: None, clusterIPs: [None]}}`,
			`{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {clusterIP: None}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var in, want json.RawMessage
			if err := yaml.Unmarshal([]byte(c.in), &in); err != nil {
				t.Fatal(err)
			}
			if err := yaml.Unmarshal([]byte(c.want), &want); err != nil {
				t.Fatal(err)
			}
			object, err := kube.Parse(in)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Clean(object); err != nil || string(digest.JSON(got)) != string(want) {
				t.Errorf("got %s, %v; want %s", digest.JSON(got), err, want)
			}
		})
	}
}
