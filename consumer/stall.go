package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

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
	// An idle partition cannot show by moving on that a failure to fetch is
	// over, so this long without another one counts instead.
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

// withRecord names the culprit in err, or else the first record. It keeps nil.
func (b *batch) withRecord(err error) error {
	if err == nil || len(b.items) == 0 {
		return err
	}
	it := &b.items[min(max(b.culprit, 0), len(b.items)-1)]
	return recordError{error: err, firstRow: b.items[0].row, offset: it.record.Offset, messageID: it.entry.Identity.MessageID}
}

// loadStall takes over the last owner's stall, to go on timing it or to clear it.
func (w *worker) loadStall(ctx context.Context) error {
	err := txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error {
		last, found, err := w.partitions.LastStall(ctx, tx, w.key)
		if found {
			w.setStall(&stall{Stall: last, since: time.Now().Add(-last.Age), saved: true})
		}
		return err
	})
	w.stallLoaded = err == nil
	return err
}

// noteStall follows each failure that will be retried without limit.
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
	w.setStall(s)
	if time.Now().Before(s.saveAt) {
		return
	}
	s.Age, s.Cause = time.Since(s.since), safetext.Error(err)
	ctx, cancel := context.WithTimeout(ctx, saveStallTimeout)
	defer cancel()
	// If this fails, a later failure saves it again.
	_ = txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error { return w.partitions.SaveStall(ctx, tx, s.Stall) })
	s.saved, s.saveAt, w.stale = true, time.Now().Add(saveStallEvery), true
}

func (w *worker) setStall(s *stall) {
	if w.stall = s; s != nil && s.Offset != nil {
		w.stalledSince.Store(&s.since)
	} else {
		w.stalledSince.Store(nil)
	}
}

// noteBatch follows a batch that committed. Replaying other records is no
// progress for a live one, whose own progress shows in the position.
func (s *stall) noteBatch() {
	if s != nil && (s.Row != 0 || s.Offset == nil) {
		s.ended = true
	}
}

func (s *stall) isOver(p *positionstore.Position) bool {
	return s != nil && (s.ended || s.NextOffset != p.NextOffset || !p.ReplayDue && (s.Row != 0 || p.Pause != ""))
}

func (w *worker) clearStall(ctx context.Context) error {
	if w.stall.saved {
		w.stale = true
		err := txn.RunInternal(ctx, w.pool, func(ctx context.Context, tx pgx.Tx) error { return w.partitions.ClearStall(ctx, tx, w.key) })
		if err != nil {
			return err
		}
	}
	w.setStall(nil)
	return nil
}

// awaitRecords also ends a stall that no record is behind, once it has been quiet.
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
