package positionstore

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// CarefulAfter is how many owners must die at one offset to start careful mode.
const CarefulAfter = 2

// Activity is what an owner in careful mode is doing, with no other message running in its process.
type Activity string

// A death while running counts against the suspect. One while waiting clears
// it, since it shows that something else kills the process.
const (
	NoActivity Activity = ""
	Running    Activity = "running"
	Waiting    Activity = "waiting"
)

// Suspect is a record that runs alone: its offset, and its quarantine row or 0.
type Suspect struct{ Offset, Row int64 }

// Deaths is what a partition's earlier owners left behind.
type Deaths struct {
	// Count is how many in a row did not release it.
	Count int
	// CarefulUntil is the offset at which careful mode ends, or 0 if that is not yet known.
	CarefulUntil int64
	Suspect
	// OfSuspect is how many died while Suspect ran alone.
	OfSuspect int
}

const (
	// Once careful mode has begun it moves the position, so from then on deaths count at any offset.
	takeOver = `
		insert into {schema}.consumer_owner as o (consumer, topic, partition, owner) values ($1, $2, $3, $4)
		on conflict (consumer, topic, partition) do update set owner = $4, activity = null,
			deaths = case when o.owner is null or o.owner = $4 then o.deaths
				when o.death_offset = $5 or o.deaths >= $6 then o.deaths + 1 else 1 end,
			death_offset = case when o.owner <> $4 then $5 else o.death_offset end,
			suspect_deaths = case when o.owner = $4 or o.activity is null then o.suspect_deaths
				when o.activity = 'running' then o.suspect_deaths + 1 else 0 end
		returning deaths, coalesce(careful_until, 0), coalesce(suspect_offset, -1), coalesce(suspect_row, 0), suspect_deaths`
	// It need only outlast the worker, not the server, so its commit does not wait for the disk.
	saveActivity = `
		update {schema}.consumer_owner set deaths = $5, careful_until = nullif($6::bigint, 0), suspect_offset = $7, suspect_row = $8,
			suspect_deaths = $9, activity = nullif($10, '')
		where` + byKey + `and owner = $4 returning set_config('synchronous_commit', 'off', true)`
	release = `
		update {schema}.consumer_owner set owner = null, activity = null
		where consumer = $1 and (topic, partition) in (select * from unnest($2::text[], $3::integer[])) and owner = $4`
)

// TakeOver records the owner of a partition that stands at next. If the last
// one did not release it, that counts as a death.
func (s *Store) TakeOver(ctx context.Context, tx pgx.Tx, key Key, owner uuid.UUID, next int64) (Deaths, error) {
	rows, _ := tx.Query(ctx, s.schema.SQL(takeOver), key.Consumer, key.Topic, key.Partition, owner, next, CarefulAfter)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Deaths])
}

// SaveActivity commits by itself, in one round trip. It does nothing if the partition has another owner.
func (s *Store) SaveActivity(ctx context.Context, db pg.Querier, key Key, owner uuid.UUID, d Deaths, activity Activity) error {
	rows, _ := db.Query(ctx, s.schema.SQL(saveActivity), key.Consumer, key.Topic, key.Partition, owner,
		d.Count, d.CarefulUntil, d.Offset, d.Row, d.OfSuspect, string(activity))
	rows.Close()
	return rows.Err()
}

// Release says that the owner gave up these partitions of one consumer, and did not die.
func (s *Store) Release(ctx context.Context, tx pgx.Tx, keys []Key, owner uuid.UUID) error {
	topics, partitions := make([]string, len(keys)), make([]int32, len(keys))
	for i, key := range keys {
		topics[i], partitions[i] = key.Topic, key.Partition
	}
	_, err := tx.Exec(ctx, s.schema.SQL(release), keys[0].Consumer, topics, partitions, owner)
	return err
}
