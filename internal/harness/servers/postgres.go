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
	"time"

	"github.com/jackc/pgx/v5"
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
	// ArchiveWAL keeps the server's log, for RecoverTo. Copies of the server
	// share the archive, which is removed with the first server.
	ArchiveWAL bool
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
	if err = p.initialize(ctx); err == nil && config.ArchiveWAL {
		err = p.archiveWAL()
	}
	if err == nil {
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
	// A password, because every user of this machine can reach loopback. Checksums,
	// because their default differs between versions and pg_upgrade needs them alike.
	err = run(p.Command(ctx, "initdb", "--pgdata", p.DataDir(), "--username", "postgres", "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--data-checksums", "--no-sync"))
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
	conn, err := pgconn.Connect(ctx, p.url("postgres", "prefer"))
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
func (p *Postgres) URL() string { return p.DatabaseURL("postgres") }

// DatabaseURL connects to a database as the superuser.
func (p *Postgres) DatabaseURL(database string) string { return p.url(database, "disable") }

// Addr is the host and port that the server listens on.
func (p *Postgres) Addr() string { return address(p.Port) }

func (p *Postgres) url(database, sslMode string) string {
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword("postgres", p.password),
		Host: p.Addr(), Path: "/" + database, RawQuery: "sslmode=" + sslMode,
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

// Exec runs statements in a database, each in a transaction of its own.
func (p *Postgres) Exec(ctx context.Context, database string, statements ...string) error {
	conn, err := pgx.Connect(ctx, p.DatabaseURL(database))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// value runs a query for one value.
func value[T any](ctx context.Context, databaseURL, query string, args ...any) (result T, err error) {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return result, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, query, args...).Scan(&result)
	return result, err
}

// await repeats a query for one boolean until it gives true.
func (p *Postgres) await(ctx context.Context, what, database, query string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		holds, err := value[bool](ctx, p.DatabaseURL(database), query, args...)
		if holds {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("wait for %s: %w; see %s", what, ctx.Err(), p.LogPath()), err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
