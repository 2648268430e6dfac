// Package kube is a thin JSON client for Kubernetes API servers.
//
// It guarantees that:
//   - objects keep the fields that this binary's API types do not know;
//   - every call has a deadline, and none is rate limited on the client;
//   - no reply and no list is without end, and a member's are bounded in memory: see [ErrLimit];
//   - a [Watch] does not stay ahead of a server whose etcd was restored;
//   - failures that a server reports work with k8s.io/apimachinery/pkg/api/errors;
//   - an error is never mistaken for absence: see [IsAbsent] and [Watch].
//
// client-go supplies TLS, authentication and the Reflector behind each [Watch].
// Its typed clients drop unknown fields, and its informers add goroutines and a
// ring buffer to each watch, which a thousand members multiply, so neither is used.
package kube
