package clusters

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"daemonfleet.io/daemonfleet/internal/kubeconfig"
)

// testRegistration is a registration that learns its identity after latency.
type testRegistration struct {
	Name, Server, Authority string
	Identity, Recorded      string
	Created                 int64
	Latency                 time.Duration
}

type outcome struct {
	original, toRecord string
	took               time.Duration
}

// startUp plays one start of the controller.
func startUp(t *testing.T, registrations ...testRegistration) []outcome {
	outcomes := make([]outcome, len(registrations))
	synctest.Test(t, func(t *testing.T) {
		ids, start := newIdentities(), time.Now()
		var entered []*candidate
		for _, e := range registrations {
			entered = append(entered, ids.add(e.Name, time.Unix(e.Created, 0), e.Recorded))
		}
		var members sync.WaitGroup
		for i, e := range registrations {
			members.Go(func() {
				ids.setServer(entered[i], &kubeconfig.Access{Server: e.Server, Authority: []byte(e.Authority)})
				time.Sleep(e.Latency)
				original := ids.resolve(t.Context(), entered[i], e.Identity)
				outcomes[i] = outcome{original, ids.toRecord(entered[i]), time.Since(start)}
			})
		}
		members.Wait()
	})
	return outcomes
}

func TestAFastRegistrationBesideAnOlderSlowOne(t *testing.T) {
	fast := testRegistration{Name: "a", Server: "fast", Authority: "ca", Identity: "x", Created: 2}
	for name, test := range map[string]struct {
		slow testRegistration
		want outcome
	}{
		"loses at once to a recorded identity": {
			testRegistration{Identity: "x", Recorded: "x", Latency: time.Hour}, outcome{"z", "", 0},
		},
		"waits for the same server": {
			testRegistration{Identity: "x", Server: "fast", Latency: 5 * time.Second},
			outcome{"z", "", 5 * time.Second},
		},
		"however long that one's probe may take while a fleet connects": {
			testRegistration{Identity: "x", Server: "fast", Latency: 15 * time.Second},
			outcome{"z", "", 15 * time.Second},
		},
		"waits for the same authority": {
			testRegistration{Identity: "x", Authority: "ca", Latency: time.Second}, outcome{"z", "", time.Second},
		},
		"but only briefly": {
			testRegistration{Identity: "y", Authority: "ca", Latency: time.Hour},
			outcome{"", "x", sameAuthorityTimeout},
		},
		"and not if that one's identity is known": {
			testRegistration{Identity: "y", Recorded: "y", Authority: "ca", Latency: time.Hour}, outcome{"", "x", 0},
		},
		"never waits for an unrelated cluster": {
			testRegistration{Identity: "y", Authority: "other", Latency: time.Hour}, outcome{"", "x", 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.slow.Name, test.slow.Created = "z", 1
			if got := startUp(t, fast, test.slow)[0]; got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestEachClusterHasOneOriginalAndRestartsKeepIt(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		registrations := make([]testRegistration, rapid.IntRange(1, 6).Draw(rt, "count"))
		letter := rapid.SampledFrom([]string{"x", "y", "z"})
		for i := range registrations {
			registrations[i] = testRegistration{
				Name: fmt.Sprint(i), Server: letter.Draw(rt, "server"), Authority: letter.Draw(rt, "authority"),
				Identity: letter.Draw(rt, "identity"), Created: rapid.Int64Range(0, 2).Draw(rt, "created"),
			}
		}
		var first []string
		for range 3 {
			for i := range registrations {
				registrations[i].Latency = time.Duration(rapid.IntRange(0, 10).Draw(rt, "latency")) * time.Second
			}
			originals, names := map[string]int{}, []string{}
			for i, o := range startUp(t, registrations...) {
				registrations[i].Recorded = o.toRecord
				if o.original == "" {
					originals[registrations[i].Identity]++
					names = append(names, registrations[i].Name)
				}
			}
			for _, e := range registrations {
				if originals[e.Identity] != 1 {
					rt.Fatalf("%s has %d originals", e.Identity, originals[e.Identity])
				}
			}
			if first == nil {
				first = names
			}
			if !slices.Equal(first, names) {
				rt.Fatalf("the originals were %v, and after a restart %v", first, names)
			}
		}
	})
}

func TestADuplicateIsWokenWhenTheOriginalLeaves(t *testing.T) {
	for name, leave := range map[string]func(*identities, *candidate){
		"by being unregistered":   (*identities).remove,
		"by leading to a new one": func(ids *identities, c *candidate) { ids.resolve(t.Context(), c, "y") },
	} {
		t.Run(name, func(t *testing.T) {
			ids := newIdentities()
			original, duplicate := ids.add("a", time.Unix(1, 0), "x"), ids.add("b", time.Unix(0, 0), "")
			if got := ids.resolve(t.Context(), duplicate, "x"); got != "a" {
				t.Fatalf("the original is %q", got)
			}
			leave(ids, original)
			if len(duplicate.recheck) == 0 || ids.decide(duplicate) != "" {
				t.Error("the duplicate did not take over")
			}
			ids.remove(original)
			ids.remove(duplicate)
			if len(ids.byIdentity)+len(ids.unidentified) != 0 {
				t.Errorf("%v and %v remain", ids.byIdentity, ids.unidentified)
			}
		})
	}
}
