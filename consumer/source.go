package consumer

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// liveBatch handles whatever has arrived from Kafka. It takes its turn before
// it decompresses anything, so a waiting partition holds one record batch at most.
func (w *worker) liveBatch(ctx context.Context) error {
	turn, err := w.turns.take(ctx)
	if err != nil {
		return err
	}
	records, err := w.stream.Peek(w.live.size(w.batchSize(turn)), w.config.BatchBytes)
	if err != nil {
		w.turns.release(turn)
		return w.streamEnded(ctx, err)
	}
	defer w.turns.release(turn)

	b := &batch{items: make([]item, len(records)), position: *w.position.Load(), search: &w.live}
	for i, record := range records {
		b.items[i].record = record
	}
	if len(records) > 0 {
		w.live.begin(records[0].Offset)
		failpoint.Reach(failpoint.AfterReceive)
	}
	advance := func(p *positionstore.Position) {
		after := w.stream.After(len(b.items))
		p.NextOffset, p.LeaderEpoch = after.Offset, after.Epoch
	}
	if failpoint.Sabotaged(failpoint.OffsetsFirst) {
		early := b.position
		advance(&early)
		_ = w.offsets.send(ctx, []*positionstore.Position{&early})
	}
	if err := w.attempt(ctx, turn, b, advance); err != nil {
		return b.withRecord(err)
	}
	w.stream.Take(len(b.items))
	return nil
}

// replayBatch handles the quarantine rows that are due: those that an operator
// marked, and those that are no longer held.
func (w *worker) replayBatch(ctx context.Context) error {
	turn, err := w.turns.take(ctx)
	if err != nil {
		return err
	}
	defer w.turns.release(turn)
	var due []positionstore.Quarantined
	err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		due, err = w.partitions.Due(ctx, tx, w.key, w.replay.size(w.batchSize(turn)), w.config.BatchBytes)
		return err
	})
	if err != nil {
		return err
	}
	if len(due) == 0 {
		return w.endReplay(ctx)
	}
	b := &batch{items: make([]item, len(due)), position: *w.position.Load(), search: &w.replay}
	for i, row := range due {
		b.items[i] = item{record: row.Record, row: row.ID, passed: !row.Holds}
	}
	w.replay.begin(due[0].ID)
	return b.withRecord(w.attempt(ctx, turn, b, func(*positionstore.Position) {}))
}

func (w *worker) endReplay(ctx context.Context) error {
	p := *w.position.Load()
	err := w.store(ctx, &p, func(ctx context.Context, tx pgx.Tx) (err error) {
		p.ReplayDue = false
		p.Held, err = w.partitions.CountHeld(ctx, tx, w.key)
		setOwnPause(&p, &w.config)
		return err
	})
	if err == nil {
		w.replay = search{}
		w.publish(p)
	}
	return err
}
