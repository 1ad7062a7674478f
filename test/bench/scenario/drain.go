package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	peakMemory   = measure.Figure{Name: "peak memory", Unit: " MB"}
	walBytes     = measure.Figure{Name: "WAL a message", Unit: " B"}
	inboxBytes   = measure.Figure{Name: "inbox a message", Unit: " B"}
	outboxBytes  = measure.Figure{Name: "outbox a message", Unit: " B"}
	batchSize    = measure.Figure{Name: "messages a batch"}
	roundTrips   = measure.Figure{Name: "round trips a batch"}
	transactions = measure.Figure{Name: "transactions a batch"}
)

// drain is a consumer working off a backlog into its outbox, with no relay.
type drain struct {
	contender contender
	mix       load.Mix
	server    lab.Server
	// proxied counts the contender's round trips, and adds delay to each.
	proxied bool
	delay   time.Duration
}

func (d drain) trial(name string) *measure.Trial { return &measure.Trial{Name: name, Run: d.run} }

func (d drain) run(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	commands, err := backlog(ctx, l, d.mix)
	if err != nil {
		return nil, err
	}
	db, err := newLedger(ctx, l, d.server)
	if err != nil {
		return nil, err
	}
	if !d.proxied {
		return d.contender.drain(ctx, l, db, db.URL, commands)
	}
	proxy, err := pgproxy.Start(db.URL)
	if err != nil {
		return nil, err
	}
	defer proxy.Close()
	proxy.SetDelay(d.delay)
	figures, err := d.contender.drain(ctx, l, db, proxy.URL(), commands)
	if err != nil {
		return nil, err
	}
	batches, err := lab.Value[float64](ctx, db, "select count(*)::float8 from "+d.contender.clock)
	figures[batchSize] = float64(commands.Records) / batches
	figures[roundTrips] = float64(proxy.Counts().RoundTrips) / batches
	figures[transactions] = float64(proxy.Counts().Transactions) / batches
	return figures, err
}

// drain times the contender from the start of its first transaction until its last is visible.
func (c contender) drain(ctx context.Context, l *lab.Lab, db *lab.Database, databaseURL string, commands *load.Commands) (measure.Figures, error) {
	launched := time.Now()
	logStart, err := lab.Value[string](ctx, db, `select pg_current_wal_insert_lsn()::text`)
	if err != nil {
		return nil, err
	}
	process, err := c.start(ctx, l, databaseURL, commands.Topic.Name, "ledger.events")
	if err != nil {
		return nil, err
	}
	// Reading the sequence costs next to nothing, so the accounts are added up only at the end.
	err = l.AwaitSQL(ctx, db, "the commands to apply", `
		select case when coalesce(pg_sequence_last_value(pg_get_serial_sequence($1, 'seq')), 0) < $2 then false
		       else (select sum(version) from ledger.account) >= $3 end`, c.outbox, commands.Events(), commands.Applied)
	if err != nil {
		return nil, err
	}
	ended := time.Now()
	usage, err := process.Stop()
	if err != nil {
		return nil, err
	}
	var wal, inbox, outbox float64
	err = db.QueryRow(ctx, `
		select pg_current_wal_insert_lsn() - $1::text::pg_lsn, pg_total_relation_size($4::text),
		       (select sum(pg_total_relation_size(t)) from (select $2::text union select $3::text) inbox(t))`,
		logStart, c.inbox, c.clock, c.outbox).Scan(&wal, &outbox, &inbox)
	began, beganErr := c.began(ctx, db, launched)
	n := float64(commands.Records)
	return measure.Figures{
		measure.Rate: n / ended.Sub(began).Seconds(), peakMemory: usage.PeakMB,
		walBytes: wal / n, inboxBytes: inbox / n, outboxBytes: outbox / n,
	}, errors.Join(err, beganErr, c.auditOutbox(ctx, db, commands))
}

func (c contender) began(ctx context.Context, db *lab.Database, since time.Time) (time.Time, error) {
	return lab.Value[time.Time](ctx, db, "select min(received_at) from "+c.clock+" where received_at > $1", since)
}

func (c contender) auditOutbox(ctx context.Context, db *lab.Database, commands *load.Commands) error {
	audit := commands.Audit()
	audit.WriteOnly = c.writeOnly
	var value []byte
	rows, _ := db.Query(ctx, "select value from "+c.outbox+" order by seq")
	_, err := pgx.ForEachRow(rows, []any{&value}, func() error {
		_, err := audit.Event(value)
		return err
	})
	if err != nil {
		return err
	}
	quarantined, err := lab.Value[int](ctx, db, `select count(*) from oncepost.quarantine`)
	if err == nil && quarantined != commands.Undecodable {
		err = fmt.Errorf("%d records were broken, but %d are quarantined", commands.Undecodable, quarantined)
	}
	return errors.Join(err, audit.Close(ctx, db))
}
