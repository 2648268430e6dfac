package dependency

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"daemonfleet.io/daemonfleet/internal/kube"
	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
)

// Query says whose dependencies to find.
type Query struct {
	// Namespace is the namespace of Pods.
	Namespace string
	// Pods is empty when discovery is off.
	Pods    []*corev1.PodSpec
	Secrets v1alpha1.SecretPolicy
	Include []Ref
}

// Need is one object that a DaemonSet depends on.
type Need struct {
	Ref Ref
	// Object is nil if the reader lacks it. Secrets are never read.
	Object *kube.Object
	// Required is false if pods start without the object.
	Required bool
	// Copy is false of a Secret that the policy leaves to each member.
	Copy bool
	// Mentioned is true if a pod refers to the object.
	Mentioned bool
	// Pull is true of a Secret that pods pull images with.
	Pull bool
	// BuiltIn is true if the object turned out to be one that every cluster has.
	BuiltIn bool
}

// Discover returns the needs of a query, each after those that it can refer to.
func Discover(reader Reader, query Query) ([]Need, error) {
	s := search{reader: reader, query: query, needs: map[Ref]*Need{}}
	for _, pod := range query.Pods {
		if err := s.mention(mentions(pod)); err != nil {
			return nil, err
		}
	}
	for _, ref := range query.Include {
		if _, err := s.add(Need{Ref: ref, Required: true, Copy: true}); err != nil {
			return nil, err
		}
	}
	var needs []Need
	for _, ref := range slices.SortedFunc(maps.Keys(s.needs), Compare) {
		needs = append(needs, *s.needs[ref])
	}
	return needs, nil
}

type search struct {
	reader Reader
	query  Query
	needs  map[Ref]*Need
}

func (s *search) mention(all []mention) error {
	for _, m := range all {
		copied := m.res != kube.Secrets || s.query.Secrets == v1alpha1.SecretsAll ||
			(m.pull && s.query.Secrets != v1alpha1.SecretsNone)
		ref := NewRef(m.res, s.query.Namespace, m.name)
		need, err := s.add(Need{Ref: ref, Required: !m.optional, Copy: copied, Mentioned: true, Pull: m.pull})
		if err == nil && need != nil && m.res == kube.ServiceAccounts {
			err = s.followAccount(need)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add returns the need if it is new.
func (s *search) add(need Need) (*Need, error) {
	if need.Ref.Name == "" || builtInByName(need.Ref) {
		return nil, nil
	}
	if known := s.needs[need.Ref]; known != nil {
		known.Required = known.Required || need.Required
		known.Copy = known.Copy || need.Copy
		known.Mentioned = known.Mentioned || need.Mentioned
		known.Pull = known.Pull || need.Pull
		return nil, nil
	}
	s.needs[need.Ref] = &need
	if need.Ref.Is(kube.Secrets) {
		return &need, nil
	}
	object, err := s.reader.Get(need.Ref)
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", need.Ref, err)
	case object == nil:
		return &need, nil
	case builtIn(object):
		need.BuiltIn = true
		return &need, nil
	}
	need.Object = object
	if need.Ref.IsBinding() {
		binding, err := ParseBinding(object)
		if err != nil {
			return nil, err
		}
		if _, err := s.add(Need{Ref: binding.Role, Required: true, Copy: true}); err != nil {
			return nil, err
		}
	}
	return &need, nil
}

func (s *search) followAccount(account *Need) error {
	bindings, err := s.reader.Bindings(account.Ref)
	if err != nil {
		return fmt.Errorf("reading the bindings of %s: %w", account.Ref, err)
	}
	for _, binding := range bindings {
		if _, err := s.add(Need{Ref: RefOf(binding), Copy: true}); err != nil {
			return err
		}
	}
	if account.Object == nil {
		return nil
	}
	typed, err := kube.As[corev1.ServiceAccount](account.Object)
	if err != nil {
		return err
	}
	return s.mention(pullSecrets(typed.ImagePullSecrets))
}
