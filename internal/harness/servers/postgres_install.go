package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	embedded "github.com/fergusstrange/embedded-postgres"
)

const (
	oldestPostgres = 15
	newestPostgres = 18
)

// PostgresBinDir returns the directory of PostgreSQL's programs in a major
// version, where 0 takes any supported one. It prefers installed programs, and
// otherwise installs them into the cache. The logger may be nil.
func PostgresBinDir(ctx context.Context, version int, log *slog.Logger) (string, error) {
	if version != 0 && (version < oldestPostgres || version > newestPostgres) {
		return "", fmt.Errorf("PostgreSQL %d is not supported; choose %d to %d", version, oldestPostgres, newestPostgres)
	}
	for _, dir := range installedBinDirs() {
		found, err := postgresVersion(ctx, dir)
		if err == nil && (found == version || version == 0 && found >= oldestPostgres) {
			return dir, nil
		}
	}
	if version == 0 {
		version = newestPostgres
	}
	name, install := "postgresql-embedded-", installEmbeddedPostgres
	if _, err := exec.LookPath("micromamba"); err == nil {
		name, install = "postgresql-", installCondaPostgres
	}
	dir, err := cached(ctx, log, name+strconv.Itoa(version), func(dir string) error { return install(ctx, version, dir) })
	if err != nil {
		return "", fmt.Errorf("%w\ninstall PostgreSQL %d and put its initdb on PATH", err, version)
	}
	return filepath.Join(dir, "bin"), nil
}

// installedBinDirs lists PATH's choice, then where Debian, Red Hat, Homebrew
// and Postgres.app keep server programs, newest first.
func installedBinDirs() []string {
	var dirs []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			dirs = append(dirs, filepath.Dir(initdb))
		}
	}
	for version := newestPostgres; version >= oldestPostgres; version-- {
		for _, layout := range []string{
			"/usr/lib/postgresql/%d/bin",
			"/usr/pgsql-%d/bin",
			"/opt/homebrew/opt/postgresql@%d/bin",
			"/usr/local/opt/postgresql@%d/bin",
			"/Applications/Postgres.app/Contents/Versions/%d/bin",
		} {
			dirs = append(dirs, fmt.Sprintf(layout, version))
		}
	}
	return dirs
}

// postgresVersion asks as the server's user, so it also fails for programs
// which that user cannot reach.
func postgresVersion(ctx context.Context, binDir string) (int, error) {
	user, err := serverUser()
	if err != nil {
		return 0, err
	}
	output, err := user.command(ctx, filepath.Join(binDir, "postgres"), "--version").Output()
	if err != nil {
		return 0, err
	}
	var version int
	_, err = fmt.Sscanf(string(output), "postgres (PostgreSQL) %d", &version)
	return version, err
}

func installCondaPostgres(ctx context.Context, version int, dir string) error {
	return run(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", dir,
		"--override-channels", "--channel", "conda-forge", "postgresql="+strconv.Itoa(version)))
}

// installEmbeddedPostgres needs neither root nor any other program. Its builds
// hold the server alone: no psql and no pg_basebackup.
func installEmbeddedPostgres(ctx context.Context, version int, dir string) error {
	port, err := FreePort(ctx)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "oncepost-download-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	releases := map[int]embedded.PostgresVersion{15: embedded.V15, 16: embedded.V16, 17: embedded.V17, 18: embedded.V18}
	trial := embedded.NewDatabase(embedded.DefaultConfig().Version(releases[version]).Port(uint32(port)).Logger(io.Discard).
		BinariesPath(dir).CachePath(scratch).RuntimePath(filepath.Join(scratch, "run")))
	// The library downloads only as part of a start, whose later steps fail for
	// root. What counts is whether the programs then run.
	startErr := trial.Start()
	if startErr == nil {
		return trial.Stop()
	}
	if _, err := postgresVersion(ctx, filepath.Join(dir, "bin")); err != nil {
		return errors.Join(startErr, err)
	}
	return nil
}
