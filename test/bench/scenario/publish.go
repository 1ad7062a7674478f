package scenario

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

// publish is the relay working off pending events.
type publish struct {
	events int
	flags  []string
	// oldSnapshot keeps every row that the relay deletes visible to a reader, as a long report would.
	oldSnapshot bool
}

func (p publish) trial(name string) *measure.Trial { return &measure.Trial{Name: name, Run: p.run} }

func (p publish) run(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	db, err := newOutbox(ctx, l)
	if err != nil {
		return nil, err
	}
	return p.from(ctx, l, db)
}

func (p publish) from(ctx context.Context, l *lab.Lab, db *lab.Database) (measure.Figures, error) {
	topic, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	n := l.Scaled(p.events)
	if err := enqueue(ctx, db, topic.Name, n); err != nil {
		return nil, err
	}
	if p.oldSnapshot {
		reader, err := db.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
		if err != nil {
			return nil, err
		}
		defer reader.Rollback(ctx)
		if _, err := reader.Exec(ctx, `select`); err != nil {
			return nil, err
		}
	}
	relay, err := l.Serve(ctx, db.URL, "oncepost", append([]string{"relay"}, p.flags...)...)
	if err != nil {
		return nil, err
	}
	if err := l.AwaitRecords(ctx, topic, n); err != nil {
		return nil, err
	}
	if err := l.AwaitSQL(ctx, db, "the outbox to empty", nothingSendable); err != nil {
		return nil, err
	}
	usage, stopErr := relay.Stop()
	rate, err := load.Delivered(ctx, topic, n)
	var archived float64
	sizeErr := db.QueryRow(ctx, `select pg_total_relation_size('oncepost.outbox_archive')`).Scan(&archived)
	return measure.Figures{measure.Rate: rate, peakMemory: usage.PeakMB, archiveBytes: archived / float64(n)}, errors.Join(stopErr, err, sizeErr)
}

const nothingSendable = `select max(seq) is null from oncepost.outbox where not held`

func newOutbox(ctx context.Context, l *lab.Lab) (*lab.Database, error) {
	db, err := l.Database(ctx, lab.Server{}, nil)
	if err != nil {
		return nil, err
	}
	return db, l.Run(ctx, db, "oncepost", "migrate")
}

func enqueue(ctx context.Context, db *lab.Database, topic string, n int) error {
	_, err := db.Exec(ctx, `
		insert into oncepost.outbox (id, type, topic, key, value)
		select id, type, $3, convert_to(key, 'UTF8'), convert_to(value, 'UTF8') from (`+load.PendingEvents+`) e`, 1, n, topic)
	return err
}
