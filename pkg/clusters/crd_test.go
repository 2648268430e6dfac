package clusters

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// validation is the part of a schema that decides what a server accepts and keeps.
type validation struct {
	Type, Format string
	Required     []string
	Enum         []string
	Properties   map[string]*validation
	Items        *validation
}

func (v *validation) normalize() {
	if v == nil {
		return
	}
	slices.Sort(v.Required)
	v.Items.normalize()
	for _, property := range v.Properties {
		property.normalize()
	}
}

func clusterSchema(t *testing.T, path string) *validation {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(data), "\n---\n") {
		var crd struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema *validation }
				}
			}
		}
		if err := yaml.Unmarshal([]byte(document), &crd); err != nil {
			t.Fatal(err)
		}
		if crd.Spec.Names.Kind == "KubeFedCluster" {
			schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
			schema.normalize()
			return schema
		}
	}
	t.Fatalf("%s does not define KubeFedCluster", path)
	return nil
}

// The end-to-end tests run under the shipped CRD. This extends what they show to KubeFed's.
func TestTheShippedCRDValidatesAsKubeFedsDoes(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kubefed").Output()
	if err != nil {
		t.Fatal(err)
	}
	const crds = "charts/kubefed/charts/controllermanager/crds/crds.yaml"
	theirs := clusterSchema(t, filepath.Join(strings.TrimSpace(string(dir)), crds))
	ours := clusterSchema(t, "../../manifests/crds/core.kubefed.io_kubefedclusters.yaml")
	if len(ours.Properties) == 0 || !reflect.DeepEqual(ours, theirs) {
		oursText, _ := yaml.Marshal(ours)
		theirsText, _ := yaml.Marshal(theirs)
		t.Errorf("ours:\n%s\nKubeFed's:\n%s", oursText, theirsText)
	}
}
