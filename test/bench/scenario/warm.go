package scenario

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
)

// warmBroker has the broker's JVM compile its paths for single records and long
// polls. Until then the compiler takes a whole core from whoever is measured.
func warmBroker(ctx context.Context, l *lab.Lab) error {
	_, err := lab.Shared(l, "a broker warmed up on single records", func(l *lab.Lab) (struct{}, error) {
		return struct{}{}, trickle(ctx, l, l.Span(25*time.Second))
	})
	return err
}

func trickle(ctx context.Context, l *lab.Lab, span time.Duration) error {
	topic, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return err
	}
	var readers []*kgo.Client
	for _, options := range [][]kgo.Opt{nil, {kgo.DisableFetchSessions()}} {
		reader, err := topic.Reader(options...)
		if err != nil {
			return err
		}
		defer reader.Close()
		readers = append(readers, reader)
	}
	for began := time.Now(); time.Since(began) < span; {
		record := &kgo.Record{Topic: topic.Name, Key: []byte(lab.Name()), Value: make([]byte, 200)}
		if err := topic.Kafka.ProduceSync(ctx, record).FirstErr(); err != nil {
			return err
		}
		for _, reader := range readers {
			if err := reader.PollFetches(ctx).Err(); err != nil {
				return err
			}
		}
	}
	return outage.Sleep(ctx, span/5) // for the compiler's queue to drain
}
