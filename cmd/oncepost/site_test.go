package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
)

// site is a small service for the operator's commands to work on. Its handler
// notes each message in a table, and fails on "poison" until it is fixed.
type site struct {
	t          *testing.T
	url, topic string
	group      string
	pool       *pgxpool.Pool
	fixed      atomic.Bool
	// unreachable makes the handler wait on "rate".
	unreachable atomic.Bool
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{t: t, url: testenv.DatabaseURL(t), topic: testenv.Topic(t, 1), group: testenv.Name(t, "group")}
	s.pool = testenv.Pool(t, s.url)
	s.must("migrate")
	s.exec(`create table applied (n bigint generated always as identity, id text)`)
	return s
}

func (s *site) exec(sql string, args ...any) {
	s.t.Helper()
	_, err := s.pool.Exec(s.t.Context(), sql, args...)
	require.NoError(s.t, err)
}

// invocation is what a command left.
type invocation struct {
	status   int
	out, err string
}

func (s *site) run(args ...string) invocation {
	var out, err bytes.Buffer
	settings := []string{"--database-url", s.url, "--brokers", strings.Join(testenv.Brokers(s.t), ",")}
	status := cli.Run(s.t.Context(), program(), append(settings, args...), cli.Streams{In: strings.NewReader(""), Out: &out, Err: &err})
	return invocation{status, out.String(), err.String()}
}

func (s *site) must(args ...string) string {
	s.t.Helper()
	got := s.run(args...)
	require.Zero(s.t, got.status, "%v: %s%s", args, got.out, got.err)
	return got.out
}

func (s *site) refuses(cause string, args ...string) {
	s.t.Helper()
	got := s.run(args...)
	require.NotZero(s.t, got.status, args)
	require.Contains(s.t, got.err, cause)
}

func jsonLines[T any](t *testing.T, out string) (values []T) {
	t.Helper()
	for line := range strings.Lines(out) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

func (s *site) record(id, key, value string) *kgo.Record {
	return &kgo.Record{Topic: s.topic, Key: []byte(key), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(id)}}}
}

// work runs a consumer until the returned function is called, or the test ends.
func (s *site) work() (stop func()) {
	s.t.Helper()
	events, err := outbox.New(outbox.Config{})
	require.NoError(s.t, err)
	c, err := consumer.New(s.pool, consumer.Config{
		Brokers: testenv.Brokers(s.t), Group: s.group, Name: "shop", Topics: []string{s.topic},
		Identity: consumer.Header("id"), MaxAttempts: 1, Logger: testenv.Logger(s.t),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[string]) error {
			if m.Value == "poison" && !s.fixed.Load() {
				return errors.New("cannot swallow \x1b[31mthis")
			}
			if m.Value == "rate" && s.unreachable.Load() {
				return consumer.Transient(errors.New("the rates are \x1b[1mdown"))
			}
			if m.Value == "early" && !s.fixed.Load() {
				return consumer.Postpone(time.Hour, errors.New("no order \x1b[1myet"))
			}
			if m.Value == "order" {
				expired := outbox.Event{Topic: s.topic, Type: "Expired", Key: m.Record.Key}
				if err := events.Schedule(ctx, tx, outbox.Timer{Name: "expire-" + m.ID, After: time.Hour, Event: expired}); err != nil {
					return err
				}
			}
			m.SetResult([]byte("noted " + m.Value))
			_, err := tx.Exec(ctx, `insert into applied (id) values ($1)`, m.ID)
			return err
		}),
	})
	require.NoError(s.t, err)
	ctx, cancel := context.WithCancel(s.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- c.Run(ctx); close(ended) }()
	stop = func() { cancel(); require.NoError(s.t, <-ended) }
	s.t.Cleanup(stop)
	return stop
}

func (s *site) awaitOffset(next int64) {
	s.t.Helper()
	testenv.Eventually(s.t, "the position to arrive", func() bool {
		positions := jsonLines[admin.PartitionStatus](s.t, s.must("consumer", "--json", "--brokers="))
		return len(positions) == 1 && positions[0].NextOffset == next
	})
}

func (s *site) applied() []string {
	s.t.Helper()
	rows, _ := s.pool.Query(s.t.Context(), `select id from applied order by n`)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(s.t, err)
	return ids
}

func (s *site) awaitApplied(ids ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the messages to apply", func() bool { return len(s.applied()) >= len(ids) })
	require.Equal(s.t, ids, s.applied())
}
