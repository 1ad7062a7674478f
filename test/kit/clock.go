package kit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/outage"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
)

const (
	// never is the wait for something that will not come.
	never = time.Duration(math.MaxInt64)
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
	result, err := k.observe(func(ctx context.Context) error { return k.advance(ctx, by, sendOnce) })
	if err != nil {
		k.t.Fatalf("kit: %v", err)
	}
	return result
}

func (k *Kit) advance(ctx context.Context, by time.Duration, repeat repetition) error {
	if by < 0 {
		return fmt.Errorf("the clock cannot go back, as by %s", by)
	}
	for left := by; ; {
		wait, err := k.runDue(ctx, repeat)
		if err == nil && left == 0 {
			return nil
		}
		step := min(wait, left)
		if err == nil {
			err = k.moveTimes(ctx, step)
		}
		if err != nil {
			return fmt.Errorf("%s into an advance of %s: %w", (by - left).Round(time.Millisecond), by, cmp.Or(context.Cause(ctx), err))
		}
		left -= step
	}
}

// runDue works until nothing is due, and returns the wait until something is.
func (k *Kit) runDue(ctx context.Context, repeat repetition) (time.Duration, error) {
	for {
		// Each of these can make work for the others, so the waits count only after a round in which none had any.
		waits, err := k.readWaits(ctx)
		if err != nil {
			return 0, err
		}
		published, err := k.publish(ctx, repeat)
		switch {
		case err != nil, published:
		case waits.message <= 0:
			err = k.awaitDueMessages(ctx)
		case waits.effect <= 0:
			err = k.runDueEffects(ctx)
		case waits.timer <= 0:
			_, err = timerstore.New(k.schema).Fire(ctx, k.pool, firedAtOnce)
		default:
			return min(waits.message, waits.effect, waits.timer), nil
		}
		if err != nil {
			return 0, err
		}
	}
}

// waits is how long it is until the first of each kind is due. It is zero while one is being worked on.
type waits struct{ message, effect, timer time.Duration }

// A message is in this table until it has an outcome, and a replay is due until the messages held behind it have theirs.
const (
	messageWait = `(
		select min(wait) from (
			select retry_at - now() from {schema}.quarantine q
			where consumer = $1 and reason in ('failed', 'postponed') and not exists (
				select from {schema}.quarantine earlier
				where (earlier.consumer, earlier.topic, earlier.holds) = (q.consumer, q.topic, coalesce(q.holds, sha256(q.key))) and earlier.id < q.id)
			union all
			select interval '0' from {schema}.consumer_position where consumer = $1 and replay_due) m(wait))`
	effectWait = `(
		select min(case state when 'running' then interval '0' else due_at - now() end) from {schema}.effect
		where kind = any($2) and state in ('pending', 'running', 'answered'))`
	timerWait = `(select min(due_at) - now() from {schema}.timer)`
)

// readWaits is one statement, so that it sees whatever a finished piece of work has left.
func (k *Kit) readWaits(ctx context.Context) (waits, error) {
	var message, effect, timer *time.Duration
	err := k.pool.QueryRow(ctx, k.schema.SQL(`select `+messageWait+`, `+effectWait+`, `+timerWait), k.config.Name, k.effectKinds).Scan(&message, &effect, &timer)
	return waits{orNever(message), orNever(effect), orNever(timer)}, err
}

func orNever(wait *time.Duration) time.Duration {
	if wait == nil {
		return never
	}
	return *wait
}

// Changing a position makes its worker read its times again.
const touchPositions = `
	update {schema}.consumer_position p set updated_at = now()
	where consumer = $1 and exists (select from {schema}.quarantine q where (q.consumer, q.topic) = (p.consumer, p.topic) and retry_at is not null)`

// moveTimes makes everything that waits due sooner. A running effect's time is the end of its lease, which stays.
func (k *Kit) moveTimes(ctx context.Context, by time.Duration) error {
	var batch pgx.Batch
	batch.Queue(k.schema.SQL(touchPositions), k.config.Name)
	batch.Queue(k.schema.SQL(`
		update {schema}.quarantine
		set retry_at = retry_at - $2::interval, failed_at = failed_at - $2::interval, postponed_at = postponed_at - $2::interval
		where consumer = $1 and retry_at is not null`), k.config.Name, by)
	batch.Queue(k.schema.SQL(`
		update {schema}.effect
		set due_at = due_at - $1::interval, ambiguous_since = ambiguous_since - $1::interval,
			created_at = created_at - $1::interval, recorded_at = recorded_at - $1::interval
		where state in ('pending', 'answered')`), by)
	batch.Queue(k.schema.SQL(`update {schema}.timer set due_at = due_at - $1::interval`), by)
	return k.pool.SendBatch(ctx, &batch).Close()
}

// awaitDueMessages returns once no postponed or failed message is due.
func (k *Kit) awaitDueMessages(ctx context.Context) error {
	for touched := time.Now(); ; {
		k.watcher.wake()
		if err := outage.Sleep(ctx, checkEvery); err != nil {
			return err
		}
		if waits, err := k.readWaits(ctx); err != nil || waits.message > 0 {
			return err
		}
		// A worker whose retry met an outage rests for RetryInterval, which this cuts short.
		if time.Since(touched) > 500*time.Millisecond {
			if _, err := k.pool.Exec(ctx, k.schema.SQL(touchPositions), k.config.Name); err != nil {
				return err
			}
			if err := k.checkNotPaused(ctx, func(p positionstore.Position) bool { return p.Pause == positionstore.Failures }); err != nil {
				return err
			}
			touched = time.Now()
		}
	}
}

// cancelTimersSince keeps one test's or trial's timers from firing in the next.
func (k *Kit) cancelTimersSince(ctx context.Context, since time.Time) error {
	_, err := k.faulty.pool.Exec(ctx, k.schema.SQL(`delete from {schema}.timer where scheduled_at >= $1`), since)
	return err
}
