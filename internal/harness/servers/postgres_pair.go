package servers

import (
	"context"
	"errors"
	"net/url"
	"slices"
)

var pairDefaults = []string{
	"synchronous_standby_names=standby",
	"wal_retrieve_retry_interval=100ms",
	// Commits wait for the standby, so it is never far behind and needs no slot.
	"wal_keep_size=64MB",
	"max_wal_size=256MB",
}

// PostgresPair is a primary with a synchronous standby. A commit waits for the
// standby, however long that is away. Its methods must not be called concurrently.
type PostgresPair struct {
	// Primary and Standby change places at each promotion.
	Primary, Standby *Postgres

	hosts string
}

// StartPostgresPair creates both servers and returns when the standby is
// synchronous. The context bounds the start, not their life: call Close.
func StartPostgresPair(ctx context.Context, config PostgresConfig) (*PostgresPair, error) {
	config.Settings = slices.Concat(pairDefaults, config.Settings)
	primary, err := StartPostgres(ctx, config)
	if err != nil {
		return nil, err
	}
	standby, err := primary.Backup(ctx)
	if err != nil {
		return nil, errors.Join(err, primary.Close())
	}
	// A server ignores the setting while it is the primary.
	primary.Settings = append(primary.Settings, "primary_conninfo="+standby.URL()+"&application_name=standby")
	standby.Settings = append(standby.Settings, "primary_conninfo="+primary.URL()+"&application_name=standby")
	p := &PostgresPair{Primary: primary, Standby: standby, hosts: address(primary.Port) + "," + address(standby.Port)}
	if err := p.StartStandby(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// URL names both servers, and connects as the superuser to a database on whichever is the primary.
func (p *PostgresPair) URL(database string) string {
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword("postgres", p.Primary.password),
		Host: p.hosts, Path: "/" + database, RawQuery: "sslmode=disable&target_session_attrs=read-write",
	}
	return u.String()
}

// Switchover stops the primary cleanly, promotes the standby, and has the old primary follow it.
func (p *PostgresPair) Switchover(ctx context.Context) error {
	if err := p.Primary.Stop(); err != nil {
		return err
	}
	if err := p.Promote(ctx); err != nil {
		return err
	}
	return p.StartStandby(ctx)
}

// Failover kills the primary, promotes the standby, and rebuilds the old primary as its standby.
func (p *PostgresPair) Failover(ctx context.Context) error {
	if err := p.Primary.Kill(); err != nil {
		return err
	}
	if err := p.Promote(ctx); err != nil {
		return err
	}
	return p.RebuildStandby(ctx)
}

// Promote makes the standby the primary. Its commits wait until StartStandby or RebuildStandby.
func (p *PostgresPair) Promote(ctx context.Context) error {
	if err := p.Standby.Promote(ctx); err != nil {
		return err
	}
	p.Primary, p.Standby = p.Standby, p.Primary
	return nil
}

// RebuildStandby replaces the standby's data with a copy of the primary's, and starts it.
func (p *PostgresPair) RebuildStandby(ctx context.Context) error {
	if err := p.Standby.Kill(); err != nil {
		return err
	}
	if err := p.Primary.copyTo(ctx, p.Standby); err != nil {
		return err
	}
	return p.StartStandby(ctx)
}

// StartStandby starts the stopped standby on its data, and waits until it is synchronous.
func (p *PostgresPair) StartStandby(ctx context.Context) error {
	if _, err := p.Standby.WriteFile("data/standby.signal", nil); err != nil {
		return err
	}
	if err := p.Standby.Start(ctx); err != nil {
		return err
	}
	return p.AwaitSynchronous(ctx)
}

// AwaitSynchronous waits until the standby has caught up, as after a restart of the primary.
func (p *PostgresPair) AwaitSynchronous(ctx context.Context) error {
	return p.Primary.await(ctx, "a synchronous standby, whose log is "+p.Standby.LogPath(), "postgres",
		`select exists (select from pg_stat_replication where sync_state = 'sync' and state = 'streaming')`)
}

// Close ends both servers and removes their data.
func (p *PostgresPair) Close() error { return errors.Join(p.Primary.Close(), p.Standby.Close()) }
