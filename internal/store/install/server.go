package installstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
)

// unprepared lets these statements run behind a pooler that loses prepared ones,
// which is one of the faults that they are run to find.
const unprepared = pgx.QueryExecModeExec

// Settings are those of the server and session that oncepost's guarantees depend on.
type Settings struct {
	MajorVersion      int
	Encoding          string
	Replica           bool
	ReadOnly          bool
	Fsync             bool
	FullPageWrites    bool
	SynchronousCommit string
}

const selectSettings = `
	select current_setting('server_version_num')::integer / 10000, current_setting('server_encoding'),
		pg_is_in_recovery(), current_setting('transaction_read_only')::boolean,
		current_setting('fsync')::boolean, current_setting('full_page_writes')::boolean, current_setting('synchronous_commit')`

// ReadSettings needs no grant.
func ReadSettings(ctx context.Context, db pg.Querier) (Settings, error) {
	rows, _ := db.Query(ctx, selectSettings, unprepared)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Settings])
}

// Standbys describes the server's replication.
type Standbys struct {
	Connected int
	// Synchronous says that this session's commits wait for a standby.
	Synchronous bool
}

const selectStandbys = `
	select (select count(*) from pg_stat_replication),
		current_setting('synchronous_standby_names') <> '' and current_setting('synchronous_commit') not in ('off', 'local')`

// ReadStandbys counts every replication connection as a standby.
func ReadStandbys(ctx context.Context, db pg.Querier) (Standbys, error) {
	rows, _ := db.Query(ctx, selectStandbys, unprepared)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Standbys])
}

// IsDirect reports whether no pooler is in between. A pooler answers the login
// itself, with a process ID that is not the server's.
func IsDirect(ctx context.Context, pool *pgxpool.Pool) (direct bool, err error) {
	err = pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, `select pg_backend_pid()::bigint = $1`, unprepared, int64(conn.Conn().PgConn().PID())).Scan(&direct)
	})
	return direct, err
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

// VacuumBlocker is something that keeps dead rows from being removed.
type VacuumBlocker struct{ Detail, Remedy string }

// VacuumBlockers returns up to ten. A transaction is one once it is older than maxAge.
func VacuumBlockers(ctx context.Context, db pg.Querier, maxAge time.Duration) ([]VacuumBlocker, error) {
	rows, _ := db.Query(ctx, selectVacuumBlockers, unprepared, maxAge.Seconds(), oldSnapshotTransactions)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[VacuumBlocker])
}
