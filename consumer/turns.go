package consumer

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// caution is how far batches have backed off from deadlocking with each other.
type caution int

const (
	// Full batches, side by side.
	none caution = iota
	// Full batches, one at a time. Within one process that ends deadlocks and keeps most of the speed.
	serial
	// Small batches, one at a time, for rivals in other processes.
	small
	// One message a transaction, side by side again.
	single
)

const (
	smallBatch = 16
	// Each deadlock costs a wait, so caution is relaxed ever more slowly while they keep coming back.
	minCalm, maxCalm = 2 * time.Second, 2 * time.Minute
	// An ordinary handler's batch takes its locks in no order. It waits only this
	// long for one, rather than hold the rest through the server's deadlock_timeout.
	batchLockWait = 100 * time.Millisecond
)

// turns says when a partition may open a transaction, and of what size.
type turns struct {
	slots *semaphore.Weighted
	width int64

	mu      sync.Mutex
	caution caution
	changed time.Time
	calm    time.Duration
	relaxed bool // the last change was towards less caution
}

type turn struct {
	caution caution
	weight  int64
}

func newTurns(concurrency int) *turns {
	return &turns{slots: semaphore.NewWeighted(int64(concurrency)), width: int64(concurrency), calm: minCalm}
}

func (t *turns) take(ctx context.Context) (turn, error) {
	for {
		next := t.current()
		if err := t.slots.Acquire(ctx, next.weight); err != nil {
			return next, err
		}
		if next == t.current() {
			return next, nil
		}
		t.release(next)
	}
}

func (t *turns) release(taken turn) { t.slots.Release(taken.weight) }

func (t *turns) current() turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if quiet := time.Since(t.changed); t.caution > none && quiet > t.calm {
		t.caution, t.changed, t.relaxed = t.caution-1, time.Now(), true
	} else if t.caution == none && quiet > maxCalm {
		t.calm, t.relaxed = minCalm, false
	}
	if t.caution == serial || t.caution == small {
		return turn{t.caution, t.width}
	}
	return turn{t.caution, 1}
}

// contended backs off one step, however many transactions one deadlock ended.
func (t *turns) contended(taken turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if taken.caution != t.caution || t.caution == single {
		return
	}
	if t.relaxed {
		t.calm = min(2*t.calm, maxCalm)
	}
	t.caution, t.changed, t.relaxed = t.caution+1, time.Now(), false
}

func (t turn) size(limit int) int {
	switch t.caution {
	case small:
		return min(limit, smallBatch)
	case single:
		return 1
	}
	return limit
}
