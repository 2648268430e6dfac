package render

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"daemonfleet.io/daemonfleet/pkg/federation/internal/decide/fieldpath"
)

var podSpec = fieldpath.Fields("spec", "template", "spec")

// replaceRegistry moves every image of a DaemonSet, in place.
func replaceRegistry(daemonSet fieldpath.Tree, registry string) error {
	pod := fieldpath.Value[fieldpath.Tree](daemonSet, podSpec)
	for list, field := range map[string][]string{
		"initContainers": {"image"}, "containers": {"image"}, "volumes": {"image", "reference"},
	} {
		items, _ := pod[list].([]any)
		for i, item := range items {
			fields, _ := item.(fieldpath.Tree)
			path := fieldpath.Fields(field...)
			if image := fieldpath.Value[string](fields, path); image != "" {
				moved, err := moveImage(image, registry)
				if err != nil {
					return err
				}
				items[i] = path.With(fields, moved)
			}
		}
	}
	return nil
}

// moveImage keeps the repository path, so busybox becomes REGISTRY/library/busybox,
// which is where mirrors of Docker Hub serve it.
func moveImage(image, registry string) (string, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", fmt.Errorf("image %q: %w", image, err)
	}
	moved := strings.TrimSuffix(registry, "/") + strings.TrimPrefix(named.String(), reference.Domain(named))
	if _, err := reference.ParseNamed(moved); err != nil {
		return "", fmt.Errorf("registry %q must be a host name, with an optional port and path: %w", registry, err)
	}
	return moved, nil
}
