package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/safetext"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// Most failures pass at the next try, and are not worth a write.
	saveStallAfter = time.Second
	saveStallEvery = 10 * time.Second
	// saveStallTimeout is short since the database may be what the partition waits for.
	saveStallTimeout = 2 * time.Second
	// A stall normally ends when the position moves, which an idle partition's never
	// does. So a stall on fetching also ends after this long without an error.
	stallQuietTime = 15 * time.Second
)

// stall is a run of failures that are retried without limit, at one place in the partition.
type stall struct {
	positionstore.Stall
	since, saveAt time.Time
	// saved says that the position's row may have it.
	saved bool
	// ended is set by progress that the position does not show.
	ended bool
}

// recordError is a batch's failure, with the record that it is about.
type recordError struct {
	error
	firstRow, offset int64
	messageID        string
}

func (e recordError) Error() string { return fmt.Sprintf("offset %d: %v", e.offset, e.error) }
func (e recordError) Unwrap() error { return e.error }

// withRecord adds to err the record that the batch failed on.
func withRecord(b *apply.Batch, err error) error {
	if len(b.Items) == 0 {
		return err
	}
	it := b.Culprit()
	return recordError{error: err, firstRow: b.Items[0].QuarantineID, offset: it.Record.Offset(), messageID: it.Entry.Identity.MessageID}
}

// loadStall takes over the last owner's stall, to go on timing it or to clear it.
func (w *worker) loadStall(ctx context.Context, tx pgx.Tx) error {
	last, found, err := w.positions.LastStall(ctx, tx, w.key)
	if found {
		w.setStall(&stall{Stall: last, since: time.Now().Add(-last.Age), saved: true}, nil)
	}
	return err
}

// noteStall is called for each failure that will be retried without limit. It
// starts or continues the stall, and stores it now and then for operators to see.
func (w *worker) noteStall(ctx context.Context, err error) {
	position := w.position.Load()
	if position == nil || ctx.Err() != nil {
		return
	}
	failed, hasRecord := errors.AsType[recordError](err)
	s := w.stall
	if s == nil || s.NextOffset != position.NextOffset || hasRecord && s.Row != failed.firstRow {
		now := time.Now()
		s = &stall{since: now, saveAt: now.Add(saveStallAfter), saved: s != nil && s.saved}
		s.Key, s.NextOffset = w.key, position.NextOffset
	}
	if hasRecord {
		s.Row, s.Offset, s.MessageID, err = failed.firstRow, &failed.offset, failed.messageID, failed.error
	}
	w.setStall(s, err)
	if time.Now().Before(s.saveAt) {
		return
	}
	s.Age, s.Cause = time.Since(s.since), safetext.Error(err)
	ctx, cancel := context.WithTimeout(ctx, saveStallTimeout)
	defer cancel()
	// If this fails, a later failure saves it again.
	_ = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error { return w.positions.SaveStall(ctx, tx, s.Stall) })
	s.saved, s.saveAt, w.stale = true, time.Now().Add(saveStallEvery), true
}

func (w *worker) setStall(s *stall, cause error) {
	if w.stall = s; s != nil {
		w.stallSummary.Store(s.summary(cause))
	} else {
		w.stallSummary.Store(nil)
	}
}

// noteBatch is called after a batch commits, which ends a stall in a replay or in
// fetching. A stall on a live record ends only when the position moves, since the
// batch may have been a replay of other records.
func (s *stall) noteBatch() {
	if s != nil && (s.Row != 0 || s.Offset == nil) {
		s.ended = true
	}
}

func (s *stall) isOver(p *positionstore.Position, rowsAreDue bool) bool {
	return s != nil && (s.ended || s.NextOffset != p.NextOffset || !rowsAreDue && (s.Row != 0 || p.Pause != ""))
}

func (w *worker) clearStall(ctx context.Context) error {
	if w.stall.saved {
		w.stale = true
		err := txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error { return w.positions.ClearStall(ctx, tx, w.key) })
		if err != nil {
			return err
		}
	}
	w.setStall(nil, nil)
	return nil
}

// awaitRecords waits for the stream. If stallQuietTime passes first, a stall on fetching has ended.
func (w *worker) awaitRecords(ctx context.Context) {
	if w.stall == nil || w.stall.Offset != nil {
		w.await(ctx, w.stream.Ready())
		return
	}
	quiet, cancel := context.WithTimeout(ctx, stallQuietTime)
	defer cancel()
	w.await(quiet, w.stream.Ready())
	w.stall.ended = quiet.Err() != nil
}
