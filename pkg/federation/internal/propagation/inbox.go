package propagation

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/plan"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/worker"
)

// inbox holds what members have to tell one Propagation, so that they never wait for its pass.
type inbox struct {
	mu sync.Mutex
	mail
}

type mail struct {
	// reports holds each cluster's latest.
	reports map[string]*worker.Report
	writes  writes
	adopted []*revision.Revision
}

// writes holds the clusters that were written to, by the kind of write.
type writes map[plan.Op]sets.Set[string]

func (w *writes) add(op plan.Op, clusters ...string) {
	if *w == nil {
		*w = writes{}
	}
	if (*w)[op] == nil {
		(*w)[op] = sets.New[string]()
	}
	(*w)[op].Insert(clusters...)
}

func (i *inbox) report(cluster string, report *worker.Report) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.reports == nil {
		i.reports = map[string]*worker.Report{}
	}
	i.reports[cluster] = report
}

func (i *inbox) wrote(cluster string, op plan.Op) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if op == plan.Mark {
		op = plan.Update
	}
	i.writes.add(op, cluster)
}

func (i *inbox) adopt(rev *revision.Revision) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.adopted = append(i.adopted, rev)
}

func (i *inbox) take() mail {
	i.mu.Lock()
	defer i.mu.Unlock()
	taken := i.mail
	i.mail = mail{}
	return taken
}
