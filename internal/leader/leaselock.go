package leader

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/golang/glog"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"daemonfleet.io/daemonfleet/internal/kube"
)

// Leases is the resource that elections use.
var Leases = kube.Resource{
	Group: "coordination.k8s.io", Version: "v1", Plural: "leases", Kind: "Lease", Namespaced: true,
}

// leaseLock stores the election's record in a Lease. client-go's own LeaseLock misses renewals that fall in one
// second, and lets a standby replace a deleted Lease while its holder still writes.
type leaseLock struct {
	client                    *kube.Client
	namespace, name, identity string
	timeout                   time.Duration
	reached                   atomic.Bool

	// lease is as last read or written. It has no resourceVersion once it is known to be deleted.
	lease *coordinationv1.Lease
}

func (l *leaseLock) Identity() string   { return l.identity }
func (l *leaseLock) Describe() string   { return l.namespace + "/" + l.name }
func (l *leaseLock) RecordEvent(string) {}

// Get returns the record, and the resourceVersion, whose every change restarts client-go's wait for the Lease to
// expire. A deleted Lease of another holder still has to expire, as that holder may not know yet.
func (l *leaseLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	object, err := l.client.Get(ctx, Leases, l.namespace, l.name)
	switch {
	case kube.IsAbsent(err) && l.lease == nil:
		l.reached.Store(true)
		return nil, nil, err
	case kube.IsAbsent(err):
		if l.held() {
			l.lease.Spec.HolderIdentity = nil
		}
		l.lease.ObjectMeta = metav1.ObjectMeta{}
	default:
		if err := l.remember(object, err); err != nil {
			return nil, nil, l.logFailure(ctx, "read", err)
		}
		l.reached.Store(true)
	}
	return resourcelock.LeaseSpecToLeaderElectionRecord(&l.lease.Spec), []byte(l.lease.ResourceVersion), nil
}

func (l *leaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, metav1.ObjectMeta{}, resourcelock.LeaderElectionRecordToLeaseSpec(&record))
}

func (l *leaseLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, l.lease.ObjectMeta, resourcelock.LeaderElectionRecordToLeaseSpec(&record))
}

// release lets a standby take over without waiting. It reads first: a write that was cancelled may have arrived.
func (l *leaseLock) release(ctx context.Context) {
	for l.reached.Load() {
		if _, _, err := l.Get(ctx); err != nil || !l.held() {
			return
		}
		spec := l.lease.Spec
		spec.HolderIdentity = nil
		if !apierrors.IsConflict(l.write(ctx, l.lease.ObjectMeta, spec)) {
			return
		}
	}
}

func (l *leaseLock) held() bool {
	return l.lease.Spec.HolderIdentity != nil && *l.lease.Spec.HolderIdentity == l.identity
}

// write creates the Lease if meta has no resourceVersion, and otherwise replaces that version.
func (l *leaseLock) write(ctx context.Context, meta metav1.ObjectMeta, spec coordinationv1.LeaseSpec) error {
	// Half the time leaves room for a second attempt after one that hangs.
	ctx, cancel := context.WithTimeout(ctx, l.timeout/2)
	defer cancel()
	lease := &coordinationv1.Lease{ObjectMeta: meta, Spec: spec}
	lease.APIVersion, lease.Kind, lease.Namespace, lease.Name = Leases.APIVersion(), Leases.Kind, l.namespace, l.name
	err := l.remember(kube.Save(ctx, l.client, Leases, lease, kube.WriteOptions{}))
	return l.logFailure(ctx, "write", err)
}

// remember keeps the Lease in a reply.
func (l *leaseLock) remember(reply *kube.Object, err error) error {
	if err != nil {
		return err
	}
	lease, err := kube.As[coordinationv1.Lease](reply)
	if err == nil {
		l.lease = lease
	}
	return err
}

// logFailure returns err. A race that another replica won, and a shutdown, are no failures.
func (l *leaseLock) logFailure(ctx context.Context, verb string, err error) error {
	raced := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
	if err != nil && !raced && !errors.Is(ctx.Err(), context.Canceled) {
		glog.Warningf("Cannot %s Lease %s: %q", verb, l.Describe(), err)
	}
	return err
}
