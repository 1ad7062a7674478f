package apply

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// contentionLevel is how far batches have backed off because they deadlock with each other.
type contentionLevel int

const (
	// Full batches, run concurrently.
	uncontended contentionLevel = iota
	// Full batches, one at a time. That ends deadlocks within this process and keeps most of the speed.
	serialBatches
	// Small batches, one at a time, for deadlocks with other processes.
	smallBatches
	// One message a transaction, run concurrently again.
	singleMessages
)

const (
	smallBatchSize = 16
	// The level drops by one after a cooldown with no contention. Each deadlock
	// costs a wait, so the cooldown doubles whenever a drop brings deadlocks back.
	minCooldown, maxCooldown = 2 * time.Second, 2 * time.Minute
)

// batchLimiter bounds how many of a consumer's transactions are open at once,
// and how large they are.
type batchLimiter struct {
	slots       *semaphore.Weighted
	concurrency int64

	mu        sync.Mutex
	level     contentionLevel
	changedAt time.Time
	cooldown  time.Duration
	lowered   bool // the last change lowered the level
}

// Permit allows one transaction.
type Permit struct {
	level contentionLevel
	// slots is 1, or all of them if batches must run one at a time.
	slots int64
}

func newBatchLimiter(concurrency int) *batchLimiter {
	return &batchLimiter{slots: semaphore.NewWeighted(int64(concurrency)), concurrency: int64(concurrency), cooldown: minCooldown}
}

func (l *batchLimiter) acquire(ctx context.Context) (Permit, error) {
	for {
		permit := l.current()
		if err := l.slots.Acquire(ctx, permit.slots); err != nil {
			return permit, err
		}
		if permit == l.current() {
			return permit, nil
		}
		l.release(permit) // the level changed during the wait
	}
}

func (l *batchLimiter) release(permit Permit) { l.slots.Release(permit.slots) }

// current returns the permit for the present level, after lowering that if its cooldown has passed.
func (l *batchLimiter) current() Permit {
	l.mu.Lock()
	defer l.mu.Unlock()
	if elapsed := time.Since(l.changedAt); l.level > uncontended && elapsed > l.cooldown {
		l.level, l.changedAt, l.lowered = l.level-1, time.Now(), true
	} else if l.level == uncontended && elapsed > maxCooldown {
		l.cooldown, l.lowered = minCooldown, false
	}
	if l.level == serialBatches || l.level == smallBatches {
		return Permit{l.level, l.concurrency}
	}
	return Permit{l.level, 1}
}

// backOff raises the level by one. It ignores a permit from another level, so
// that a deadlock which ends several transactions counts once.
func (l *batchLimiter) backOff(permit Permit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if permit.level != l.level || l.level == singleMessages {
		return
	}
	if l.lowered {
		l.cooldown = min(2*l.cooldown, maxCooldown)
	}
	l.level, l.changedAt, l.lowered = l.level+1, time.Now(), false
}

func (p Permit) size(limit int) int {
	switch p.level {
	case smallBatches:
		return min(limit, smallBatchSize)
	case singleMessages:
		return 1
	}
	return limit
}
