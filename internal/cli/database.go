package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const (
	connectTimeout  = 5 * time.Second
	pingTimeout     = 2 * time.Second
	defaultPoolSize = 10
)

// Database holds the flags that reach PostgreSQL.
type Database struct {
	URL          string `name:"database-url" env:"DATABASE_URL" placeholder:"URL" help:"postgres://USER@HOST/DB or 'host=HOST dbname=DB'. TLS goes in it: sslmode, sslrootcert, sslcert, sslkey."`
	URLFile      string `name:"database-url-file" env:"ONCEPOST_DATABASE_URL_FILE" placeholder:"FILE" help:"Read that from a file, which wins over --database-url."`
	PasswordFile string `name:"database-password-file" env:"ONCEPOST_DATABASE_PASSWORD_FILE" placeholder:"FILE" help:"Read the password from a file, for each new connection."`
	Auth         string `name:"database-auth" env:"ONCEPOST_DATABASE_AUTH" default:"password" placeholder:"METHOD" help:"password, or aws-rds-iam to sign a token for each new connection (default: password)."`
	PoolSize     int32  `name:"database-pool-size" env:"ONCEPOST_DATABASE_POOL_SIZE" placeholder:"N" help:"The most connections in the pool (default: the URL's pool_max_conns, or 10)."`
}

// Pool returns a pool on the primary. It does no I/O, and is closed when the command ends.
func (a *App) Pool(ctx context.Context) (*pgxpool.Pool, error) {
	return a.commandPool(ctx, true)
}

// AnyPool is [App.Pool] that also accepts a replica, in order to diagnose one.
func (a *App) AnyPool(ctx context.Context) (*pgxpool.Pool, error) {
	return a.commandPool(ctx, false)
}

// Connect is [App.Pool] for a short command: it fails at once if the server is
// down or the schema's version is wrong.
func (a *App) Connect(ctx context.Context) (*pgxpool.Pool, error) {
	pool, err := a.Pool(ctx)
	if err != nil {
		return nil, err
	}
	if err := pg.Bounded(ctx, pool, pg.Timeout, func(ctx context.Context) error { return installstore.Check(ctx, pool, a.Schema) }); err != nil {
		return nil, err
	}
	return pool, nil
}

func (a *App) commandPool(ctx context.Context, primary bool) (*pgxpool.Pool, error) {
	pool, err := a.pool(ctx, primary, a.Database.PoolSize)
	if err == nil {
		a.closers = append(a.closers, pool.Close)
	}
	return pool, err
}

func (a *App) pool(ctx context.Context, primary bool, size int32) (*pgxpool.Pool, error) {
	if size < 0 {
		return nil, errors.New("--database-pool-size must be at least 1")
	}
	target, err := a.Database.target()
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(target)
	if err != nil {
		return nil, unreadable(err)
	}
	if size > 0 || !strings.Contains(target, "pool_max_conns") {
		config.MaxConns = cmp.Or(size, defaultPoolSize)
		config.MinConns = min(config.MinConns, config.MaxConns)
	}
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], a.Name)
	if primary && !strings.Contains(target, "target_session_attrs") && os.Getenv("PGTARGETSESSIONATTRS") == "" {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	password, err := a.Database.passwordSource(ctx, conn)
	if err != nil {
		return nil, err
	}
	if password != nil {
		config.BeforeConnect = func(ctx context.Context, conn *pgx.ConnConfig) (err error) {
			conn.Password, err = password(ctx)
			return pg.Blame(pg.Outage, err) // the fault of no message
		}
	}
	return pgxpool.NewWithConfig(ctx, config)
}

// passwordSource gives each new connection its password. It is nil if the URL's is used.
func (d Database) passwordSource(ctx context.Context, conn *pgx.ConnConfig) (func(context.Context) (string, error), error) {
	switch method := dashedWord(d.Auth); {
	case method == rdsIAM && d.PasswordFile != "":
		return nil, fmt.Errorf("--database-auth %s logs in with AWS's credentials; leave out --database-password-file", rdsIAM)
	case method == rdsIAM:
		return rdsLogin(ctx, conn)
	case method != "password" && method != "":
		return nil, fmt.Errorf("--database-auth %q is not password or %s", d.Auth, rdsIAM)
	case d.PasswordFile == "":
		return nil, nil
	}
	read := func(context.Context) (string, error) { return readSecret("--database-password-file", d.PasswordFile) }
	_, err := read(ctx)
	return read, err
}

func (d Database) target() (target string, err error) {
	target = d.URL
	if d.URLFile != "" {
		if target, err = readSecret("--database-url-file", d.URLFile); err != nil {
			return "", err
		}
	}
	target = strings.TrimSpace(target)
	if target == "" {
		return "", errors.New("no database is set; give --database-url or DATABASE_URL, as postgres://USER@HOST:5432/DB")
	}
	if scheme, rest, found := strings.Cut(target, "://"); found && !strings.Contains(scheme, "=") {
		if scheme = strings.ToLower(scheme); scheme != "postgres" && scheme != "postgresql" {
			return "", errors.New("--database-url must start with postgres:// or postgresql://, with no quotes, jdbc: or driver name")
		}
		// A parser would take part of such a password for the host, and errors name the host.
		address, _, _ := strings.Cut(rest, "?")
		if at := strings.LastIndex(address, "@"); at >= 0 && strings.ContainsAny(address[:at], "@/") {
			return "", errors.New("--database-url has @ or / in its user or password; write them as %40 and %2F, or use --database-password-file")
		}
		target = scheme + "://" + rest
	}
	return target, nil
}

// unreadable says what is wrong without the parser's quotation of the string,
// from which it cannot always remove the password.
func unreadable(err error) error {
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("--database-url names a file that cannot be read: %w", file)
	}
	text := err.Error()
	cause := "it cannot be parsed"
	if at := strings.LastIndex(text, "`: "); at >= 0 {
		cause, _, _ = strings.Cut(text[at+len("`: "):], " (")
	}
	return fmt.Errorf("--database-url: %s; write postgres://USER@HOST:PORT/DB with special characters percent-encoded, or 'host=HOST dbname=DB'", cause)
}
