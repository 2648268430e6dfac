package chaos

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"daemonfleet.io/daemonfleet/pkg/apis/v1alpha1"
	"daemonfleet.io/daemonfleet/test/chaos/check"
	"daemonfleet.io/daemonfleet/test/fleet"
)

// The Propagations of an installation. Only the first three have pods, which cost the most.
const (
	// waved goes through its waves with a staged Secret, and rolls back.
	waved = "waved"
	// adopted takes over what the members run, rolls back, and hands it back.
	adopted = "adopted"
	// narrow changes its node selector and the keys of its immediate Secret, and needs approval after m1.
	narrow = "narrow"
	// flat changes everywhere at once, and loses and regains clusters and its base.
	flat = "flat"
	// braked is treated like flat, but may lose no copy.
	braked = "braked"
	// brief is deleted and made again, and meets objects of the members' own.
	brief = "brief"
	// sharer is deleted and made again, and uses the ConfigMaps of flat and narrow without any waves.
	sharer = "sharer"
)

var specs = map[string]string{
	waved: `
maxRemovals: 100%
dependencies: {secrets: All}
rollout:
  settle: 100ms
  onFailure: Rollback
  secretUpdates: Staged
  waves:
  - {name: first, clusterSelector: {matchLabels: {name: m1}}, soak: 200ms}
  - {name: second, clusterSelector: {matchLabels: {name: m2}}}`,
	adopted: `
conflictPolicy: Adopt
deletionPolicy: Orphan
rollout:
  settle: 100ms
  onFailure: Rollback
  waves: [{name: first, clusterSelector: {matchLabels: {name: m1}}}]`,
	narrow: `
dependencies: {secrets: All}
rollout:
  settle: 100ms
  waves:
  - {name: first, clusterSelector: {matchLabels: {name: m1}}}
  - {name: rest, clusterSelector: {}, requireApproval: true}`,
	flat: `
maxRemovals: 100%
dependencies: {secrets: All}
placement: {clusterSelector: {matchLabels: {selected: "true"}}}`,
	braked: `{maxRemovals: 0, placement: {clusterSelector: {matchLabels: {selected: "true"}}}}`,
	brief:  `{maxRemovals: 100%}`,
	sharer: `{maxRemovals: 100%}`,
}

// lastOwnVersion is the highest version of what a member runs before adoption.
const lastOwnVersion = 9

func (r *run) nextVersion() string {
	r.version++
	return strconv.Itoa(lastOwnVersion + r.version)
}

func (r *run) base(name, tag string) *appsv1.DaemonSet {
	ds := r.NewDaemonSet(name, "example.com/agent:"+tag)
	pod := &ds.Spec.Template.Spec
	agent := &pod.Containers[0]
	named := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	configs := []string{name}
	if name == sharer {
		configs = append(configs, flat, narrow)
	}
	for _, config := range configs {
		from := &corev1.ConfigMapEnvSource{LocalObjectReference: named(config)}
		agent.EnvFrom = append(agent.EnvFrom, corev1.EnvFromSource{ConfigMapRef: from})
	}
	if name == waved || name == narrow || name == flat {
		from := &corev1.SecretKeySelector{LocalObjectReference: named(name), Key: r.key(name)}
		agent.Env = []corev1.EnvVar{{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: from}}}
	}
	switch name {
	case waved, adopted:
		pod.NodeSelector[check.DiskLabel] = check.Disks[0]
	case narrow:
		if r.disk != "" {
			pod.NodeSelector[check.DiskLabel] = r.disk
		}
	default:
		pod.NodeSelector[fleet.PoolLabel] = "none"
	}
	return ds
}

func (r *run) config(name, version string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: r.Meta(name), Data: map[string]string{"version": version}}
}

func (r *run) secret(name string) *corev1.Secret {
	data := map[string][]byte{"version": []byte(r.nextVersion()), r.key(name): []byte(check.Password)}
	return &corev1.Secret{ObjectMeta: r.Meta(name), Data: data}
}

// key is the one that a base requires of its Secret.
func (r *run) key(name string) string {
	if name == narrow {
		return "password-" + strconv.Itoa(r.renames)
	}
	return "password"
}

// hasTwoWaves reports whether m2 and m3 share a wave of waved. Only that shows whether one of them goes first.
func (r *run) hasTwoWaves() bool { return r.seed%4 >= 2 }

func (r *run) propagation(name string) *v1alpha1.Propagation {
	p := r.NewPropagation(name)
	r.SpecYAML(specs[name])(&p.Spec)
	if name == waved && r.hasTwoWaves() {
		p.Spec.Rollout.Waves = p.Spec.Rollout.Waves[:1]
	}
	return p
}

// populate makes the objects that the run starts from.
func (r *run) populate() {
	for i, m := range r.Members {
		for _, disk := range check.Disks {
			_, err := m.Nodes.Add(r.Ctx, 1, func(node *corev1.Node) { node.Labels[check.DiskLabel] = disk })
			r.Must(err)
		}
		r.Must(m.EnsureNamespace(r.Ctx, r.Namespace))
		r.Must(r.installOwn(i))
	}
	ownConfig, ownDaemonSet, otherFleets := r.config(brief, "1"), r.base(brief, "1"), r.base("bystander", "1")
	ownConfig.Labels = map[string]string{check.ForeignLabel: "true"}
	ownDaemonSet.Labels = ownConfig.Labels
	otherFleets.Labels = map[string]string{check.ForeignLabel: "true", v1alpha1.LabelManaged: "true"}
	otherFleets.Annotations = map[string]string{
		v1alpha1.AnnotationFleet: "another", v1alpha1.AnnotationPropagation: r.Namespace + "/" + brief,
	}
	r.Members[0].Apply(otherFleets)
	r.Members[1].Apply(ownConfig)
	r.Members[2].Apply(ownDaemonSet)
	r.Host.Apply(r.secret(waved), r.secret(narrow), r.secret(flat))
	for _, name := range []string{waved, adopted, narrow, flat, braked, brief} {
		r.Host.Apply(r.config(name, r.nextVersion()), r.base(name, r.nextVersion()), r.propagation(name))
	}
	r.Host.Apply(r.config(sharer, r.nextVersion()), r.base(sharer, r.nextVersion()))
}

// installOwn gives a member a version of adopted that no other has.
func (r *run) installOwn(member int) error {
	version := strconv.Itoa(member + 1)
	return r.Members[member].Cluster.Apply(r.Ctx, r.config(adopted, version), r.base(adopted, version))
}
