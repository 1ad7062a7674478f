package servers

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// CacheDir returns where programs are installed: ONCEPOST_CACHE_DIR, or else
// the user's cache directory. Root gets /var/cache/oncepost, because PostgreSQL
// then runs as another user, who cannot enter root's home.
func CacheDir() (string, error) {
	if dir := os.Getenv("ONCEPOST_CACHE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	if os.Geteuid() == 0 {
		return "/var/cache/oncepost", nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set ONCEPOST_CACHE_DIR", err)
	}
	return filepath.Join(dir, "oncepost"), nil
}

// cached returns the cache's directory for name, having install fill it once.
// Conda's programs cannot be moved, so it is filled in place under a lock, and
// a marker tells a finished install from an interrupted one.
func cached(ctx context.Context, log *slog.Logger, name string, install func(dir string) error) (string, error) {
	root, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	marker := filepath.Join(dir, ".installed")
	if exists(marker) {
		return dir, nil
	}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", fmt.Errorf("%w; set ONCEPOST_CACHE_DIR to a writable directory", err)
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	defer lock.Close()
	if exists(marker) {
		return dir, nil
	}
	if log != nil {
		log.InfoContext(ctx, "installing, on first use only", "program", name, "into", dir)
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := install(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// run waits for cmd, and puts the end of its output in any error.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, tail(output))
	}
	return nil
}

func tail(output []byte) []byte {
	const limit = 3000
	return output[max(0, len(output)-limit):]
}
