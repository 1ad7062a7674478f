package kit_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/test/kit"
)

func on(topic string, r *kgo.Record) *kgo.Record {
	r.Topic = topic
	return r
}

func TestRecordsAndTimersKeepTheirOrderAcrossTopics(t *testing.T) {
	t.Parallel()
	pool, events := setUp(t)
	config := with(func(context.Context, pgx.Tx, *consumer.Message[Order]) error { return nil })
	config.Topics = []string{"orders", "payments"}
	k := kit.New(t, pool, config)
	alternating := func(prefix string) (records []*kgo.Record) {
		for i, topic := range []string{"payments", "orders", "orders", "payments", "orders"} {
			records = append(records, on(topic, order(fmt.Sprint(prefix, i), "ada", 1)))
		}
		return records
	}

	require.Equal(t, "m0 m1 m2 m3 m4", applied(k.Deliver(alternating("m")...)))

	due := time.Now().Add(time.Hour)
	for i, r := range alternating("t") {
		timer := orderIn(0, fmt.Sprint("t", i), 1)
		timer.At, timer.Event.Topic = due, r.Topic
		schedule(t, pool, events, timer)
	}
	require.Equal(t, "t0 t1 t2 t3 t4", applied(k.Advance(2*time.Hour)))
}
