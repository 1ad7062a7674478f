package kit

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
)

const (
	// checkEvery is how often the kit asks whether the consumer and the runner have finished.
	checkEvery  = 2 * time.Millisecond
	firedAtOnce = 1000
)

// Advance moves the clock forward, and returns what came of that. Timers fire,
// postponed and failed messages run again, and after [Kit.RunEffects] so do
// effects. Each happens at its own time, in order, and what it schedules can fall
// due in the same call. Advance(0) does what is due already.
//
// It also plays the relay: an event for one of the config's topics, whether from a
// timer or not, is delivered to the consumer.
//
// It works by making oncepost's stored times earlier. It does not move now() in
// your SQL, [time.Now], or times in your own tables. The real clock runs too, so to
// show that something is not yet due, stop well short of its time.
//
// It fails the test as [Kit.Deliver] does, or if it has not finished in two minutes.
func (k *Kit) Advance(by time.Duration) Result {
	k.t.Helper()
	return k.mustObserve(func(ctx context.Context, _ *Result) error { return k.advance(ctx, by, k.deliverOnce) })
}

func (k *Kit) advance(ctx context.Context, by time.Duration, deliver delivery) error {
	if by < 0 {
		return fmt.Errorf("the clock cannot go back, as by %s", by)
	}
	for left := by; ; {
		wait, err := k.runDue(ctx, deliver)
		if err == nil && left == 0 {
			return nil
		}
		step := min(wait, left)
		if err == nil {
			err = k.store.MoveTimes(ctx, step)
		}
		if err != nil {
			return fmt.Errorf("%s into an advance of %s: %w", (by - left).Round(time.Millisecond), by, cmp.Or(context.Cause(ctx), err))
		}
		left -= step
	}
}

// runDue works until nothing is due, and returns the wait until something is.
func (k *Kit) runDue(ctx context.Context, deliver delivery) (time.Duration, error) {
	for {
		// Each of these can make work for the others, so the waits count only after a round in which none had any.
		waits, err := k.store.Waits(ctx, k.effectKinds)
		if err != nil {
			return 0, err
		}
		published, err := k.publish(ctx, deliver)
		switch {
		case err != nil, published:
		case waits.Message <= 0:
			err = k.awaitDueMessages(ctx)
		case waits.Effect <= 0:
			err = k.runDueEffects(ctx)
		case waits.Timer <= 0:
			_, err = timerstore.New(k.schema).Fire(ctx, k.pool, firedAtOnce)
		default:
			return min(waits.Message, waits.Effect, waits.Timer), nil
		}
		if err != nil {
			return 0, err
		}
	}
}

// awaitDueMessages returns once no postponed or failed message is due.
func (k *Kit) awaitDueMessages(ctx context.Context) error {
	for touched := time.Now(); ; {
		k.watcher.wake()
		if err := outage.Sleep(ctx, checkEvery); err != nil {
			return err
		}
		if waits, err := k.store.Waits(ctx, k.effectKinds); err != nil || waits.Message > 0 {
			return err
		}
		// A worker whose retry met an outage rests for RetryInterval, which this cuts short.
		if time.Since(touched) > 500*time.Millisecond {
			if err := k.store.TouchPositions(ctx); err != nil {
				return err
			}
			if err := k.checkNotPaused(ctx, func(p positionstore.Position) bool { return p.Pause == positionstore.Failures }); err != nil {
				return err
			}
			touched = time.Now()
		}
	}
}
