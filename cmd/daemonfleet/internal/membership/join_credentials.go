package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/cmd/daemonfleet/internal/apply"
	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/kubeconfig"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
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

func (j *joiner) store(ctx context.Context, member joinTarget, e endpoint) error {
	text, err := e.kubeconfig(member.name, j.server)
	if err != nil {
		return err
	}
	policy := kubeconfig.Policy{ExecEnv: true}
	if plugin := e.user.Exec; plugin != nil {
		policy.ExecPlugins = []string{plugin.Command}
		j.env.Progressf("note: cluster %s: the controller needs the program %s and --allow-exec-plugin=%[2]s",
			member.name, plugin.Command)
	}
	if _, err := kubeconfig.Parse(text, policy); err != nil {
		return fmt.Errorf("the controller would refuse these credentials: %w", err)
	}
	secret, err := j.secretFor(member, text)
	if err != nil {
		return err
	}
	if _, err := kube.Save(ctx, j.host, kube.Secrets, secret, kube.WriteOptions{}); err != nil {
		return fmt.Errorf("storing the credentials on the host: %w", err)
	}
	return nil
}

func (j *joiner) secretFor(member joinTarget, text []byte) (secret *corev1.Secret, err error) {
	secret = &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kube.Secrets.Kind}}
	secret.Namespace, secret.Name = j.namespace, member.name
	if member.before.secret != nil {
		if secret, err = kube.As[corev1.Secret](member.before.secret); err != nil {
			return nil, err
		}
	}
	secret.Data = map[string][]byte{kubeconfigKey: text}
	delete(secret.Annotations, corev1.LastAppliedConfigAnnotation) // holds the old credentials
	metav1.SetMetaDataLabel(&secret.ObjectMeta, v1alpha1.LabelCluster, "true")
	maps.Copy(secret.Labels, j.labels)
	recorded := map[string]string{annotationIdentity: member.identity, annotationAccount: member.account.name}
	for key, value := range recorded {
		if value != "" {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, key, value)
		}
	}
	return secret, nil
}
