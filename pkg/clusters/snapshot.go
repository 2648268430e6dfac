package clusters

import (
	"slices"
	"strings"
	"sync"
)

// snapshot is the sorted list of clusters. It is copied only when a change
// follows a read, so a burst of either costs no copy.
type snapshot struct {
	mu       sync.Mutex
	clusters []*Cluster
	shared   bool // a caller of all may still hold the slice
}

func (s *snapshot) all() []*Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shared = true
	return slices.Clip(s.clusters)
}

func (s *snapshot) get(name string) *Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, found := s.find(name); found {
		return s.clusters[i]
	}
	return nil
}

// set removes the name if cluster is nil.
func (s *snapshot) set(name string, cluster *Cluster) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shared {
		s.clusters, s.shared = slices.Clone(s.clusters), false
	}
	switch i, found := s.find(name); {
	case found && cluster == nil:
		s.clusters = slices.Delete(s.clusters, i, i+1)
	case found:
		s.clusters[i] = cluster
	case cluster != nil:
		s.clusters = slices.Insert(s.clusters, i, cluster)
	}
}

func (s *snapshot) find(name string) (int, bool) {
	return slices.BinarySearchFunc(s.clusters, name, func(c *Cluster, name string) int {
		return strings.Compare(c.Name, name)
	})
}
