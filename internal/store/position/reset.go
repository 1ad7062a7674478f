package positionstore

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// LogStart is the first offset that Kafka has of a partition. TopicID is zero if Kafka lacks the partition.
type LogStart struct {
	Topic     string
	Partition int32
	TopicID   uuid.UUID
	Offset    int64
}

// ResetScope is what a reset or a removal deletes from a consumer's quarantine.
type ResetScope struct {
	Consumer string
	// Unless All is set, a record stays if it will not be read again from Starts. Its row is then the only copy.
	All    bool
	Starts []LogStart
}

func (r ResetScope) arguments(more ...any) []any {
	n := len(r.Starts)
	topics, partitions, ids, offsets := make([]string, n), make([]int32, n), make([]string, n), make([]int64, n)
	for i, start := range r.Starts {
		topics[i], partitions[i], ids[i], offsets[i] = start.Topic, start.Partition, start.TopicID.String(), start.Offset
	}
	return append([]any{pgx.QueryExecModeExec, r.Consumer, r.All, topics, partitions, ids, offsets}, more...)
}

const (
	// These take [ResetScope.arguments].
	logStarts = ` unnest($3::text[], $4::integer[], $5::text[]::uuid[], $6::bigint[]) s (topic, partition, topic_id, first) `
	inScope   = ` ($2 or exists (select from` + logStarts + `
		where (s.topic, s.partition, s.topic_id) = (q.topic, q.partition, q.topic_id) and s.first <= q."offset")) `

	countScope = `
		select count(*) filter (where deleted), count(*) filter (where not deleted), (
			select count(*) from {schema}.quarantine_edit where consumer = $1 and stops_repeats) - count(*) filter (where not deleted and edits > 0)
		from (select edits,` + inScope + `as deleted from {schema}.quarantine q where consumer = $1) q`
	deleteScope = `
		with gone as (
			delete from {schema}.quarantine where id = any(array(
				select id from {schema}.quarantine q where consumer = $1 and id > $7 and` + inScope + `order by id limit 1000))
			returning id)
		select count(*), coalesce(max(id), 0) from gone`

	// The higher revision tells the next worker that Kafka's offset is ahead because of an operator, and not because of a restore.
	resetPositions = `
		update {schema}.consumer_position p set
			topic_id = coalesce(nullif(s.topic_id, '00000000-0000-0000-0000-000000000000'), p.topic_id), start_offset = s.first, next_offset = s.first,
			leader_epoch = -1, epoch_changes = '{}', start_at = null, revision = revision + 1, failures = 0, replay_due = true, updated_at = now(),
			held = (select count(*) from {schema}.quarantine q where (q.consumer, q.topic, q.partition) = (p.consumer, p.topic, p.partition) and holds is not null),
			pause_reason = null, pause_detail = null, paused_at = null, resume_topic_id = null, resume_offset = null,
			stalled_since = null, stalled_next_offset = null, stalled_row = null, stalled_offset = null, stalled_message_id = null, stalled_cause = null
		from` + logStarts + `where p.consumer = $1 and not $2 and (p.topic, p.partition) = (s.topic, s.partition)`
	// The receipt of an edited record is gone. If its original still counted as a duplicate, neither would ever apply.
	withdrawResolvedEdits = `
		update {schema}.quarantine_edit e set stops_repeats = false
		where consumer = $1 and stops_repeats and not exists (select from {schema}.quarantine q where (q.id, q."offset") = (e.record_id, e."offset"))`
)

// ScopeCount is what a reset or a removal would do to quarantine.
type ScopeCount struct {
	Deleted, Kept int64
	// Edited counts the records whose edits would no longer count, whether or not they have applied.
	Edited int64
}

// CountScope counts in full.
func (s *Store) CountScope(ctx context.Context, db pg.Querier, scope ResetScope) (ScopeCount, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(countScope), scope.arguments()...)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[ScopeCount])
}

// DeleteScope deletes the next rows that have an ID above after. It counts them, and returns the last one's ID.
func (s *Store) DeleteScope(ctx context.Context, tx pgx.Tx, scope ResetScope, after int64) (deleted, last int64, err error) {
	err = tx.QueryRow(ctx, s.schema.SQL(deleteScope), scope.arguments(after)...).Scan(&deleted, &last)
	return deleted, last, err
}

// ResetPositions moves each position to its start, with no pause and no history.
func (s *Store) ResetPositions(ctx context.Context, tx pgx.Tx, scope ResetScope) error {
	if _, err := tx.Exec(ctx, s.schema.SQL(resetPositions), scope.arguments()...); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, s.schema.SQL(withdrawResolvedEdits), scope.Consumer)
	return err
}
