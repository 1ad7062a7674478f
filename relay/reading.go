package relay

import (
	"context"
	"errors"
	"time"

	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const (
	// Where the server cannot do the waiting, the sleep after an empty read grows with the time since the last event, between these bounds.
	busyPoll = 500 * time.Microsecond
	idlePoll = 100 * time.Millisecond
	// After this long without an event, a cheaper statement does that polling.
	idleAfter = 25 * time.Millisecond
)

// readBatch passes from reading to sending.
type readBatch struct {
	events      []*outboxstore.Event
	reservation *outboxstore.Reservation
}

func (t *term) read(batches chan<- readBatch, timers *timers) error {
	ctx, reader, waiting := t.reading, t.lease.NewReader(), t.database.Waiter()
	defer reader.Close()
	var nextTimer time.Time
	for lastEvent := time.Now(); ; {
		quiet := time.Since(lastEvent)
		next, waited, err := poll(ctx, reader, quiet, min(time.Until(nextTimer), idlePoll))
		if err == nil {
			waiting.Succeeded()
			nextTimer = time.Now().Add(timers.request(reader))
		}
		switch {
		case errors.Is(err, outboxstore.ErrDeposed):
			t.abandon(err)
		case err != nil:
			err = waiting.Wait(ctx, err)
		case len(next.events) > 0:
			select {
			case batches <- next:
			case <-ctx.Done():
				err = ctx.Err()
			}
			lastEvent = time.Now()
		case !waited:
			err = timers.sleep(ctx, min(max(quiet/8, busyPoll), idlePoll, time.Until(nextTimer)))
		}
		if err != nil {
			return err
		}
	}
}

// poll returns the next events, and whether it has waited for them in the server.
func poll(ctx context.Context, reader *outboxstore.Reader, quiet, longest time.Duration) (next readBatch, waited bool, err error) {
	var wait outboxstore.Wait
	if !reader.Behind() && reader.CanWait(ctx) {
		wait = outboxstore.Wait{Quiet: quiet, Longest: min(max(quiet, idleAfter), longest)}
	} else if quiet > idleAfter {
		if worthReading, err := reader.Probe(ctx); err != nil || !worthReading {
			return next, false, err
		}
	}
	next.events, next.reservation, err = reader.Read(ctx, wait)
	return next, wait.Longest > 0, err
}
