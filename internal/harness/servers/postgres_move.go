package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
)

// Dump runs pg_dump on a database, with further flags such as --schema-only. It
// keeps the dump in memory.
func (p *Postgres) Dump(ctx context.Context, database string, flags ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := p.Command(ctx, "pg_dump", append([]string{"--format", "custom", "--dbname", p.DatabaseURL(database)}, flags...)...)
	cmd.Stderr = &stderr
	dump, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("pg_dump: %w\n%s", err, tail(stderr.Bytes()))
	}
	return dump, nil
}

// Restore runs pg_restore into a database that exists, with further flags such as --clean.
func (p *Postgres) Restore(ctx context.Context, database string, dump []byte, flags ...string) error {
	cmd := p.Command(ctx, "pg_restore", append([]string{"--exit-on-error", "--dbname", p.DatabaseURL(database)}, flags...)...)
	cmd.Stdin = bytes.NewReader(dump)
	return run(cmd)
}

// Subscription is the logical replication of a database to another server.
type Subscription struct {
	source, target *Postgres
	database       string
}

// Subscribe creates a database with the definitions of the source's database of
// that name, and returns when it has the rows of every table and follows their
// changes. The source needs wal_level=logical. PostgreSQL replicates no sequence.
func (p *Postgres) Subscribe(ctx context.Context, source *Postgres, database string) (*Subscription, error) {
	definitions, err := source.Dump(ctx, database, "--schema-only", "--no-publications")
	if err != nil {
		return nil, err
	}
	if err := p.Exec(ctx, "postgres", "create database "+database); err != nil {
		return nil, err
	}
	if err := p.Restore(ctx, database, definitions); err != nil {
		return nil, err
	}
	if err := source.Exec(ctx, database, "create publication move for all tables"); err != nil {
		return nil, err
	}
	if err := p.Exec(ctx, database, "create subscription move connection '"+source.DatabaseURL(database)+"' publication move"); err != nil {
		return nil, err
	}
	return &Subscription{source: source, target: p, database: database},
		p.await(ctx, "the first copy of each table", database, `select bool_and(srsubstate = 'r') from pg_subscription_rel`)
}

// Finish waits until the target has all that the source has committed, and ends the replication.
func (s *Subscription) Finish(ctx context.Context) error {
	written, err := value[string](ctx, s.source.URL(), `select pg_current_wal_lsn()::text`)
	if err != nil {
		return err
	}
	err = s.source.await(ctx, "the subscriber to catch up", s.database,
		`select replay_lsn >= $1::pg_lsn from pg_stat_replication where application_name = 'move'`, written)
	if err != nil {
		return err
	}
	return s.target.Exec(ctx, s.database, "drop subscription move")
}

// Upgrade runs pg_upgrade on a server that was stopped cleanly, and returns a
// stopped server of the newer major version with a port of its own.
func (p *Postgres) Upgrade(ctx context.Context, version int) (*Postgres, error) {
	if p.Running() {
		return nil, errRunning
	}
	binDir, err := PostgresBinDir(ctx, version, nil)
	if err != nil {
		return nil, err
	}
	upgraded, err := newPostgres(ctx, binDir, p.password, p.Settings, p.diskMB)
	if err != nil {
		return nil, err
	}
	if err := upgraded.upgradeFrom(ctx, p); err != nil {
		return nil, errors.Join(err, upgraded.Close())
	}
	return upgraded, nil
}

func (p *Postgres) upgradeFrom(ctx context.Context, old *Postgres) error {
	if err := p.initialize(ctx); err != nil {
		return err
	}
	cmd := p.Command(ctx, "pg_upgrade", "--username", "postgres", "--no-sync",
		"--old-bindir", old.binDir, "--old-datadir", old.DataDir(), "--old-port", strconv.Itoa(old.Port),
		"--new-bindir", p.binDir, "--new-datadir", p.DataDir(), "--new-port", strconv.Itoa(p.Port))
	// It puts its sockets and scripts in the working directory.
	cmd.Dir, cmd.Env = p.dir, append(cmd.Env, "PGPASSWORD="+p.password)
	return run(cmd)
}
