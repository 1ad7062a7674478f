package relay

import (
	"context"
	"errors"
	"time"

	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const (
	// The wait after an empty read grows with the time since the last event, between these bounds.
	busyPoll = 500 * time.Microsecond
	idlePoll = 100 * time.Millisecond
	// After this long without an event, a cheaper statement does the polling, and the server does the waiting.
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
	for lastEvent := time.Now(); ; {
		quiet := time.Since(lastEvent)
		next, err := poll(ctx, reader, timers, quiet > idleAfter)
		switch {
		case errors.Is(err, outboxstore.ErrDeposed):
			t.abandon(err)
		case err != nil:
			err = waiting.Wait(ctx, err)
		case len(next.events) == 0:
			waiting.Succeeded()
			err = timers.sleep(ctx, min(max(quiet/8, busyPoll), idlePoll, timers.request(reader)))
		default:
			waiting.Succeeded()
			timers.request(reader)
			select {
			case batches <- next:
			case <-ctx.Done():
				err = ctx.Err()
			}
			lastEvent = time.Now()
		}
		if err != nil {
			return err
		}
	}
}

// poll returns no events if the caller is to sleep before the next.
func poll(ctx context.Context, reader *outboxstore.Reader, timers *timers, idle bool) (next readBatch, err error) {
	if idle {
		worthReading, err := reader.Probe(ctx)
		for waited := true; err == nil && waited && !worthReading; {
			worthReading, waited = reader.Await(ctx, min(idlePoll, timers.request(reader)))
		}
		if err != nil || !worthReading {
			return next, err
		}
	}
	next.events, next.reservation, err = reader.Read(ctx)
	return next, err
}
