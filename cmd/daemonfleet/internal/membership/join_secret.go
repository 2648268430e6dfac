package membership

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/internal/kubeconfig"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

func (j *joiner) store(ctx context.Context, member joinTarget, e endpoint) error {
	text, err := e.kubeconfig(member.name, j.server)
	if err != nil {
		return err
	}
	policy := kubeconfig.Policy{ExecEnv: true}
	if plugin := e.user.Exec; plugin != nil {
		policy.ExecPlugins = []string{plugin.Command}
		j.env.Progressf("note: cluster %s: the controller needs the program %s and --allow-exec-plugin=%[2]s", member.name, plugin.Command)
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
	for key, value := range map[string]string{annotationIdentity: member.identity, annotationAccount: member.account.name} {
		if value != "" {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, key, value)
		}
	}
	return secret, nil
}
