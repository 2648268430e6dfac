package drift

import (
	"fmt"
	"slices"
	"testing"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

func podField(name string) fieldpath.Path { return fieldpath.Fields("spec", "template", "spec", name) }

var agent = podField("hostname").With(fieldpath.Tree{"kind": "DaemonSet", "metadata": fieldpath.Tree{"name": "a"}}, "sent")

func TestWhatAdmissionDoesIsNotDriftAndAnEditIs(t *testing.T) {
	clock := 0
	for name, c := range map[string]struct {
		admit  func(fieldpath.Tree) fieldpath.Tree
		writes int
	}{
		"nothing":   {func(o fieldpath.Tree) fieldpath.Tree { return o }, 1},
		"a rewrite": {func(o fieldpath.Tree) fieldpath.Tree { return podField("hostname").With(o, "rewritten") }, 2},
		"a time stamp": {func(o fieldpath.Tree) fieldpath.Tree {
			clock++
			return podField("subdomain").With(o, fmt.Sprint(clock))
		}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			target := NewTarget(agent, nil)
			body, stored := target.Request(nil, Record{})
			live, writes := c.admit(body), 1
			for record := target.Accept(live, stored); fmt.Sprint(record) != fmt.Sprint(stored) && writes < 10; writes++ {
				sent := live
				live, stored = c.admit(sent), record
				record = target.AcceptAgain(sent, live, stored)
			}
			if state := target.Compare(live, stored); state != Current || writes != c.writes {
				t.Errorf("state %d after %d writes, want current after %d", state, writes, c.writes)
			}
			if target.Compare(podField("hostname").With(live, "edited"), stored) != Drifted {
				t.Error("an edit is not drift")
			}
			if NewTarget(podField("hostname").With(agent, "next"), nil).Compare(live, stored) != Outdated {
				t.Error("the object is not outdated by a new target")
			}
		})
	}
}

func TestADroppedFalseIsReportedOnlyWhereItHasAMeaning(t *testing.T) {
	target := NewTarget(podField("hostPID").With(podField("hostUsers").With(agent, false), false), nil)
	if got, want := target.Accept(agent, Record{}).Dropped, []string{"spec.template.spec.hostUsers"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
