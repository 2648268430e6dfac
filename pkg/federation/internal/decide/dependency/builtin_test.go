package dependency

import (
	"testing"

	"daemonfleet.io/daemonfleet/internal/kube"
)

func TestIsAccountToken(t *testing.T) {
	for fields, want := range map[string]bool{
		"type: kubernetes.io/service-account-token":               true,
		"type: kubernetes.io/dockerconfigjson":                    false,
		"stringData: {type: kubernetes.io/service-account-token}": false,
	} {
		if got := IsAccountToken(object(kube.Secrets, "a", fields)); got != want {
			t.Errorf("%s: got %t", fields, got)
		}
	}
}
