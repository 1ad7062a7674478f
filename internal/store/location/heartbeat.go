package locationstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// Heartbeat is one sender's row.
type Heartbeat struct {
	Beat int64
	// Age is the time since the last beat. It is nil if there has been none.
	Age *time.Duration
	// InKafka says that the beats have been reaching Kafka.
	InKafka bool
	// Confirmed says that the count has been compared with Kafka's on this server.
	Confirmed bool
}

const (
	selectHeartbeat = `
		select coalesce(beat, 0), now() - beat_at, coalesce(in_kafka, false), coalesce(server = {schema}.server_key(), false)
		from (select) one left join {schema}.heartbeat on sender = $1`

	confirm = `
		insert into {schema}.heartbeat (sender, server) select $1, $2 where {schema}.is_original() and {schema}.server_key() = $2
		on conflict (sender) do update set server = excluded.server`

	beat = `
		update {schema}.heartbeat set beat = beat + 1, beat_at = now(), in_kafka = coalesce($3, in_kafka)
		where sender = $1 and beat >= $2 and server = {schema}.server_key() and {schema}.is_original()
		returning beat`

	// Of the processes that find the same loss, the first records it.
	recordLoss = `
		with raised as (
			insert into {schema}.heartbeat as h (sender, beat) values ($1, $2)
			on conflict (sender) do update set beat = excluded.beat where h.beat < excluded.beat returning 1)
		insert into {schema}.audit (actor, action, subject, reason) select 'oncepost', 'restore detected', 'this database', $3 from raised`
)

// ErrUnconfirmed means that the database is not the one that was last compared with Kafka.
var ErrUnconfirmed = pg.Blame(pg.Outage, errors.New("PostgreSQL has restarted, failed over or gone back in time"))

// Heartbeat returns zeros for a sender that has no row.
func (s *Store) Heartbeat(ctx context.Context, sender string) (h Heartbeat, err error) {
	err = pg.Bounded(ctx, s.pool, pg.Timeout, func(ctx context.Context) error {
		return s.pool.QueryRow(ctx, s.schema.SQL(selectHeartbeat), sender).Scan(&h.Beat, &h.Age, &h.InKafka, &h.Confirmed)
	})
	return h, err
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

// SuspectLoss pauses effects, which is right for a restore and for a copy alike.
func (s *Store) SuspectLoss(ctx context.Context, why string) error {
	return s.transact(ctx, func(batch *pgx.Batch) {
		batch.Queue(s.schema.SQL(pauseEffects+` where restore_detected_at is null`), safetext.Escape(why))
	})
}

// RecordLoss raises the sender's count to the one that it had reached, and writes an audit entry.
func (s *Store) RecordLoss(ctx context.Context, sender string, reached int64, why string) error {
	return s.transact(ctx, func(batch *pgx.Batch) { batch.Queue(s.schema.SQL(recordLoss), sender, reached, safetext.Escape(why)) })
}
