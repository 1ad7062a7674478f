package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	afterLull = measure.Figure{Name: "p50 after a quiet spell", Unit: " ms"}
	inTrickle = measure.Figure{Name: "p50 in a trickle", Unit: " ms"}

	wake = &measure.Trial{Name: "oncepost, single events", Run: timeSingleEvents}
)

var wakeScenario = measure.Scenario{
	Name: "wake",
	Rows: []measure.Row{
		{Label: "enqueue to Kafka: after a quiet second / in a trickle, p50", Of: wake.Get(afterLull), Over: wake.Get(inTrickle), Target: measure.AtMost(3)},
	},
}

// timeSingleEvents enqueues in SQL, as any writer can, and waits for each event before the next.
func timeSingleEvents(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	if err := warmBroker(ctx, l); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, l.Patience)
	defer cancel()
	db, err := newLedger(ctx, l, lab.Server{})
	if err != nil {
		return nil, err
	}
	topic, err := l.Topic(ctx, 1)
	if err != nil {
		return nil, err
	}
	reader, err := topic.Reader()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	relay, err := l.Serve(ctx, db.URL, "oncepost", "relay")
	if err != nil {
		return nil, err
	}
	median := func(events int, pause func() time.Duration) (float64, error) {
		sent, received := make([]time.Time, events), make([]time.Time, events)
		for n := range events {
			if err := outage.Sleep(ctx, pause()); err != nil {
				return 0, err
			}
			value := strconv.Itoa(n)
			sent[n] = time.Now()
			if _, err := db.Exec(ctx, `select oncepost.enqueue($1::text, 'Ping', 'k', $2::text)`, topic.Name, value); err != nil {
				return 0, err
			}
			fetches := reader.PollFetches(ctx)
			received[n] = time.Now()
			if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != value {
				return 0, errors.Join(fmt.Errorf("event %d came as %d records, or with another value", n, len(records)), fetches.Err())
			}
		}
		p50, _ := percentiles(sent, received)
		return p50, nil
	}
	figures := measure.Figures{}
	if figures[inTrickle], err = median(warmUp*4, func() time.Duration { return time.Second / steadyRate }); err != nil {
		return nil, err
	}
	// The random part spreads the events over the relay's cycle of waits.
	if figures[afterLull], err = median(max(l.Scaled(15), 3), func() time.Duration { return time.Second + rand.N(100*time.Millisecond) }); err != nil {
		return nil, err
	}
	_, err = relay.Stop()
	return figures, err
}
