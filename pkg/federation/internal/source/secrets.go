package source

import (
	"context"
	"fmt"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/digest"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
)

// stage names the content of the copied Secrets. Pull secrets expire, so they are left to be copied as they change.
// A Secret that the host has lost keeps its version, so that deleting it and making it again changes no member.
func stage(ctx context.Context, host Reader, needs []dependency.Need, past Past) ([]revision.StagedSecret, error) {
	var staged []revision.StagedSecret
	for _, need := range needs {
		if !need.Ref.Is(kube.Secrets) || !need.Copy || need.Pull || !isLiteral(need.Ref) {
			continue
		}
		read, err := ReadSecrets(ctx, host, []dependency.Ref{need.Ref})
		if err != nil {
			return nil, err
		}
		secret := revision.StagedSecret{Ref: need.Ref}
		if present := read[need.Ref]; present != nil {
			secret.Version = past.SecretKey.Version(present.Fields())
		} else if previous := past.Revisions[past.Newest]; previous != nil {
			secret.Version, _ = previous.Revision.Content.VersionOf(need.Ref)
		}
		staged = append(staged, secret)
	}
	return staged, nil
}

// ObservedSecrets names the UIDs and resource versions of a revision's staged Secrets on the host, or is ""
// if it has none. Someone who lacks the key can tell by it whether a status has seen a Secret's latest change.
func ObservedSecrets(ctx context.Context, host Reader, rev *revision.Revision) (string, error) {
	var versions []string
	for _, secret := range rev.Content.Staged {
		object, err := host.Get(ctx, secret.Ref)
		if err != nil {
			return "", fmt.Errorf("reading %s: %w", secret.Ref, err)
		}
		if object != nil {
			versions = append(versions, string(object.UID), object.ResourceVersion)
		}
	}
	if len(versions) == 0 {
		return "", nil
	}
	return digest.Of(versions)[:16], nil
}

// SecretsOnce returns a Reader that reads each Secret once, so that a version and its content always match.
func SecretsOnce(host Reader) Reader { return secretsOnce{host, dependency.Pool{}} }

type secretsOnce struct {
	Reader
	read dependency.Pool
}

func (s secretsOnce) Get(ctx context.Context, ref dependency.Ref) (*kube.Object, error) {
	if object, read := s.read[ref]; read {
		return object, nil
	}
	object, err := s.Reader.Get(ctx, ref)
	if err == nil && ref.Is(kube.Secrets) {
		s.read[ref] = object
	}
	return object, err
}
