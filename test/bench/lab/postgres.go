package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

// Server is a kind of PostgreSQL server. The zero value is the main one, version 18.
type Server struct {
	Version int
	// Setting is one more line of postgresql.conf, which the other trials should not pay for.
	Setting string
}

// The first three are what any production server has. With the last, checkpoints
// come between trials, where dropping a database asks for one, and not at random.
var settings = []string{"shared_buffers=2GB", "max_wal_size=16GB", "maintenance_work_mem=1GB", "checkpoint_timeout=30min"}

func (l *Lab) postgres(ctx context.Context, server Server) (*Database, error) {
	version := cmp.Or(server.Version, 18)
	return Shared(l, fmt.Sprint("PostgreSQL ", version, " ", server.Setting), func(l *Lab) (*Database, error) {
		address := l.DatabaseURL
		if address == "" || server != (Server{}) {
			config := servers.PostgresConfig{Version: version, Settings: slices.Clone(settings), Logger: l.Logger}
			if server.Setting != "" {
				config.Settings = append(config.Settings, server.Setting)
			}
			started, err := servers.StartPostgres(ctx, config)
			if err != nil {
				return nil, err
			}
			l.Cleanup(func(context.Context) error { return started.Close() })
			address = started.URL()
		}
		admin, err := l.connect(ctx, address)
		if err != nil {
			return nil, err
		}
		durable, err := Value[bool](ctx, admin, `select current_setting('fsync')::bool and current_setting('synchronous_commit') <> 'off'`)
		if err == nil && !durable {
			err = fmt.Errorf("PostgreSQL at %s has fsync or synchronous_commit off; turn both on", admin.Config().ConnConfig.Host)
		}
		return admin, err
	})
}

// Database is a throwaway database, and the benchmark's own connections to it.
type Database struct {
	*pgxpool.Pool
	URL  string
	name string
}

func (l *Lab) connect(ctx context.Context, address string) (*Database, error) {
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		return nil, err
	}
	config.MaxConns = 32
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	l.Cleanup(func(context.Context) error { pool.Close(); return nil })
	return &Database{Pool: pool, URL: address, name: config.ConnConfig.Database}, nil
}

// Database creates a copy of template, or with nil an empty database.
func (l *Lab) Database(ctx context.Context, server Server, template *Database) (*Database, error) {
	admin, err := l.postgres(ctx, server)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(admin.URL)
	if err != nil {
		return nil, err
	}
	name, source := Name(), "template0"
	if template != nil {
		template.Reset() // PostgreSQL copies no database that is in use
		source = template.name
		// Without the mark, oncepost would take the new database for a copy, and wait for an operator.
		if _, err := admin.Exec(ctx, "alter database "+source+" is_template true"); err != nil {
			return nil, err
		}
	}
	if _, err := admin.Exec(ctx, "create database "+name+" template "+source); err != nil {
		return nil, err
	}
	l.Cleanup(func(ctx context.Context) error {
		_, unmarkErr := admin.Exec(ctx, "alter database "+name+" is_template false")
		_, err := admin.Exec(ctx, "drop database "+name+" with (force)")
		return errors.Join(unmarkErr, err)
	})
	address.Path = "/" + name
	return l.connect(ctx, address.String())
}

// Value returns the one value that a query selects.
func Value[T any](ctx context.Context, db *Database, sql string, args ...any) (T, error) {
	rows, _ := db.Query(ctx, sql, args...)
	return pgx.CollectExactlyOneRow(rows, pgx.RowTo[T])
}

// AwaitSQL waits until a query selects true.
func (l *Lab) AwaitSQL(ctx context.Context, db *Database, what, sql string, args ...any) error {
	return l.Await(ctx, what, 10*time.Millisecond, func() (bool, error) { return Value[bool](ctx, db, sql, args...) })
}
