// Package positionstore is the SQL for a partition's position and its quarantine,
// shared by the consumer and the operator's command.
//
// Every change to either updates the position's row. So if a worker locks that
// row and finds the version it last saw, nothing that it has read of either has changed.
package positionstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// Key names a position: one consumer's, on one partition.
type Key struct {
	Consumer  string
	Topic     string
	Partition int32
}

func (k Key) String() string { return fmt.Sprintf("%s/%d", k.Topic, k.Partition) }

// Pause is why a partition takes no more records. It is empty while it runs.
type Pause string

// The reasons for a pause. The last three end by themselves once their cause has gone.
const (
	Gap            Pause = "gap"
	Truncated      Pause = "truncated"
	TopicRecreated Pause = "topic_recreated"
	Compacted      Pause = "compacted"
	Unreadable     Pause = "unreadable"
	Failures       Pause = "failures"
	TooManyHeld    Pause = "too_many_held"
	QuarantineFull Pause = "quarantine_full"
)

// LosesRecords reports whether carrying on means accepting that records are gone.
func (p Pause) LosesRecords() bool {
	return p != "" && p != Failures && p != TooManyHeld && p != QuarantineFull
}

// Remedy says what an operator can do about the pause.
func (p Pause) Remedy(schema pg.Schema) string {
	switch {
	case p == Unreadable:
		return "if it is only large, restart the worker with a higher limit; to carry on without it, run: " + schema.Command("consumer accept-gap")
	case p.LosesRecords():
		return "to carry on without the missing records, run: " + schema.Command("consumer accept-gap")
	case p == Failures:
		return "it goes on when a probe succeeds; after a fix, to retry at once, run: " + schema.Command("quarantine retry --all") +
			"; if the records really are broken, run: " + schema.Command("consumer resume")
	case p == QuarantineFull:
		return "see " + schema.Command("quarantine list") + ", then retry or discard records"
	default:
		return "it goes on as postponed messages apply; else see " + schema.Command("quarantine list") + ", then retry or discard the records that others are held behind"
	}
}

// Position is a row of consumer_position.
type Position struct {
	Key
	TopicID     uuid.UUID
	Group       string
	StartOffset int64
	NextOffset  int64
	// LeaderEpoch is that of the record before NextOffset, or -1.
	LeaderEpoch int32
	// Revision rises when an operator moves the position, which tells such a move from a restore.
	Revision int64
	// Failures counts the records that have failed in a row. It is negative while an operator allows extra ones.
	Failures int64
	// Held counts the quarantine rows that hold a key.
	Held int64
	// ReplayDue says that quarantine may have rows to replay.
	ReplayDue bool

	Pause       Pause
	PauseDetail string
	PausedAt    *time.Time
	// ResumeTopicID and ResumeOffset are where to carry on if an operator accepts the loss of records.
	ResumeTopicID uuid.UUID
	ResumeOffset  int64

	UpdatedAt time.Time
	// Version is the row's xmin, which any update changes, even one made by hand.
	Version uint32
	// StartAt is set while the first offset is still to be looked up, from this time.
	StartAt *time.Time
}

// Store is the positions and the quarantine in one schema.
type Store struct {
	schema      pg.Schema
	check, save string
}

const (
	byKey           = ` (consumer, topic, partition) = ($1, $2, $3) `
	positionColumns = `
		consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, leader_epoch, revision,
		failures, held, replay_due, coalesce(pause_reason, ''), coalesce(pause_detail, ''), paused_at,
		coalesce(resume_topic_id, topic_id), coalesce(resume_offset, next_offset), updated_at, xmin,
		case when next_offset = 0 and revision = 0 then start_at end `
)

// NewStore does not use the database.
func NewStore(schema pg.Schema) *Store {
	return &Store{
		schema: schema,
		check:  schema.SQL(`select from {schema}.consumer_position where` + byKey + `and xmin = $4 and next_offset = $5 and {schema}.is_original() for update`),
		save: schema.SQL(`
			update {schema}.consumer_position set
				topic_id = $4, consumer_group = $5, start_offset = $6, next_offset = $7, leader_epoch = $8, revision = $9,
				failures = $10, held = $11, replay_due = $12, pause_reason = nullif($13, ''),
				pause_detail = case when $13 <> '' then $14 end,
				paused_at = case when $13 <> '' then coalesce(paused_at, now()) end,
				resume_topic_id = case when $13 <> '' then $15::uuid end,
				resume_offset = case when $13 <> '' then $16::bigint end,
				updated_at = now(),` + noteEpochChange + `
			where` + byKey + `returning xmin`),
	}
}

// List returns a consumer's positions in order, or everyone's for "".
func (s *Store) List(ctx context.Context, db pg.Querier, consumer string) ([]Position, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(`select`+positionColumns+`from {schema}.consumer_position
		where $1 in ('', consumer) order by consumer, topic, partition`), consumer)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Position])
}

// ErrNoPosition is for a partition that the consumer has never been assigned.
var ErrNoPosition = errors.New("no position is stored")

// Lock returns the position once no other transaction is changing it. It writes
// to the row, because only a commit that wrote waits for a synchronous standby,
// and the caller must not act on a position that the standby lacks.
func (s *Store) Lock(ctx context.Context, tx pgx.Tx, key Key) (Position, error) {
	rows, _ := tx.Query(ctx, s.schema.SQL(`update {schema}.consumer_position set updated_at = now()
		where`+byKey+`returning`+positionColumns), key.Consumer, key.Topic, key.Partition)
	position, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Position])
	if errors.Is(err, pgx.ErrNoRows) {
		err = fmt.Errorf("%w for consumer %q on %s", ErrNoPosition, key.Consumer, key)
	}
	return position, err
}

// Create stores each first position, at its StartOffset, unless there is one.
func (s *Store) Create(ctx context.Context, tx pgx.Tx, positions ...Position) error {
	var batch pgx.Batch
	for _, p := range positions {
		batch.Queue(s.schema.SQL(`
			insert into {schema}.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, start_at)
			values ($1, $2, $3, $4, $5, $6, $6, $7) on conflict do nothing`),
			p.Consumer, p.Topic, p.Partition, p.TopicID, p.Group, p.StartOffset, p.StartAt)
	}
	if batch.Len() == 0 {
		return nil
	}
	return tx.SendBatch(ctx, &batch).Close()
}

// ErrChanged means that the position is not as its worker last saw it.
var ErrChanged = pg.Blame(pg.Outage, errors.New("the stored position has changed"))

// QueueCheck locks the position, and fails with [ErrChanged] unless it is still p, in a
// database that is no copy and whose location has been checked on this server.
func (s *Store) QueueCheck(batch *pgx.Batch, p *Position) {
	batch.Queue(s.check, p.Consumer, p.Topic, p.Partition, p.Version, p.NextOffset).Query(func(rows pgx.Rows) error {
		if !rows.Next() && rows.Err() == nil {
			return ErrChanged
		}
		return nil
	})
}

// QueueSave writes a locked position and updates its Version.
func (s *Store) QueueSave(batch *pgx.Batch, p *Position) {
	batch.Queue(s.save, p.Consumer, p.Topic, p.Partition, p.TopicID, p.Group, p.StartOffset, p.NextOffset, p.LeaderEpoch,
		p.Revision, p.Failures, p.Held, p.ReplayDue, string(p.Pause), p.PauseDetail, p.ResumeTopicID, p.ResumeOffset,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&p.Version) })
}

// Save is [Store.QueueSave] in a round trip of its own.
func (s *Store) Save(ctx context.Context, tx pgx.Tx, p *Position) error {
	var batch pgx.Batch
	s.QueueSave(&batch, p)
	return tx.SendBatch(ctx, &batch).Close()
}

// PauseEffects stops effects from being claimed after a restore: the record of calls already
// made may be lost. It reports false if an operator has just resumed them after this restore.
func (s *Store) PauseEffects(ctx context.Context, tx pgx.Tx, why string) (paused bool, err error) {
	tag, err := tx.Exec(ctx, s.schema.SQL(`
		update {schema}.installation i
		set effects_paused_at = coalesce(effects_paused_at, now()), effects_paused_for = $1, restore_detected_at = now()
		where not {schema}.just_resumed(i)`), why)
	return tag.RowsAffected() > 0, err
}
