package health

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

func TestOwnDeletionsOutrunTheCache(t *testing.T) {
	cached := &nodestate.Pod{UID: "a", Ready: true}
	sub := &subject{deleted: map[types.UID]struct{}{"a": {}}}
	for range 2 {
		pods := []*nodestate.Pod{cached, {UID: "b"}}
		if sub.markDeleted(pods); !pods[0].Terminating || pods[1].Terminating || cached.Terminating {
			t.Fatalf("got %+v and %+v, and the cache holds %+v", pods[0], pods[1], cached)
		}
	}
	if sub.markDeleted(nil); len(sub.deleted) != 0 {
		t.Errorf("still remembers %v after the cache caught up", sub.deleted)
	}
}
