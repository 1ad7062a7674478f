package positionstore

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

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
	// Count is how many did not release it. An owner lowers it once it is past the records that they died on.
	Count int
	Suspect
	// OfSuspect is how many died while Suspect ran alone.
	OfSuspect int
}

const (
	takeOver = `
		insert into {schema}.consumer_owner as o (consumer, topic, partition, owner) values ($1, $2, $3, $4)
		on conflict (consumer, topic, partition) do update set owner = $4, activity = null,
			deaths = case when o.owner <> $4 then o.deaths + 1 else o.deaths end,
			suspect_deaths = case when o.owner = $4 or o.activity is null then o.suspect_deaths
				when o.activity = 'running' then o.suspect_deaths + 1 else 0 end
		returning deaths, coalesce(suspect_offset, -1), coalesce(suspect_row, 0), suspect_deaths`
	// It need only outlast the worker, not the server, so its commit does not wait for the disk.
	saveActivity = `
		update {schema}.consumer_owner set deaths = $5, suspect_offset = $6, suspect_row = $7, suspect_deaths = $8, activity = nullif($9, '')
		where` + byKey + `and owner = $4 returning set_config('synchronous_commit', 'off', true)`
	release = `
		update {schema}.consumer_owner set owner = null, activity = null
		where consumer = $1 and (topic, partition) in (select * from unnest($2::text[], $3::integer[])) and owner = $4`
)

// TakeOver records the owner of a partition. If the last one did not release it, that counts as a death.
func (s *Store) TakeOver(ctx context.Context, tx pgx.Tx, key Key, owner uuid.UUID) (Deaths, error) {
	rows, _ := tx.Query(ctx, s.schema.SQL(takeOver), key.Consumer, key.Topic, key.Partition, owner)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Deaths])
}

// SaveActivity commits by itself, in one round trip. It does nothing if the partition has another owner.
func (s *Store) SaveActivity(ctx context.Context, db pg.Querier, key Key, owner uuid.UUID, d Deaths, activity Activity) error {
	rows, _ := db.Query(ctx, s.schema.SQL(saveActivity), key.Consumer, key.Topic, key.Partition, owner,
		d.Count, d.Offset, d.Row, d.OfSuspect, string(activity))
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
