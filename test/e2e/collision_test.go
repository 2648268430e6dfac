package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/harness"
)

func storedRevisions(e *harness.Env) []appsv1.ControllerRevision {
	e.T.Helper()
	list, err := e.Host.Client.AppsV1().ControllerRevisions(e.Namespace).List(e.Ctx,
		metav1.ListOptions{LabelSelector: v1alpha1.LabelRevisionOf + "=agent"})
	e.Must(err)
	return list.Items
}

// collidingImages returns two images that give a revision the same name when each is put in place of its image.
// A name is 32 bits of the hash of its JSON with sorted keys, so the search takes about 80,000 tries.
func collidingImages(e *harness.Env, stored []byte, image string) (first, second, name string) {
	var content map[string]any
	e.Must(json.Unmarshal(stored, &content))
	sorted, err := json.Marshal(content)
	e.Must(err)
	tried := map[[4]byte]string{}
	for n := 0; ; n++ {
		next := fmt.Sprint("example.com/agent:build-", n)
		sum := sha256.Sum256(bytes.Replace(sorted, []byte(image), []byte(next), 1))
		if earlier, found := tried[[4]byte(sum[:4])]; found {
			return earlier, next, hex.EncodeToString(sum[:4])
		}
		tried[[4]byte(sum[:4])] = next
	}
}

func TestAChangeBetweenContentsWhoseNamesCollideIsDelivered(t *testing.T) {
	e := harness.Start(t, harness.Options{Members: 1})
	deliver := func(image string) string {
		e.SetImage("agent", image)
		e.Members[0].WaitImage("agent", image)
		return e.WaitSynced("agent").Status.Revision
	}
	waitStored := func(name, image string) (data []byte) {
		e.Eventually("revision "+name+" is stored with "+image, func() error {
			for _, stored := range storedRevisions(e) {
				if stored.Name == "agent-fleet-"+name {
					data = stored.Data.Raw
				}
			}
			return harness.Expect(bytes.Contains(data, []byte(strconv.Quote(image))), "it holds %q", data)
		})
		return data
	}
	e.Propagate(e.NewDaemonSet("agent", agentV1))
	first, second, shared := collidingImages(e, waitStored(e.WaitSynced("agent").Status.Revision, agentV1), agentV1)

	firstName := deliver(first)
	e.Must(harness.Expect(firstName == shared, "%s is revision %s, and the search expected %s", first, firstName, shared))
	secondName := deliver(second)
	e.Must(harness.Expect(secondName != shared, "%s and %s are both revision %s", first, second, shared))
	waitStored(firstName, first)
	waitStored(secondName, second)

	e.Must(harness.Expect(deliver(first) == firstName, "%s has a new name when it comes back", first))
	e.Must(harness.Expect(deliver(second) == secondName, "%s has a new name when it comes back", second))
}
