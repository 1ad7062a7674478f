package locationstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// Sender is the relay or a consumer group.
type Sender struct {
	// Name is as a person would say it.
	Name string
	// Group is the Kafka group whose offsets carry its heartbeats.
	Group string
}

// Heartbeat is one sender's row.
type Heartbeat struct {
	Sender
	Beat int64
	// Age is the time since the last beat.
	Age time.Duration
	// InKafka is true once the beats reach Kafka, false if Kafka refuses them, and nil until then.
	InKafka *bool
	// Confirmed says that the count has been compared with Kafka's on this server.
	Confirmed bool
}

const (
	selectHeartbeats = `
		select sender, kafka_group, beat, now() - beat_at, in_kafka, coalesce(server = (select {schema}.server_key()), false) from {schema}.heartbeat
		where sender = $1 or beat_at > (select max(beat_at) from {schema}.heartbeat where beat > 0) - interval '1 day' order by sender <> $1`

	announce = `
		insert into {schema}.heartbeat (sender, kafka_group)
		select $1, $2 where {schema}.is_original() and not exists (select from {schema}.heartbeat where sender = $1) on conflict do nothing`

	confirm = `update {schema}.heartbeat set server = $2 where sender = $1 and {schema}.is_original() and {schema}.server_key() = $2`

	beat = `
		update {schema}.heartbeat set beat = beat + 1, beat_at = now(), in_kafka = coalesce($3, in_kafka)
		where sender = $1 and beat >= $2 and server = {schema}.server_key() and {schema}.is_original()
		returning beat`

	// Of the processes that find the same loss, the first records it.
	recordLoss = `
		with raised as (update {schema}.heartbeat set beat = $2 where sender = $1 and beat < $2 returning 1)
		insert into {schema}.audit (actor, action, subject, reason) select 'oncepost', 'restore detected', 'this database', $3 from raised`
)

// ErrUnconfirmed means that the database is not the one that was last compared with Kafka.
var ErrUnconfirmed = pg.Blame(pg.Outage, errors.New("PostgreSQL has restarted, failed over or gone back in time"))

// Announce gives the sender a row, unless it has one.
func (s *Store) Announce(ctx context.Context, sender Sender) error {
	return s.transact(ctx, func(batch *pgx.Batch) { batch.Queue(s.schema.SQL(announce), sender.Name, sender.Group) })
}

// Heartbeats returns the sender's row, and then those of the others that were at work on the last day that any was.
func (s *Store) Heartbeats(ctx context.Context, sender string) (all []Heartbeat, err error) {
	err = pg.Bounded(ctx, s.pool, pg.Timeout, func(ctx context.Context) (err error) {
		rows, _ := s.pool.Query(ctx, s.schema.SQL(selectHeartbeats), sender)
		all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Heartbeat])
		return err
	})
	if err == nil && (len(all) == 0 || all[0].Name != sender) {
		return nil, ErrUnconfirmed
	}
	return all, err
}

// Confirm records that the sender's count agreed with Kafka's on the server.
func (s *Store) Confirm(ctx context.Context, sender, server string) error {
	var confirmed bool
	err := s.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(s.schema.SQL(confirm), sender, server).Fn = func(results pgx.BatchResults) error {
			tag, err := results.Exec()
			confirmed = tag.RowsAffected() > 0
			return err
		}
	})
	if err == nil && !confirmed {
		return ErrUnconfirmed
	}
	return err
}

// Beat raises the count, and returns it once that is durable. It fails with [ErrUnconfirmed] if the count
// is below last, or has not been confirmed on this server. A nil inKafka keeps what is stored.
func (s *Store) Beat(ctx context.Context, sender string, last int64, inKafka *bool) (int64, error) {
	var beats []int64
	err := s.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(s.schema.SQL(beat), sender, last, inKafka).Query(func(rows pgx.Rows) (err error) {
			beats, err = pgx.CollectRows(rows, pgx.RowTo[int64])
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	if len(beats) == 0 {
		return 0, ErrUnconfirmed
	}
	return beats[0], nil
}

// SuspectLoss pauses effects, which is right for a restore and for a copy alike, and reports whether they are paused.
// A loss from an earlier server does not pause them once an operator has resumed them on this one.
func (s *Store) SuspectLoss(ctx context.Context, why string, fromEarlierServer bool) (paused bool, err error) {
	err = s.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(s.schema.SQL(pauseEffects), safetext.Escape(why), fromEarlierServer)
		batch.Queue(s.schema.SQL(selectPaused)).QueryRow(func(row pgx.Row) error { return row.Scan(&paused) })
	})
	return paused, err
}

// RecordLoss raises the sender's count to the one that it had reached, and writes an audit entry.
func (s *Store) RecordLoss(ctx context.Context, sender string, reached int64, why string) error {
	return s.transact(ctx, func(batch *pgx.Batch) { batch.Queue(s.schema.SQL(recordLoss), sender, reached, safetext.Escape(why)) })
}
