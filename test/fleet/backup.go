package fleet

import (
	"context"
	"errors"
	"os"
)

// Backup is what the etcd of a cluster held at one moment. It lasts until the fleet stops.
type Backup struct{ dir string }

// Backup copies the cluster's etcd. The cluster keeps running.
func (c *Cluster) Backup() (Backup, error) {
	dir, err := os.MkdirTemp(c.dir, "backup-")
	if err != nil {
		return Backup{}, err
	}
	// The files of a frozen etcd are those that a crash would leave, from which it recovers.
	// The lock keeps the backup of another cluster from thawing it early.
	c.storage.copying.Lock()
	defer c.storage.copying.Unlock()
	c.storage.process.Freeze()
	defer c.storage.process.Thaw()
	return Backup{dir}, os.CopyFS(dir, os.DirFS(c.storage.dir))
}

// Restore stops the control plane, puts the backup in place and starts the control plane again, at the same address.
// resourceVersions go back to those of the backup, as after "etcdutl snapshot restore" without --bump-revision.
//
// The cluster has an etcd of its own from then on, so no other cluster notices. It must have no simulated nodes.
func (c *Cluster) Restore(ctx context.Context, backup Backup) error {
	if c.hasNodes() {
		return errors.New("the simulated kubelets would not notice a restore")
	}
	hadControllers := c.kill(controllerManager)
	hadScheduler := c.kill(scheduler)
	c.kill(apiServer)
	c.kill(etcd)
	dir, err := os.MkdirTemp(c.dir, "etcd-")
	if err == nil {
		err = os.CopyFS(dir, os.DirFS(backup.dir))
	}
	if err != nil {
		return err
	}
	c.storage, err = startStorage(ctx, c.storage.programs, dir)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.processes[etcd] = c.storage.process
	c.mu.Unlock()

	err = c.StartAPIServer(ctx)
	if err == nil && hadControllers {
		err = c.StartControllers()
	}
	if err == nil && hadScheduler {
		err = c.StartScheduler()
	}
	return err
}

func (c *Cluster) hasNodes() bool {
	c.mu.Lock()
	kubelets := c.kubelets
	c.mu.Unlock()
	if kubelets == nil {
		return false
	}
	kubelets.mu.Lock()
	defer kubelets.mu.Unlock()
	return len(kubelets.nodes) > 0
}

// kill ends a program, and reports whether the cluster has ever started it.
func (c *Cluster) kill(program string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	process := c.processes[program]
	if process != nil {
		process.Kill()
	}
	return process != nil
}
