package clusters

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/kubeconfig"
	"daemonfleet.io/daemonfleet/internal/phrase"
)

const (
	// answerTimeout is how long a member may take over one small read.
	answerTimeout = 7 * time.Second
	// crowdAllowance is added for each member that is connecting. After a restart all
	// handshakes share the CPUs and end late together, which says nothing about a member.
	crowdAllowance = 5 * time.Millisecond

	// First attempts to connect start at this rate, so that the TLS handshakes and lists of a large fleet
	// leave CPU for probes and Lease renewals. A bound on attempts under way could be filled by hung members.
	connectsPerSecond = 250
	connectBurst      = 100

	firstReconnect = 50 * time.Millisecond
	lastReconnect  = 3 * time.Second
	// A connection that lasted this long resets the delay between attempts.
	stableAfter = 5 * time.Second
	// A duplicate looks again this often, in case its address has come to mean another cluster.
	duplicateRecheck = time.Minute
)

func (r *Registry) answerTime() time.Duration {
	return answerTimeout + time.Duration(r.connecting.Load())*crowdAllowance
}

// run is the member's goroutine. When the source changes, the old Connection
// serves until the first attempt with the new one ends, so a rotation never
// shows as an outage.
func (m *member) run() {
	defer func() { m.connection.close() }()
	// Every recorded claim must be known before any is decided.
	if m.registry.WaitSynced(m.ctx) != nil {
		return
	}
	for m.ctx.Err() == nil {
		ctx, source := m.currentSource()
		if source != nil {
			m.serve(ctx, source)
		}
		<-ctx.Done()
	}
}

// serve keeps the member connected until ctx ends, or returns at once if no retry can help.
func (m *member) serve(ctx context.Context, source *source) {
	access, failure := source.access(m.registry.opts.policy())
	if failure != nil {
		m.setExpiry(time.Time{})
		m.disconnected(failure, "")
		return
	}
	m.setExpiry(access.Expiry)
	m.registry.claims.describe(m.claim, access)

	// Retries are spread by their backoff. They take no token, or failing members would delay healthy ones.
	if m.registry.connectLimiter.Wait(ctx) != nil {
		return
	}
	for delay := firstReconnect; ; delay = min(2*delay, lastReconnect) {
		identity, failure := m.connect(ctx, access)
		if failure == nil {
			since := time.Now()
			if failure = m.monitor(ctx, m.connection); time.Since(since) > stableAfter {
				delay = firstReconnect
			}
		}
		if ctx.Err() != nil {
			return
		}
		m.disconnected(failure, identity)
		if failure.reason == ReasonDuplicate {
			pause(ctx, duplicateRecheck, m.claim.contested)
		} else {
			pause(ctx, delay-rand.N(delay/4), nil)
		}
	}
}

// connect publishes a new Connection, or says why not. The identity may be known either way.
func (m *member) connect(ctx context.Context, access *kubeconfig.Access) (string, *problem) {
	m.registry.connecting.Add(1)
	defer m.registry.connecting.Add(-1)
	conn, err := newConnection(m, access)
	if err != nil {
		return "", credentialProblem(err)
	}
	version, failure := m.establish(ctx, conn)
	if failure != nil {
		conn.close()
		return conn.identity, failure
	}
	m.connected(conn, version)
	return conn.identity, nil
}

func (m *member) establish(ctx context.Context, conn *Connection) (version string, failure *problem) {
	var err error
	if conn.identity, err = conn.probe(ctx); err != nil {
		return "", diagnose(err, conn.access, time.Now())
	}
	if old := m.connection; old != nil && old.identity != conn.identity {
		// The claim is about to move, and a duplicate may take the old cluster.
		m.disconnected(problemf(ReasonConnecting, "the registration now leads to another cluster"), "")
	}
	if original := m.registry.claims.request(ctx, m.claim, conn.identity); original != "" {
		return "", duplicateOf(original)
	}
	if ctx.Err() != nil {
		return "", diagnose(ctx.Err(), conn.access, time.Now())
	}
	conn.daemonSets = conn.watch(kube.DaemonSets, func() { signal(conn.watchChanged) })
	version = conn.version(ctx)
	for !conn.daemonSets.Live() {
		if err := conn.daemonSets.Err(); err != nil {
			return "", diagnoseWatch(err, conn.access, time.Now())
		}
		select {
		case <-conn.watchChanged:
		case <-ctx.Done():
			return "", diagnose(ctx.Err(), conn.access, time.Now())
		}
	}
	return version, nil
}

func duplicateOf(original string) *problem {
	return problemf(ReasonDuplicate, "this cluster is already registered as %q; remove one of the two", original)
}

// probe reads the member's identity. That one request crosses the network,
// authentication, authorization and etcd, which /healthz would not.
func (c *Connection) probe(ctx context.Context) (string, error) {
	if err := c.access.Authenticate(ctx); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, c.member.registry.answerTime())
	defer cancel()
	return identify(ctx, c.client)
}

func identify(ctx context.Context, client *kube.Client) (string, error) {
	namespace, err := client.Get(ctx, kube.Namespaces, "", identityNamespace)
	if err != nil {
		return "", err
	}
	if namespace.UID == "" {
		return "", fmt.Errorf("%w: the namespace %s has no UID", kube.ErrNotKubernetes, identityNamespace)
	}
	return phrase.Line(string(namespace.UID), 128), nil
}

// version is "" if the member does not tell, which is no reason to refuse it.
func (c *Connection) version(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, c.member.registry.answerTime())
	defer cancel()
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	if body, err := c.client.Read(ctx, "/version"); err != nil || json.Unmarshal(body, &info) != nil {
		return ""
	}
	return phrase.Line(info.GitVersion, 64)
}

// pause waits for delay, the end of ctx, or wake, which may be nil.
func pause(ctx context.Context, delay time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
}
