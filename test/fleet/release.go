package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// ReleasedCommit is the latest release. The upgrade test starts from it, and the
// compatibility check compares with it.
const ReleasedCommit = "e8b11f36885b041668f867e05f3618e9834fc6fc"

// ErrNoRelease says that the checkout lacks [ReleasedCommit].
var ErrNoRelease = errors.New("the released commit is not in this checkout")

// Build is one version of DaemonFleet.
type Build struct {
	// Source is the root of its module, and Bin the folder of its programs.
	Source, Bin string
}

// FindRelease exports and builds [ReleasedCommit], unless an earlier call has.
func FindRelease(ctx context.Context, progress io.Writer) (Build, error) {
	root, err := Checkout(ctx)
	if err != nil {
		return Build{}, err
	}
	if err := run(exec.CommandContext(ctx, "git", "-C", root, "cat-file", "-e", ReleasedCommit)); err != nil {
		return Build{}, fmt.Errorf("%w; in a shallow clone, run \"git fetch --unshallow\": %w", ErrNoRelease, err)
	}
	bin, err := cached("release-"+ReleasedCommit, func(dir string) error {
		fmt.Fprintf(progress, "Building the release into %s\n", dir)
		return buildRelease(ctx, root, dir)
	})
	if err != nil {
		return Build{}, err
	}
	return Build{Source: filepath.Join(filepath.Dir(string(bin)), "source"), Bin: string(bin)}, nil
}

func buildRelease(ctx context.Context, root, dir string) error {
	archive, source := filepath.Join(dir, "source.tar"), filepath.Join(dir, "source")
	if err := os.MkdirAll(source, 0o755); err != nil {
		return err
	}
	defer os.Remove(archive)
	if err := run(exec.CommandContext(ctx, "git", "-C", root, "archive", "-o", archive, ReleasedCommit)); err != nil {
		return err
	}
	if err := run(exec.CommandContext(ctx, "tar", "-xf", archive, "-C", source)); err != nil {
		return err
	}
	// The cache folder may lie in some other repository, which Go would ask for a version.
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir+"/bin/", "./cmd/...")
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	return run(build)
}
