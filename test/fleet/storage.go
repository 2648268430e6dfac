package fleet

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"sync"
)

const etcd = "etcd"

// storage is a running etcd.
type storage struct {
	programs Programs
	process  *Process
	dir, url string
	// copying is held while a backup has the process frozen.
	copying sync.Mutex
}

// startStorage starts an etcd on the data in dir, if there is any, and waits until it listens.
func startStorage(ctx context.Context, programs Programs, dir string) (*storage, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	peerAddress, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	s, peerURL := &storage{programs: programs, dir: dir, url: "http://" + address}, "http://"+peerAddress
	s.process, err = StartProcess(exec.Command(programs.Path(etcd),
		"--data-dir="+dir, "--unsafe-no-fsync", "--listen-client-urls="+s.url, "--advertise-client-urls="+s.url,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
		// A lone member still waits out an election before it serves.
		"--heartbeat-interval=20", "--election-timeout=100",
	), dir+".log")
	if err != nil {
		return nil, fmt.Errorf("starting etcd: %w", err)
	}
	err = s.process.waitUntil(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		s.process.Kill()
		return nil, err
	}
	return s, nil
}
