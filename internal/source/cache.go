package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/tfagent/tfagent/internal/system/cache"
	"github.com/tfagent/tfagent/internal/text/digest"
	"github.com/tfagent/tfagent/workspace"
)

// Dir is the folder of a cache that holds the sources.
func Dir(cacheDir string) string { return filepath.Join(cacheDir, "sources") }

// withEntry calls use with the cache folder for key, which no other process uses meanwhile.
func withEntry(ctx context.Context, cacheDir, key string, use func(dir string) error) error {
	return lockingEntry(ctx, cache.Own, cacheDir, key, use)
}

// sharingEntry is withEntry for one of many that only read.
func sharingEntry(ctx context.Context, cacheDir, key string, read func(dir string) error) error {
	return lockingEntry(ctx, cache.Hold, cacheDir, key, read)
}

func lockingEntry(ctx context.Context, lock func(context.Context, string) (io.Closer, error), cacheDir, key string, use func(dir string) error) error {
	dir := filepath.Join(Dir(cacheDir), digest.Text(key))
	owned, err := lock(ctx, dir)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("wait for another fetch of the same source: %w", context.Cause(ctx))
	} else if err != nil {
		return err
	}
	return errors.Join(use(dir), owned.Close())
}

// Identity is equal for settings that always resolve to the same revision, and empty with no remote source.
func Identity(settings workspace.Source) string {
	switch {
	case settings.Git != nil:
		return digest.Text("git", settings.Git.URL, settings.Git.Ref)
	case settings.OCI != nil:
		return digest.Text("oci", settings.OCI.Reference)
	case settings.HTTP != nil:
		return digest.Text("http", settings.HTTP.URL, settings.HTTP.SHA256)
	}
	return ""
}
