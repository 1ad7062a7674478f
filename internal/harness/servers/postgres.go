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
	process  *process
}

// StartPostgres creates a server and returns when it takes connections. The
// context bounds the start, not the server's life: call Close.
func StartPostgres(ctx context.Context, config PostgresConfig) (*Postgres, error) {
	binDir, err := PostgresBinDir(ctx, config.Version, config.Logger)
	if err != nil {
		return nil, err
	}
	p, err := newPostgres(ctx, binDir, rand.Text(), config.Settings)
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

func newPostgres(ctx context.Context, binDir, password string, settings []string) (*Postgres, error) {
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
	return &Postgres{Port: port, Settings: slices.Clone(settings), binDir: binDir, dir: dir, password: password, user: user}, nil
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
func (p *Postgres) Close() error { return errors.Join(p.Kill(), os.RemoveAll(p.dir)) }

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
	backup, err := newPostgres(ctx, p.binDir, p.password, p.Settings)
	if err != nil {
		return nil, err
	}
	args := append([]string{"--dbname", p.URL(), "--pgdata", backup.DataDir(), "--checkpoint", "fast", "--no-sync"}, flags...)
	if err := run(p.Command(ctx, "pg_basebackup", args...)); err != nil {
		return nil, errors.Join(err, backup.Close())
	}
	return backup, nil
}
