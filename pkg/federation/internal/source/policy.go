package source

import (
	"slices"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// withPolicy names content. Under a rollout the policy is part of it, so that an edit of ignoreFields
// follows the waves. A revision that means the same in another form keeps its name, so that
// neither an upgrade nor adding or removing a rollout sends a withdrawn revision again.
func withPolicy(content revision.Content, p *v1alpha1.Propagation, past Past) (*revision.Revision, error) {
	forms, existing := policyForms(p, past.Implied), past.Revisions.Revisions()
	newestIsLost := past.Newest != "" && past.Revisions[past.Newest] == nil
	var best *revision.Revision
	for i, form := range forms {
		inForm := func(rev *revision.Revision) bool {
			policy := rev.Content.Policy
			if rev.Content.Adopted {
				return false
			}
			if policy == nil || form == nil {
				return policy == form
			}
			return policy.Reset == form.Reset
		}
		if i > 0 && !newestIsLost && !slices.ContainsFunc(existing, inForm) {
			continue
		}
		content.Policy = form
		switch rev, err := revision.New(content, existing...); {
		case err != nil && i == 0:
			return nil, err
		case err != nil:
		case rev.Name == past.Newest:
			return rev, nil
		case best == nil || (past.Revisions[best.Name] == nil && past.Revisions[rev.Name] != nil):
			best = rev
		}
	}
	return best, nil
}

// policyForms returns the values of Content.Policy that stand for a Propagation's policy.
// A new revision gets the first.
func policyForms(p *v1alpha1.Propagation, implied revision.Policy) []*revision.Policy {
	policy := revision.PolicyOf(p.Spec)
	forms := []*revision.Policy{&policy}
	if policy.IsDefault() {
		forms = append(forms, &revision.Policy{Reset: true})
	}
	switch {
	case p.Spec.Rollout == nil:
		return append([]*revision.Policy{nil}, forms...)
	case implied.Equal(policy):
		return append(forms, nil)
	}
	return forms[len(forms)-1:]
}
