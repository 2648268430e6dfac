package membership

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/apply"
	"daemonfleet.io/daemonfleet/internal/kube"
)

func (j *joiner) storeNewToken(ctx context.Context, member joinTarget) error {
	if err := member.account.ensure(ctx); err != nil {
		return err
	}
	secret, err := member.account.requestToken(ctx)
	if err != nil {
		return err
	}
	var proven endpoint
	err = j.env.Wait(ctx, j.timeout, func(ctx context.Context) (missing string, err error) {
		proven, missing, err = tryToken(ctx, member, secret.Name)
		return missing, err
	})
	if err == nil {
		err = j.store(ctx, member, proven)
		if _, answered := errors.AsType[*apierrors.StatusError](err); err == nil || !answered || apierrors.IsTimeout(err) || apierrors.IsInternalError(err) {
			return err // the host has the token, or may have
		}
	}
	return errors.Join(err, apply.Delete(context.WithoutCancel(ctx), member.account.member, secret))
}

func tryToken(ctx context.Context, member joinTarget, secretName string) (proven endpoint, missing string, err error) {
	secret, err := member.account.member.Get(ctx, kube.Secrets, accountNamespace, secretName)
	if err != nil {
		return proven, "", err
	}
	token, err := tokenIn(secret)
	if token == "" {
		return proven, "the member's token controller to fill Secret " + secretName, err
	}
	proven = member.endpoint.withToken(token)
	client, err := proven.client()
	if err != nil {
		return proven, "", err
	}
	// The member's authenticator and authorizer learn of the new objects a moment after they are stored.
	if _, err = identityOf(ctx, client); apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return proven, fmt.Sprintf("the member to accept its new token (%v)", err), nil
	}
	return proven, "", err
}

// revoke deletes the old tokens, sparing one that the user has just handed in as the new credential.
func revoke(ctx context.Context, member joinTarget, old []*kube.Object, given bool) error {
	for _, secret := range old {
		token, err := tokenIn(secret)
		if err == nil && (!given || token != member.endpoint.user.Token) {
			err = apply.Delete(ctx, member.account.member, secret)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
