package consumer

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/failpoint"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// liveBatch applies whatever has arrived from Kafka. It gets its permit before it
// decompresses anything, so a partition that waits for one uses little memory.
func (w *worker) liveBatch(ctx context.Context) error {
	defer w.stream.Release()
	records, permit, err := w.peek(ctx)
	if err != nil {
		return w.streamEnded(ctx, err)
	}
	defer w.applier.Release(permit)

	b := w.newBatch(len(records), &w.liveBisector)
	b.Automatic, b.MaxPassedOver = w.breaker.probesLive, w.breaker.passedOver+1
	b.OffsetAfter = func(n int) (int64, int32) {
		after := w.stream.After(n)
		return after.Offset, after.Epoch
	}
	if len(records) > 0 {
		failpoint.Reach(failpoint.AfterReceive)
	}
	if failpoint.Sabotaged(failpoint.OffsetsFirst) {
		early := b.Position
		early.NextOffset, early.LeaderEpoch = b.OffsetAfter(len(records))
		_ = w.committer.send(ctx, []*positionstore.Position{&early}, w.location.Last())
	}
	if err := w.applyBatch(ctx, permit, b, records); err != nil {
		if _, waits := errors.AsType[lookupRunningError](err); waits {
			w.stream.NoteProgress()
		}
		return err
	}
	w.stream.Take(len(b.Items))
	w.relax(ctx, len(b.Items))
	if len(b.Items) > 0 && !w.liveBisector.Narrowing() {
		w.breaker.endLiveProbe(b)
	}
	return nil
}

// replayBatch applies the quarantine rows that are due: those that an operator
// marked, and those that are no longer held.
func (w *worker) replayBatch(ctx context.Context) error {
	permit, err := w.applier.Acquire(ctx)
	if err != nil {
		return err
	}
	defer w.applier.Release(permit)
	var due []positionstore.Quarantined
	err = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		due, err = w.positions.Due(ctx, tx, w.key, w.batchSize(permit, &w.replayBisector), w.rowBytes)
		return err
	})
	if err != nil {
		return err
	}
	if len(due) == 0 {
		return w.endReplay(ctx)
	}
	defer w.recounts.soon()
	b, records := w.batchOfRows(due, &w.replayBisector)
	return w.applyBatch(ctx, permit, b, records)
}

func (w *worker) batchOfRows(rows []positionstore.Quarantined, bisector *apply.Bisector) (*apply.Batch, []*kgo.Record) {
	b, records := w.newBatch(len(rows), bisector), make([]*kgo.Record, len(rows))
	for i, row := range rows {
		records[i] = fromQuarantine(w.key, &row.Record)
		b.Items[i].QuarantineID, b.Items[i].QuarantineTopicID, b.Items[i].MayBeOvertaken = row.ID, row.TopicID, !row.Holds
	}
	return b, records
}

func (w *worker) newBatch(size int, bisector *apply.Bisector) *apply.Batch {
	return &apply.Batch{
		Items: make([]apply.Item, size), Position: *w.position.Load(), Usage: *w.usage.Load(), Bisector: bisector,
		Postponements: w.postponements, FirstName: w.registration.firstName(), Originals: w.originals,
	}
}

// applyBatch decodes the records into the batch, and applies it. Either step may shorten it.
func (w *worker) applyBatch(ctx context.Context, permit apply.Permit, b *apply.Batch, records []*kgo.Record) error {
	var err error
	if w.isCareful() && len(records) > 0 {
		err = w.applyCarefully(ctx, permit, b, records)
	} else {
		err = w.readAndApply(ctx, permit, b, records)
	}
	if err != nil {
		return withRecord(b, err)
	}
	if usage := b.Usage; usage != *w.usage.Load() {
		w.usage.Store(&usage)
		w.recounts.eventually()
	}
	if b.HasFailure() {
		w.retries.look()
	}
	if b.Postponed() > 0 {
		w.resumption.look()
	}
	w.redecoding.yielded = true
	w.setPosition(b.Position)
	w.pruning.keepUp(ctx, b.NewReceipts())
	return nil
}

func (w *worker) readAndApply(ctx context.Context, permit apply.Permit, b *apply.Batch, records []*kgo.Record) error {
	if w.lookahead.limits != nil && len(records) > 0 {
		return w.applyAfterLookups(ctx, permit, b, records)
	}
	if err := w.reader.readBatch(ctx, b, records); err != nil {
		return err
	}
	return w.applier.Apply(ctx, permit, b)
}

// endReplay counts the held rows again, which may end a pause.
func (w *worker) endReplay(ctx context.Context) error {
	p := *w.position.Load()
	err := w.savePosition(ctx, &p, func(ctx context.Context, tx pgx.Tx) (err error) {
		p.ReplayDue = false
		p.Held, err = w.positions.CountHeld(ctx, tx, w.key)
		w.applier.PauseAtLimits(&p, w.usage.Load())
		return err
	})
	if err == nil {
		w.replayBisector, w.retries.bisector = apply.Bisector{}, apply.Bisector{}
		w.recounts.soon()
		w.setPosition(p)
	}
	return err
}
