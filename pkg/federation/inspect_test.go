package federation

import (
	"testing"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

func TestSecretsChanged(t *testing.T) {
	staged := func(version revision.SecretVersion) *revision.Content {
		return &revision.Content{Staged: []revision.StagedSecret{{Version: version}}}
	}
	for name, tc := range map[string]struct {
		before, after *revision.Content
		want          bool
	}{
		"the same value":              {staged("key-a-a"), staged("key-a-a"), false},
		"a new value":                 {staged("key-a-a"), staged("key-b-b"), true},
		"a Secret that has appeared":  {staged(""), staged("key-a-a"), true},
		"one that has gone":           {staged("key-a-a"), staged(""), true},
		"one that was not staged yet": {&revision.Content{}, staged("key-a-a"), false},
		"another key tells nothing":   {staged("key-a-a"), staged("new-b-b"), false},
	} {
		if got := secretsChanged(tc.before, tc.after); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
