package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresConfig chooses a PostgreSQL server. Its zero value is usable.
type PostgresConfig struct {
	// Version is a major version. With 0, any installed one will do.
	Version int
	// Settings are lines of postgresql.conf without quotes, as "wal_level=logical".
	Settings []string
	// DiskMB, if set, puts the data on a file system of its own with that size,
	// for FillDisk. It is kept in memory, and needs Linux.
	DiskMB int
	// Logger is told of downloads. It may be nil.
	Logger *slog.Logger
}

// Postgres is a throwaway PostgreSQL server, with fsync on.
type Postgres struct {
	// Port and Settings may be changed. They take effect at the next Start.
	Port     int
	Settings []string

	binDir   string
	dir      string
	password string
	user     account
	diskMB   int
	disk     *disk // nil unless diskMB is set
	process  *process
}

// StartPostgres creates a server and returns when it takes connections. The
// context bounds the start, not the server's life: call Close.
func StartPostgres(ctx context.Context, config PostgresConfig) (*Postgres, error) {
	binDir, err := PostgresBinDir(ctx, config.Version, config.Logger)
	if err != nil {
		return nil, err
	}
	p, err := newPostgres(ctx, binDir, rand.Text(), config.Settings, config.DiskMB)
	if err != nil {
		return nil, err
	}
	if err = p.initialize(ctx); err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func newPostgres(ctx context.Context, binDir, password string, settings []string, diskMB int) (*Postgres, error) {
	user, err := serverUser()
	if err != nil {
		return nil, err
	}
	port, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	parent := os.TempDir()
	if user.credential != nil {
		parent = "/tmp" // root's TMPDIR may be closed to the server's user
	}
	dir, err := os.MkdirTemp(parent, "oncepost-postgres-")
	if err != nil {
		return nil, err
	}
	if err := user.chown(dir); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	p := &Postgres{Port: port, Settings: slices.Clone(settings), binDir: binDir, dir: dir, password: password, user: user, diskMB: diskMB}
	if diskMB > 0 {
		if p.disk, err = mountDisk(ctx, filepath.Join(dir, "disk"), diskMB, user); err == nil {
			err = p.emptyDataDir()
		}
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	return p, nil
}

// emptyDataDir readies DataDir for initdb or pg_basebackup.
func (p *Postgres) emptyDataDir() error {
	if err := os.RemoveAll(p.DataDir()); err != nil || p.disk == nil {
		return err
	}
	data := filepath.Join(p.disk.path, "data")
	return errors.Join(os.RemoveAll(data), os.Mkdir(data, 0o700), p.user.chown(data), os.Symlink(data, p.DataDir()))
}

func (p *Postgres) initialize(ctx context.Context) error {
	passwordFile, err := p.WriteFile("password", []byte(p.password))
	if err != nil {
		return err
	}
	// A password, because every user of this machine can reach loopback.
	err = run(p.Command(ctx, "initdb", "--pgdata", p.DataDir(), "--username", "postgres", "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync"))
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w\nset ONCEPOST_CACHE_DIR to a directory that every user can read", err)
	}
	return err
}

// Start starts a stopped server again on its data.
func (p *Postgres) Start(ctx context.Context) error {
	if p.process.running() {
		return errRunning
	}
	args := []string{"-D", p.DataDir(), "-p", strconv.Itoa(p.Port)}
	defaults := []string{"listen_addresses=" + loopback, "unix_socket_directories=", "max_connections=300", "fsync=on"}
	for _, setting := range slices.Concat(defaults, p.Settings) {
		args = append(args, "-c", setting)
	}
	var err error
	p.process, err = launch{
		cmd: p.Command(context.WithoutCancel(ctx), "postgres", args...),
		dir: p.dir, log: p.LogPath(), kill: syscall.SIGQUIT, ready: p.ping,
	}.start(ctx)
	if err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	return nil
}

func (p *Postgres) ping(ctx context.Context) error {
	// With "prefer", a server that demands TLS counts as ready too.
	conn, err := pgconn.Connect(ctx, p.url("prefer"))
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

// Stop shuts the server down cleanly, ending its sessions. The data stays.
func (p *Postgres) Stop() error { return p.process.stop(syscall.SIGINT) }

// Kill ends the server at once with no checkpoint, so that the next Start goes
// through crash recovery.
func (p *Postgres) Kill() error { return p.process.stop(syscall.SIGQUIT) }

// Close ends the server and removes its data.
func (p *Postgres) Close() error { return errors.Join(p.Kill(), p.disk.close(), os.RemoveAll(p.dir)) }

// Running reports whether the server has been started and has not ended.
func (p *Postgres) Running() bool { return p.process.running() }

// FillDisk takes all the free space of a server that has a DiskMB.
func (p *Postgres) FillDisk() error { return p.disk.fill() }

// FreeDisk gives back what FillDisk took. A server that could not write its log has ended, and needs a Start.
func (p *Postgres) FreeDisk() error { return p.disk.free() }

// URL connects to the database "postgres" as the superuser.
func (p *Postgres) URL() string { return p.url("disable") }

func (p *Postgres) url(sslMode string) string {
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword("postgres", p.password),
		Host: address(p.Port), Path: "/postgres", RawQuery: "sslmode=" + sslMode,
	}
	return u.String()
}

// BinDir holds the server's programs.
func (p *Postgres) BinDir() string { return p.binDir }

// DataDir holds the server's data and pg_hba.conf.
func (p *Postgres) DataDir() string { return filepath.Join(p.dir, "data") }

// LogPath is the server's log file.
func (p *Postgres) LogPath() string { return filepath.Join(p.dir, "postgres.log") }

// Command prepares one of the programs in BinDir, run as the server's user.
func (p *Postgres) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return p.user.command(ctx, filepath.Join(p.binDir, program), args...)
}

// WriteFile stores a file that only the server's user can read, as PostgreSQL
// demands of a TLS key, and returns its path. The name is relative to DataDir's parent.
func (p *Postgres) WriteFile(name string, content []byte) (string, error) {
	path := filepath.Join(p.dir, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return "", err
	}
	return path, p.user.chown(path)
}

// Backup takes a base backup and returns it as a stopped server with a port of
// its own. To restore it, stop the original, copy its Port and Start the backup.
func (p *Postgres) Backup(ctx context.Context) (*Postgres, error) {
	return p.baseBackup(ctx)
}

// Standby is like Backup, but once started the copy streams from this server
// until it is promoted with pg_promote().
func (p *Postgres) Standby(ctx context.Context) (*Postgres, error) {
	return p.baseBackup(ctx, "--write-recovery-conf")
}

func (p *Postgres) baseBackup(ctx context.Context, flags ...string) (*Postgres, error) {
	if !exists(filepath.Join(p.binDir, "pg_basebackup")) {
		return nil, fmt.Errorf("%s has no pg_basebackup; install PostgreSQL or micromamba", p.binDir)
	}
	backup, err := newPostgres(ctx, p.binDir, p.password, p.Settings, p.diskMB)
	if err != nil {
		return nil, err
	}
	if err := p.copyTo(ctx, backup, flags...); err != nil {
		return nil, errors.Join(err, backup.Close())
	}
	return backup, nil
}

// copyTo replaces the data of a stopped server with a base backup of this one.
func (p *Postgres) copyTo(ctx context.Context, target *Postgres, flags ...string) error {
	if err := target.emptyDataDir(); err != nil {
		return err
	}
	args := append([]string{"--dbname", p.URL(), "--pgdata", target.DataDir(), "--checkpoint", "fast", "--no-sync"}, flags...)
	return run(p.Command(ctx, "pg_basebackup", args...))
}
