package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/outbox"
)

// payment is noted in a site's table as "ID:amount".
type payment struct {
	Amount int `json:"amount"`
	// Fail is the handler's error for as long as the site is not fixed.
	Fail string `json:"fail"`
	// Payout also makes an event and an effect.
	Payout bool `json:"payout"`
	// SentAt is no part of the fingerprint.
	SentAt string `json:"sent_at"`
}

func (p payment) Fingerprint() []byte { return fmt.Append(nil, p.Amount, p.Fail, p.Payout) }

// payments is a site whose messages are objects, on a topic of two partitions.
type payments struct {
	*site
	admin  *admin.Admin
	config consumer.Config
	// beforeFailing runs in the handler's transaction.
	beforeFailing atomic.Pointer[func()]
	producer      *kgo.Client
	sent          int64
}

func newPayments(t *testing.T) *payments {
	t.Parallel()
	s := &payments{site: newSite(t), producer: testenv.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))}
	s.topic = testenv.Topic(t, 2)
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	s.admin = admin.New(s.pool, schema, testenv.Client(t))
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	effects, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	s.config = consumer.Config{
		Brokers: testenv.Brokers(t), Group: s.group, Name: "shop", Topics: []string{s.topic},
		Identity: consumer.Header("id"), MaxAttempts: 1, RetryInterval: time.Hour, Logger: testenv.Logger(t),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[payment]) error {
			if m.Value.Fail != "" && !s.fixed.Load() {
				if hook := s.beforeFailing.Load(); hook != nil {
					(*hook)()
				}
				return errors.New(m.Value.Fail)
			}
			if m.Value.Payout {
				if _, err := effects.Enqueue(ctx, tx, effect.Effect{Kind: "payout"}); err != nil {
					return err
				}
				if err := events.Enqueue(ctx, tx, outbox.Event{Topic: "paid", Type: "Paid", Value: []byte("{}")}); err != nil {
					return err
				}
			}
			_, err := tx.Exec(ctx, `insert into applied (id) values ($1)`, fmt.Sprint(m.ID, ":", m.Value.Amount))
			return err
		}),
	}
	return s
}

// start runs a worker. Stopping it gives what Run returned.
func (s *payments) start() (stop func() error, ended <-chan struct{}) {
	s.t.Helper()
	c, err := consumer.New(s.pool, s.config)
	require.NoError(s.t, err)
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan struct{})
	go func() { err = c.Run(ctx); close(done) }()
	stop = sync.OnceValue(func() error { cancel(); <-done; return err })
	s.t.Cleanup(func() { _ = stop() })
	return stop, done
}

// pay makes a record for partition 0. It has no ID if id is empty.
func (s *payments) pay(id, key, value string, headers ...kgo.RecordHeader) *kgo.Record {
	r := s.record(id, key, value)
	if id == "" {
		r.Headers = nil
	}
	r.Headers = append(r.Headers, headers...)
	return r
}

func (s *payments) produce(records ...*kgo.Record) {
	s.t.Helper()
	require.NoError(s.t, s.producer.ProduceSync(s.t.Context(), records...).FirstErr())
	s.sent += int64(len(records))
}

// send returns once a worker has given each record an outcome.
func (s *payments) send(records ...*kgo.Record) {
	s.t.Helper()
	s.produce(records...)
	s.settle()
}

// settle waits until every record has been read, and no replay is due.
func (s *payments) settle() {
	s.t.Helper()
	testenv.Eventually(s.t, "the worker to catch up", func() bool {
		return testenv.Value[bool](s.t, s.pool, `
			select count(*) = 2 and sum(next_offset) = $1 and not bool_or(replay_due) from oncepost.consumer_position where consumer = $2`, s.sent, s.config.Name)
	})
}

func (s *payments) quarantined(filter ...string) []admin.Record {
	s.t.Helper()
	return jsonLines[admin.Record](s.t, s.must(append([]string{"quarantine", "list", "--json"}, filter...)...))
}
