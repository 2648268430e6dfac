package dependency

import (
	"strings"
	"testing"

	"daemonfleet.io/daemonfleet/internal/kube"
)

func TestRequiredKeys(t *testing.T) {
	for name, spec := range map[string]string{
		"a variable":         "containers: [{env: [{valueFrom: {secretKeyRef: {name: a, key: k, OPTIONAL}}}]}]",
		"an init container":  "initContainers: [{env: [{valueFrom: {secretKeyRef: {name: a, key: k, OPTIONAL}}}]}]",
		"a volume's item":    "volumes: [{secret: {secretName: a, items: [{key: k}], OPTIONAL}}]",
		"a projected volume": "volumes: [{projected: {sources: [{secret: {name: a, items: [{key: k}], OPTIONAL}}]}}]",
	} {
		secret := NewRef(kube.Secrets, "ns", "a")
		for optional, want := range map[string]SecretKeys{"null": {secret: {"k"}}, "true": nil} {
			got := RequiredKeys(podSpec(strings.ReplaceAll(spec, "OPTIONAL", "optional: "+optional)), "ns")
			if !got.Equal(want) {
				t.Errorf("%s with optional: %s: got %v, want %v", name, optional, got, want)
			}
		}
	}
}
