package plan

import (
	"maps"
	"slices"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/drift"
)

// Release plans the write that ends an owner's use of an object that it owns.
// With orphan, the object stays for the orphaned copy, for good.
func Release(owner Owner, live *kube.Object, orphan bool) (Step, error) {
	ref := dependency.RefOf(live)
	fields, err := live.Fields()
	if err != nil {
		return Step{}, err
	}
	marks := drift.Read(live)
	claims := map[string]drift.Claim{}
	maps.Copy(claims, marks.Record.Claims)
	if orphan {
		claims[owner.Name] = drift.Claim{Subjects: claims[owner.Name].Subjects, Unmanaged: true}
	} else {
		delete(claims, owner.Name)
		if ref.IsBinding() && len(marks.Record.Claims) > 0 {
			fields = withSubjects(fields, claims)
		}
	}
	marks.Owners = slices.DeleteFunc(marks.Owners, func(name string) bool { return name == owner.Name })
	switch {
	case len(marks.Owners) > 0:
		marks.Record.Claims = claims
		return mark(live, fields, nil, marks), nil
	case len(claims) > 0 || dependency.NeverDeleted(ref):
		return Step{Op: Mark, Ref: ref, Live: live, Body: drift.Unmark(fields)}, nil
	}
	return Step{Op: Delete, Ref: ref, Live: live}, nil
}
