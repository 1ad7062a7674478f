package positionstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// noteEpochChange is the part of a save that keeps the last 16 changes.
	noteEpochChange = `
		epoch_changes = case when leader_epoch = $8 then epoch_changes
			else (epoch_changes || array[leader_epoch, next_offset, $8]::bigint[])[greatest(cardinality(epoch_changes) - 44, 1):] end`
	selectEpochEnd = `
		select epoch_changes[i], epoch_changes[i + 1]
		from {schema}.consumer_position, generate_series(1, cardinality(epoch_changes), 3) i
		where` + byKey + `and epoch_changes[i] <= $4::bigint and $4::bigint < epoch_changes[i + 2]
		order by i desc limit 1`
)

// EpochEnd is a position that the partition had: the last in its leader epoch.
type EpochEnd struct {
	LeaderEpoch int32
	NextOffset  int64
}

// LastBefore returns where the position stood before it reached a leader epoch later than the one given.
func (s *Store) LastBefore(ctx context.Context, db pg.Querier, key Key, epoch int32) (end EpochEnd, found bool, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectEpochEnd), key.Consumer, key.Topic, key.Partition, int64(epoch))
	if end, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[EpochEnd]); errors.Is(err, pgx.ErrNoRows) {
		return end, false, nil
	}
	return end, err == nil, err
}

// ClearStartAt is for the transaction that saves the offset which StartAt stood for.
func (s *Store) ClearStartAt(ctx context.Context, tx pgx.Tx, key Key) error {
	_, err := tx.Exec(ctx, s.schema.SQL(`update {schema}.consumer_position set start_at = null where`+byKey), key.Consumer, key.Topic, key.Partition)
	return err
}
