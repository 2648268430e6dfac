package health

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/nodestate"
)

func TestOwnDeletionsOutrunTheCache(t *testing.T) {
	cached := []*nodestate.Pod{{UID: "a", Ready: true}, {UID: "b"}}
	deleted := sets.New[types.UID]("a")
	for range 2 {
		var pods []*nodestate.Pod
		pods, deleted = markDeleted(cached, deleted)
		if !pods[0].Terminating || pods[1].Terminating || cached[0].Terminating {
			t.Fatalf("got %+v and %+v, and the cache holds %+v", pods[0], pods[1], cached[0])
		}
	}
	if _, left := markDeleted(nil, deleted); len(left) != 0 {
		t.Errorf("still remembers %v after the cache caught up", left)
	}
}
