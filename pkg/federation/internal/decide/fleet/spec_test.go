package fleet

import (
	"testing"
	"time"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/cause"
)

func TestSpecDefaults(t *testing.T) {
	type outcome struct {
		waves            int
		settle, deadline time.Duration
		rollback         bool
	}
	for name, tc := range map[string]struct {
		spec string
		want outcome
	}{
		"without a rollout there are no waves":    {"", outcome{}},
		"a rollout without waves does not settle": {"rollout: {}", outcome{1, 0, 10 * time.Minute, false}},
		"waves settle, and have an implied last one": {
			"rollout: {waves: [{name: canary}]}", outcome{2, 5 * time.Second, 10 * time.Minute, false},
		},
		"what is set is kept, even zero": {
			"rollout: {waves: [{name: canary}], settle: 0s, progressDeadline: 1m, onFailure: Rollback}",
			outcome{2, 0, time.Minute, true},
		},
	} {
		s := spec{}.update(propagation(tc.spec))
		equal(t, name, outcome{len(s.rollout.Waves), s.settle, s.rollout.Deadline, s.rollout.Rollback}, tc.want)
		equal(t, name, s.invalid, cause.Cause{})
	}
}

func TestAFaultThatTheSchemaCannotCatchMakesTheSpecInvalid(t *testing.T) {
	const selector = `{matchExpressions: [{key: env, operator: Near}]}`
	for name, fields := range map[string]string{
		"in the placement": invalidSpec,
		"in ignoreFields":  `ignoreFields: ["spec[["]`,
		"in a wave":        `rollout: {waves: [{name: canary, clusterSelector: ` + selector + `}]}`,
		"in firstNodes":    `rollout: {podOrder: {firstNodes: ` + selector + `}}`,
		"in lastPods":      `rollout: {podOrder: {lastPods: ` + selector + `}}`,
	} {
		equal(t, name, spec{}.update(propagation(fields)).invalid.Reason, v1alpha1.ReasonInvalidSpec)
	}
}
