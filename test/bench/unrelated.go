package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// settleTime lets the controller start its watch of pods, which it does after two seconds without progress.
const settleTime = 3 * time.Second

var stuck = workload{name: "agent"}

// runUnrelated uses one real member: a simulated one would prove nothing about
// selectors, and the smallest fleet makes 10% the fewest bytes. The agent is
// short of a pod, so that pods are watched as well as its dependencies.
func runUnrelated(ctx context.Context, o options, r *report) error {
	return onStage(ctx, o, r, func(ctx context.Context, s *stage) error {
		members, err := s.startMembers(ctx, 1)
		if err != nil {
			return err
		}
		admin, err := newClient(members[0].cluster.RESTConfig(members[0].cluster.Admin))
		if err != nil {
			return err
		}
		if err := s.open(ctx, members); err != nil {
			return err
		}
		if err := s.propagateStuck(ctx, admin); err != nil {
			return err
		}
		r.heading("1 real member, 1 agent, %d unrelated objects of each kind", o.unrelated)
		before, err := s.freshPeak(ctx)
		if err != nil {
			return err
		}
		for _, step := range []struct {
			name   string
			create func(i int) error
		}{
			{"pods, Secrets, DaemonSets in the member", func(i int) error {
				w := workload{name: fmt.Sprint("unrelated-", i)}
				return errors.Join(
					admin.send(ctx, http.MethodPost, corePath(namespace, "pods"), pod(w)),
					admin.send(ctx, http.MethodPost, corePath(namespace, "secrets"), secret(w.name)),
					admin.send(ctx, http.MethodPost, daemonSetsPath, w.daemonSet()))
			}},
			{"and Secrets on the host", func(i int) error {
				path := corePath([]string{namespace, registryNamespace}[i%2], "secrets")
				return s.user.send(ctx, http.MethodPost, path, secret(fmt.Sprint("unrelated-", i)))
			}},
		} {
			if err := inParallel(o.unrelated, 8, step.create); err != nil {
				return err
			}
			running, err := s.controller.usage()
			if err != nil {
				return err
			}
			fresh, err := s.freshPeak(ctx)
			if err != nil {
				return err
			}
			r.ratio(step.name+" / none", max(running.peak, fresh), before, 1.1)
		}
		return nil
	})
}

func corePath(namespace, resource string) string {
	return "/api/v1/namespaces/" + namespace + "/" + resource
}

func pod(w workload) []byte {
	return fmt.Appendf(nil, `{"metadata":{"name":%[1]q,"labels":{"app":%[1]q}},`+
		`"spec":{"containers":[{"name":"app","image":%q}]}}`, w.name, w.image())
}

func secret(name string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"name":%q},"stringData":{"key":%q}}`, name, bytes.Repeat([]byte("x"), 1024))
}

func (s *stage) propagateStuck(ctx context.Context, admin *client) error {
	w := stuck
	_, err := s.stopwatch.lap(ctx, s.members, []workload{w}, func() error { return s.propagate(ctx, []workload{w}) })
	if err == nil {
		err = verifyDependencies(ctx, s.members, []workload{w})
	}
	if err != nil {
		return err
	}
	// No controller manager runs that would make the account which pods need, or write a status.
	account := []byte(`{"metadata":{"name":"default"}}`)
	status := []byte(`{"status":{"observedGeneration":1,"desiredNumberScheduled":1}}`)
	return errors.Join(
		admin.send(ctx, http.MethodPost, corePath(namespace, "serviceaccounts"), account),
		admin.send(ctx, http.MethodPatch, w.path()+"/status", status))
}

// freshPeak returns the median peak memory of new controllers, which have to list everything. The last keeps running.
func (s *stage) freshPeak(ctx context.Context) (memory, error) {
	var peaks []memory
	for range longRounds {
		if err := s.controller.Terminate(ctx); err != nil {
			return 0, err
		}
		// Only a controller that has listed everything can report on a new generation.
		err := errors.Join(s.touch(ctx, stuck), s.startController())
		if err == nil {
			err = s.waitStatus(ctx, synced, 1, stuck)
		}
		if err := errors.Join(err, pause(ctx, settleTime)); err != nil {
			return 0, err
		}
		used, err := s.controller.usage()
		if err != nil {
			return 0, err
		}
		peaks = append(peaks, used.peak)
	}
	slices.Sort(peaks)
	return peaks[len(peaks)/2], nil
}
