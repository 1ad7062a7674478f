//go:build long

package servers

import (
	"context"
	"os/exec"
	"path/filepath"
)

// Python returns the interpreter of a virtual environment that has the requirement, installing it under name on first use.
func Python(ctx context.Context, name, requirement string) (string, error) {
	dir, err := cached(ctx, nil, name, func(dir string) error {
		if err := run(exec.CommandContext(ctx, "python3", "-m", "venv", dir)); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, filepath.Join(dir, "bin", "pip"), "install", "--quiet", "--no-compile", requirement))
	})
	return filepath.Join(dir, "bin", "python"), err
}
