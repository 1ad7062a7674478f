package positionstore

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// markReplayDue locks the positions of the quarantine rows $1, and tells their workers to
// look at quarantine. It locks in sorted order, so that two operators cannot deadlock.
const markReplayDue = `
	update {schema}.consumer_position set replay_due = true, updated_at = now(),
		failures = case when $2 then least(failures, 0) else failures end
	where (consumer, topic, partition) in (
		select consumer, topic, partition from {schema}.consumer_position
		where (consumer, topic, partition) in (select consumer, topic, partition from {schema}.quarantine where id = any($1))
		order by consumer, topic, partition for update)`

// Retry marks rows for the partition's worker to replay, and returns how many
// still existed. A held row is replayed anyway, once those before it are resolved.
func (s *Store) Retry(ctx context.Context, tx pgx.Tx, ids []int64) (int64, error) {
	return s.changeRows(ctx, tx, ids, false, `update {schema}.quarantine set retry = true where id = any($1)`)
}

// Discard deletes rows for good, and returns how many still existed. It
// releases what they held, and ends their partitions' runs of failures.
func (s *Store) Discard(ctx context.Context, tx pgx.Tx, ids []int64) (int64, error) {
	return s.changeRows(ctx, tx, ids, true, `delete from {schema}.quarantine where id = any($1)`)
}

func (s *Store) changeRows(ctx context.Context, tx pgx.Tx, ids []int64, resetFailures bool, statement string) (int64, error) {
	if _, err := tx.Exec(ctx, s.schema.SQL(markReplayDue), ids, resetFailures); err != nil {
		return 0, err
	}
	tag, err := tx.Exec(ctx, s.schema.SQL(statement), ids)
	return tag.RowsAffected(), err
}

// Seek moves a position, and returns it as it was. It ends a pause for missing
// records: the operator has said where to carry on.
func (s *Store) Seek(ctx context.Context, tx pgx.Tx, key Key, offset int64) (Position, error) {
	return s.changePosition(ctx, tx, key, func(p *Position) error {
		if offset < 0 {
			return fmt.Errorf("offset %d is negative", offset)
		}
		p.moveTo(offset)
		return nil
	})
}

// Resume ends a run of failures, and allows that many more than the worker's
// limit before the next pause. It returns the position as it was.
func (s *Store) Resume(ctx context.Context, tx pgx.Tx, key Key, allow int64) (Position, error) {
	return s.changePosition(ctx, tx, key, func(p *Position) error {
		if p.Pause != Failures {
			return fmt.Errorf("%s is not paused by a run of failures", key)
		}
		p.Failures, p.Pause = -max(allow, 0), ""
		return nil
	})
}

func (s *Store) changePosition(ctx context.Context, tx pgx.Tx, key Key, change func(*Position) error) (Position, error) {
	before, err := s.Lock(ctx, tx, key)
	if err != nil {
		return before, err
	}
	after := before
	if err := change(&after); err != nil {
		return before, err
	}
	return before, s.Save(ctx, tx, &after)
}

func (p *Position) moveTo(offset int64) {
	if p.Pause == TopicRecreated {
		p.TopicID, p.StartOffset = p.ResumeTopicID, offset
	}
	if p.Pause.LosesRecords() {
		p.Pause = ""
	}
	p.NextOffset, p.LeaderEpoch, p.StartOffset = offset, -1, min(p.StartOffset, offset)
	p.Revision++
}
