package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const oldestServer = 15

// unprepared lets the checks run behind the very pooler that they diagnose.
const unprepared = pgx.QueryExecModeExec

// Database is the PostgreSQL half of the checks.
type Database struct {
	Pool   *pgxpool.Pool
	Schema pg.Schema
	// Jobs are what this role must be able to do. With none, what it can do is listed.
	Jobs []Job
	// SnapshotAge is how old a transaction may be before it is reported.
	SnapshotAge time.Duration
}

// Examine runs every check. A check that cannot run is a finding too.
func (d Database) Examine(ctx context.Context, report *Report) {
	for _, check := range []struct {
		name string
		run  func(context.Context, *Report) error
	}{
		{"server", d.server}, {"schema", d.schema}, {"privileges", d.privileges}, {"durability", d.durability},
		{"standbys", d.standbys}, {"pooler", d.pooler}, {"vacuum", d.vacuum},
	} {
		if err := pg.Bounded(ctx, d.Pool, pg.Timeout, func(ctx context.Context) error { return check.run(ctx, report) }); err != nil {
			report.add(Fail, check.name, "could not be checked: "+err.Error(), "mend that, and run this again")
		}
	}
}

func (d Database) server(ctx context.Context, report *Report) error {
	var major int
	var encoding string
	var replica, readOnly bool
	err := d.Pool.QueryRow(ctx, `select current_setting('server_version_num')::integer / 10000, current_setting('server_encoding'),
		pg_is_in_recovery(), current_setting('transaction_read_only')::boolean`, unprepared).Scan(&major, &encoding, &replica, &readOnly)
	switch {
	case err != nil:
		return err
	case major < oldestServer:
		report.add(Fail, "server", fmt.Sprintf("PostgreSQL %d is too old", major), fmt.Sprintf("upgrade to %d or later", oldestServer))
	case replica:
		report.add(Fail, "server", "this is a replica, not the primary", "point --database-url at the primary, or list every host in it")
	case readOnly:
		report.add(Fail, "server", "transactions are read-only", "reset default_transaction_read_only for this role and database")
	case encoding != "UTF8":
		report.add(Warn, "server", "the database's encoding is "+encoding+", which may refuse or garble message IDs", "use a database created with ENCODING UTF8")
	default:
		report.ok("server", "PostgreSQL %d, the primary", major)
	}
	return nil
}

func (d Database) schema(ctx context.Context, report *Report) error {
	err := installstore.Check(ctx, d.Pool, d.Schema)
	switch {
	case err == nil:
		report.ok("schema", "%s works with this program, which is for version %d", d.Schema, pg.SchemaVersion)
	case errors.Is(err, pg.ErrIncompatible):
		detail, remedy, _ := strings.Cut(strings.TrimPrefix(err.Error(), pg.ErrIncompatible.Error()+": "), "; ")
		report.add(Fail, "schema", detail, remedy)
	case pg.Code(err) == "42501":
		report.add(Fail, "schema", err.Error(), fmt.Sprintf("grant this role USAGE on schema %[1]s and SELECT on %[1]s.installation", d.Schema))
	default:
		return err
	}
	return nil
}

func (d Database) durability(ctx context.Context, report *Report) error {
	var fsync, fullPages bool
	var commit string
	err := d.Pool.QueryRow(ctx, `select current_setting('fsync')::boolean, current_setting('full_page_writes')::boolean,
		current_setting('synchronous_commit')`, unprepared).Scan(&fsync, &fullPages, &commit)
	if err != nil {
		return err
	}
	if !fsync {
		report.add(Fail, "durability", "fsync is off: a power cut can corrupt the database", "set fsync = on, unless the storage makes commits durable by other means")
	}
	if commit == "off" {
		report.add(Fail, "durability", "synchronous_commit is off: a crash can undo commits that were acknowledged or published",
			"set synchronous_commit = on for the server, the database and this role")
	}
	if !fullPages {
		report.add(Warn, "durability", "full_page_writes is off: a power cut can tear pages", "set full_page_writes = on, unless the storage writes pages whole")
	}
	if fsync && fullPages && commit != "off" {
		report.ok("durability", "fsync is on, and synchronous_commit is %s", commit)
	}
	return nil
}

func (d Database) standbys(ctx context.Context, report *Report) error {
	var streaming int
	var synchronous bool
	err := d.Pool.QueryRow(ctx, `select (select count(*) from pg_stat_replication),
		current_setting('synchronous_standby_names') <> '' and current_setting('synchronous_commit') not in ('off', 'local')`, unprepared).
		Scan(&streaming, &synchronous)
	switch {
	case err != nil:
		return err
	case synchronous && streaming == 0:
		report.add(Fail, "standbys", "commits wait for a synchronous standby, and none is connected", "start the standby, or clear synchronous_standby_names")
	case synchronous:
		report.ok("standbys", "commits wait for a synchronous standby")
	case streaming > 0:
		report.add(Warn, "standbys", "replication is asynchronous: after a failover Kafka's input is read again, but acknowledged requests can be lost",
			"set synchronous_standby_names and synchronous_commit = on, if a standby may be promoted")
	default:
		report.ok("standbys", "none is connected")
	}
	return nil
}

func (d Database) pooler(ctx context.Context, report *Report) error {
	direct := false
	err := d.Pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, `select pg_backend_pid()::bigint = $1`, unprepared, int64(conn.Conn().PgConn().PID())).Scan(&direct)
	})
	if err == nil {
		err = pg.CheckPooler(ctx, d.Pool)
	}
	switch {
	case errors.Is(err, pg.ErrIncompatible):
		detail, remedy, _ := strings.Cut(strings.TrimPrefix(err.Error(), pg.ErrIncompatible.Error()+": "), "; ")
		report.add(Fail, "pooler", detail, remedy)
	case err != nil:
		return err
	case direct:
		report.ok("pooler", "none; the connection is direct")
	default:
		// A pooler in statement mode refuses this.
		if err := pgx.BeginFunc(ctx, d.Pool, func(pgx.Tx) error { return nil }); err != nil {
			report.add(Fail, "pooler", "the pooler refuses transactions: "+err.Error(), "set its pool_mode to transaction or session")
			return nil
		}
		report.ok("pooler", "one is in use, and suits the query mode %q", d.Pool.Config().ConnConfig.DefaultQueryExecMode)
	}
	return nil
}

// Another role's xact_start is hidden without pg_read_all_stats, but the age of
// its snapshot in transactions is not.
const selectVacuumBlockers = `
	select format('session %s of %s has held a snapshot for %s', pid, usename,
	              coalesce(date_trunc('second', now() - xact_start)::text, greatest(age(backend_xmin), age(backend_xid)) || ' transactions')),
	       format('end its transaction; failing that: select pg_terminate_backend(%s)', pid)
	from pg_stat_activity
	where pid <> pg_backend_pid() and usename is not null and (datname = current_database() or datname is null)
	  and coalesce(backend_xmin, backend_xid) is not null
	  and (now() - xact_start > make_interval(secs => $1) or greatest(age(backend_xmin), age(backend_xid)) > $2)
	union all
	select format('prepared transaction %L has been open since %s', gid, date_trunc('second', prepared)),
	       'have its coordinator commit it or roll it back'
	from pg_prepared_xacts where database = current_database() and now() - prepared > make_interval(secs => $1)
	union all
	select format('replication slot %s holds a snapshot %s transactions old', slot_name, age(xmin)),
	       'let its standby catch up, or drop the slot'
	from pg_replication_slots where age(xmin) > $2
	union all
	select 'autovacuum is off', 'set autovacuum = on' where not current_setting('autovacuum')::boolean
	limit 10`

const oldSnapshotTransactions = 100_000

func (d Database) vacuum(ctx context.Context, report *Report) error {
	var detail, remedy string
	rows, _ := d.Pool.Query(ctx, selectVacuumBlockers, unprepared, d.SnapshotAge.Seconds(), oldSnapshotTransactions)
	found, err := pgx.ForEachRow(rows, []any{&detail, &remedy}, func() error {
		report.add(Warn, "vacuum", detail+", so dead rows pile up and slow the relay", remedy)
		return nil
	})
	if err == nil && found.RowsAffected() == 0 {
		report.ok("vacuum", "no old snapshot holds it back")
	}
	return err
}
