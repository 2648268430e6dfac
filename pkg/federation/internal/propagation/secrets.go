package propagation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/dependency"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fleet"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/render"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/revision"
	"daemonfleet.io/daemonfleet/pkg/federation/internal/history"
)

// stagedSecrets returns those of every known revision and of the candidate, which may be nil.
func (r *reconcile) stagedSecrets(candidate *render.Renderer) (staged []revision.StagedSecret) {
	for _, rev := range r.state.decided.History.Revisions.Revisions() {
		staged = append(staged, rev.Content.Staged...)
	}
	if candidate != nil {
		staged = append(staged, candidate.Revision.Content.Staged...)
	}
	return staged
}

// secretKey returns nil, and makes no request, for a Propagation that has staged nothing.
func (r *reconcile) secretKey(ctx context.Context) (revision.SecretKey, error) {
	if !revision.StagesSecrets(r.state.object.Spec) && len(r.stagedSecrets(nil)) == 0 {
		return nil, nil
	}
	snapshots := r.controller.host.Snapshots(r.state.object)
	stored, err := r.state.dependencies.Get(ctx, snapshots.KeyRef())
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", snapshots.KeyRef(), err)
	}
	return snapshots.Key(ctx, stored, r.state.source.value.SecretKey)
}

// keepSnapshots adds the content of every staged version to value, and sees to it that the host has a snapshot
// of each and of no other. The snapshots are watched, so one that is deleted or changed is stored again at once.
func (r *reconcile) keepSnapshots(ctx context.Context, value *fleet.Source) error {
	staged := r.stagedSecrets(value.Candidate)
	inMemory := r.versionsInMemory(value, staged)
	for ref, version := range value.Versions {
		// While the base is withdrawn, these are staged on the last good revision.
		staged = append(staged, revision.StagedSecret{Ref: ref, Version: version})
	}
	slices.SortFunc(staged, func(a, b revision.StagedSecret) int { return cmp.Compare(a.Version, b.Version) })
	snapshots, used := r.controller.host.Snapshots(r.state.object), sets.New[string]()
	for _, secret := range slices.Compact(staged) {
		if secret.Version == "" {
			continue
		}
		name := snapshots.Ref(secret.Version).Name
		used.Insert(name)
		if r.state.snapshots != nil {
			r.state.snapshots.Insert(name)
		}
		content, err := r.keepSnapshot(ctx, value.SecretKey, secret.Version, inMemory[render.SnapshotRef(secret)])
		if err != nil {
			return fmt.Errorf("keeping a snapshot of %s in namespace %s: %w", secret.Ref, snapshots.Namespace, err)
		}
		value.Secrets[render.SnapshotRef(secret)] = content
	}
	return r.pruneSnapshots(ctx, used)
}

// versionsInMemory returns the staged content that is known without a snapshot, and sets value.Versions.
func (r *reconcile) versionsInMemory(value *fleet.Source, staged []revision.StagedSecret) render.Secrets {
	found := render.Secrets{}
	maps.Copy(found, r.state.source.value.Secrets)
	keep := func(ref dependency.Ref, content *render.Object) revision.SecretVersion {
		version := value.SecretKey.Version(content.Fields())
		found[render.SnapshotRef(revision.StagedSecret{Ref: ref, Version: version})] = content
		return version
	}
	for _, rev := range r.state.decided.History.Revisions.Revisions() {
		for _, object := range rev.Captured {
			if content, _ := render.Secret(object); content != nil {
				keep(dependency.RefOf(object), content)
			}
		}
	}
	versions := map[dependency.Ref]revision.SecretVersion{}
	for _, secret := range staged {
		if present := value.Secrets[secret.Ref]; present != nil && versions[secret.Ref] == "" {
			versions[secret.Ref] = keep(secret.Ref, present)
		}
	}
	if revision.StagesSecrets(r.state.object.Spec) {
		value.Versions = versions
	}
	return found
}

// keepSnapshot returns the content of a version, or nil if that is lost. Known may be nil.
func (r *reconcile) keepSnapshot(
	ctx context.Context, key revision.SecretKey, version revision.SecretVersion, known *render.Object,
) (*render.Object, error) {
	snapshots := r.controller.host.Snapshots(r.state.object)
	stored, err := r.state.dependencies.Get(ctx, snapshots.Ref(version))
	if err != nil {
		return nil, err
	}
	if content := history.Open(stored, key, version); content != nil || known == nil {
		return content, nil
	}
	if key.Version(known.Fields()) != version {
		// The key has been replaced, so no snapshot of this version could be verified.
		return known, nil
	}
	return known, snapshots.Put(ctx, version, known, stored)
}

// pruneSnapshots deletes the snapshots that are not used.
func (r *reconcile) pruneSnapshots(ctx context.Context, used sets.Set[string]) error {
	snapshots := r.controller.host.Snapshots(r.state.object)
	if r.state.snapshots == nil {
		listed, err := snapshots.List(ctx)
		if err != nil {
			return err
		}
		r.state.snapshots = listed
	}
	if err := snapshots.Delete(ctx, r.state.snapshots.Difference(used)); err != nil {
		return err
	}
	r.state.snapshots = r.state.snapshots.Intersection(used)
	return nil
}
