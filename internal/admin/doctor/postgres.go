package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const oldestServer = 15

// database is the PostgreSQL half of the checks.
type database struct {
	Options
	pool   *pgxpool.Pool
	schema pg.Schema
}

// examine runs every check. A check that cannot run is a finding too.
func (d database) examine(ctx context.Context, report *Report) {
	for _, check := range []struct {
		name string
		run  func(context.Context, *Report) error
	}{
		{"server", d.server}, {"schema", d.schemaVersion}, {"privileges", d.privileges}, {"durability", d.durability},
		{"outbox", d.sequence}, {"standbys", d.standbys}, {"pooler", d.pooler}, {"vacuum", d.vacuum},
	} {
		if err := pg.Bounded(ctx, d.pool, pg.Timeout, func(ctx context.Context) error { return check.run(ctx, report) }); err != nil {
			report.add(Fail, check.name, "could not be checked: "+err.Error(), mendAndRepeat)
		}
	}
}

func (d database) server(ctx context.Context, report *Report) error {
	server, err := installstore.ReadSettings(ctx, d.pool)
	switch {
	case err != nil:
		return err
	case server.MajorVersion < oldestServer:
		report.add(Fail, "server", fmt.Sprintf("PostgreSQL %d is too old", server.MajorVersion), fmt.Sprintf("upgrade to %d or later", oldestServer))
	case server.Replica:
		report.add(Fail, "server", "this is a replica, not the primary", "point --database-url at the primary, or list every host in it")
	case server.ReadOnly:
		report.add(Fail, "server", "transactions are read-only", "reset default_transaction_read_only for this role and database")
	case server.Encoding != "UTF8":
		report.add(Warn, "server", "the database's encoding is "+server.Encoding+", which may refuse or garble message IDs", "use a database created with ENCODING UTF8")
	default:
		report.ok("server", "PostgreSQL %d, the primary", server.MajorVersion)
	}
	return nil
}

func (d database) schemaVersion(ctx context.Context, report *Report) error {
	err := installstore.Check(ctx, d.pool, d.schema)
	switch {
	case err == nil:
		report.ok("schema", "%s works with this program, which is for version %d", d.schema, pg.SchemaVersion)
	case errors.Is(err, pg.ErrIncompatible):
		report.addIncompatible("schema", err)
	case pg.Code(err) == "42501":
		report.add(Fail, "schema", err.Error(), "grant this role "+installstore.VersionGrants(d.schema))
	default:
		return err
	}
	return nil
}

// sequence looks for a cache, with which a session can draw a number far below
// those of other sessions' earlier events. The relay does not look back that far.
func (d database) sequence(ctx context.Context, report *Report) error {
	cache, err := installstore.OutboxSequenceCache(ctx, d.pool, d.schema)
	if err == nil && cache > 1 {
		report.add(Fail, "outbox", fmt.Sprintf("its sequence has CACHE %d: the relay can pass events over, or publish a key's events out of order", cache),
			fmt.Sprintf("run: alter table %s.outbox alter column seq set cache 1; then restart the relays", d.schema))
	}
	return err
}

func (d database) standbys(ctx context.Context, report *Report) error {
	standbys, err := installstore.ReadStandbys(ctx, d.pool)
	switch {
	case err != nil:
		return err
	case standbys.Synchronous && standbys.Connected == 0:
		report.add(Fail, "standbys", "commits wait for a synchronous standby, and none is connected", "start the standby, or clear synchronous_standby_names")
	case standbys.Synchronous:
		report.ok("standbys", "commits wait for a synchronous standby")
	case standbys.Connected > 0:
		report.add(Warn, "standbys", "replication is asynchronous: after a failover Kafka's input is read again, but acknowledged requests can be lost",
			"set synchronous_standby_names and synchronous_commit = on, if a standby may be promoted")
	default:
		report.ok("standbys", "none is connected")
	}
	return nil
}

func (d database) pooler(ctx context.Context, report *Report) error {
	direct, err := installstore.IsDirect(ctx, d.pool)
	if err == nil {
		err = pg.CheckPooler(ctx, d.pool)
	}
	switch {
	case errors.Is(err, pg.ErrIncompatible):
		report.addIncompatible("pooler", err)
	case err != nil:
		return err
	case direct:
		report.ok("pooler", "none; the connection is direct")
	default:
		// A pooler in statement mode refuses this.
		if err := pgx.BeginFunc(ctx, d.pool, func(pgx.Tx) error { return nil }); err != nil {
			report.add(Fail, "pooler", "the pooler refuses transactions: "+err.Error(), "set its pool_mode to transaction or session")
			return nil
		}
		report.ok("pooler", "one is in use, and suits the query mode %q", d.pool.Config().ConnConfig.DefaultQueryExecMode)
	}
	return nil
}

func (d database) vacuum(ctx context.Context, report *Report) error {
	blockers, err := installstore.VacuumBlockers(ctx, d.pool, d.SnapshotAge)
	for _, blocker := range blockers {
		report.add(Warn, "vacuum", blocker.Detail+", so dead rows pile up and slow the relay", blocker.Remedy)
	}
	if err == nil && len(blockers) == 0 {
		report.ok("vacuum", "no old snapshot holds it back")
	}
	return err
}

// addIncompatible splits a [pg.ErrIncompatible], which reads "what is wrong; what to do".
func (r *Report) addIncompatible(check string, err error) {
	detail, remedy, _ := strings.Cut(strings.TrimPrefix(err.Error(), pg.ErrIncompatible.Error()+": "), "; ")
	r.add(Fail, check, detail, remedy)
}
