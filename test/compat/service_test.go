// Package compat holds what each release left behind, and tests that this one
// can carry on from it.
package compat

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

const (
	consumerName = "shop"
	// century keeps a dump's rows from expiring, however old it gets.
	century = 100 * 365 * 24 * time.Hour
)

var operator = installstore.By{Actor: "operator", Reason: "a drill"}

// service is the program that makes a dump, and later opens it.
type service struct {
	t      *testing.T
	pool   *pgxpool.Pool
	schema pg.Schema
	events *outbox.Outbox

	group, commandsTopic, eventsTopic, smallTopic, missingTopic string
	// mended is false while the dump is made, so that a message fails.
	mended bool
}

func newService(t *testing.T, databaseURL string) *service {
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	events, err := outbox.New(outbox.Config{Source: "/shop"})
	require.NoError(t, err)
	return &service{
		t: t, pool: testenv.Pool(t, databaseURL), schema: schema, events: events,
		group: testenv.Name(t, "shop"), commandsTopic: testenv.Topic(t, 1), eventsTopic: testenv.Topic(t, 1),
	}
}

// kafkaNames maps a dump's placeholders to this run's names. Each run has
// topics of its own, which stand for the ones that the dump was made with.
func (s *service) kafkaNames() map[string]string {
	topics, err := kadm.NewClient(testenv.Client(s.t)).ListTopics(s.t.Context(), s.commandsTopic)
	require.NoError(s.t, err)
	return map[string]string{
		"{group}": s.group, "{commands}": s.commandsTopic, "{commands-id}": uuid.UUID(topics[s.commandsTopic].ID).String(),
		"{events}": s.eventsTopic, "{small}": s.smallTopic, "{missing}": s.missingTopic,
	}
}

type command struct {
	Refuse bool    `json:"refuse"`
	Fail   bool    `json:"fail"`
	Effect string  `json:"effect"`
	Amount float64 `json:"amount"`
}

func (s *service) record(id, key, value string) *kgo.Record {
	r := &kgo.Record{Topic: s.commandsTopic, Key: []byte(key), Value: []byte(value)}
	if id != "" {
		r.Headers = []kgo.RecordHeader{
			{Key: "ce_specversion", Value: []byte("1.0")}, {Key: "ce_id", Value: []byte(id)},
			{Key: "ce_source", Value: []byte("/till")}, {Key: "ce_type", Value: []byte("Command")},
		}
	}
	return r
}

// effectStates also name the kinds of effect, and the messages, that the dump leaves in those states.
var effectStates = []string{"pending", "running", "answered", "unknown", "succeeded", "declined"}

// history is what the topic held when the dumps were made. It must not change.
func (s *service) history() []*kgo.Record {
	records := []*kgo.Record{
		s.record("applied", "a", `{"amount": 30, "note": "é"}`),
		s.record("refused", "a", `{"refuse": true}`),
		s.record("applied", "a", `{"amount": 31}`),
		s.record("", "b", `{}`),
		s.record("undecodable", "b", "\x00\xff"),
		s.record("failed", "c", `{"fail": true}`),
		s.record("held", "c", `{}`),
	}
	for _, state := range effectStates {
		records = append(records, s.record(state, "d", fmt.Sprintf(`{"effect": %q}`, state)))
	}
	return records
}

// consume sends records, and runs the consumer until it has passed the last.
func (s *service) consume(records ...*kgo.Record) (stop func()) {
	testenv.Produce(s.t, records...)
	effects, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(s.t, err)
	c, err := consumer.New(s.pool, consumer.Config{
		Brokers: testenv.Brokers(s.t), Group: s.group, Name: consumerName, Topics: []string{s.commandsTopic},
		Retention: century, Logger: testenv.Logger(s.t),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[command]) error {
			switch {
			case m.Value.Fail && !s.mended:
				return consumer.Permanent(errors.New("the handler has a bug"))
			case m.Value.Refuse:
				m.Refuse([]byte("no"))
			case m.Value.Effect != "":
				if _, err := effects.Enqueue(ctx, tx, effect.Effect{Kind: m.Value.Effect, Payload: []byte(m.ID)}); err != nil {
					return err
				}
			}
			return s.note(ctx, tx, "message "+m.ID)
		}),
	})
	require.NoError(s.t, err)
	stop = testenv.Background(s.t, c.Run)
	s.await(`exists (select from oncepost.consumer_position where consumer = $1 and next_offset > $2)`, consumerName, records[len(records)-1].Offset)
	return stop
}

// note is the business change: a row and an event, with nothing to stop a second.
func (s *service) note(ctx context.Context, tx pgx.Tx, what string) error {
	if _, err := tx.Exec(ctx, `insert into done (what) values ($1)`, what); err != nil {
		return err
	}
	return s.events.Enqueue(ctx, tx, outbox.Event{Topic: s.eventsTopic, Type: "Done", Key: []byte("k"), Value: []byte(what), ContentType: "text/plain"})
}

func (s *service) request() inbox.Report {
	box, err := inbox.New(s.pool, inbox.Config{Consumer: consumerName, Logger: testenv.Logger(s.t)})
	require.NoError(s.t, err)
	fingerprint, err := inbox.JSONFingerprint([]byte(`{"amount": 30}`))
	require.NoError(s.t, err)
	return box.Do(s.t.Context(), inbox.Identity{Tenant: "acme", ID: "key-1"}, fingerprint, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		return inbox.Result{Value: []byte("the first answer")}, s.note(ctx, tx, "request key-1")
	})
}

func (s *service) kind(name string, call func(context.Context, effect.Effect) (effect.Answer, error)) effect.Kind {
	return effect.Kind{
		Name: name, Provider: effect.Provider{Call: call, KeyLifetime: effect.Forever},
		FollowUp: func(ctx context.Context, tx pgx.Tx, e effect.Effect, answer effect.Answer) error {
			return s.note(ctx, tx, fmt.Sprintf("effect %s: %s", e.Payload, answer.Body))
		},
	}
}

func (s *service) runEffects(kinds ...effect.Kind) (stop func()) {
	runner, err := effect.New(s.pool, effect.Config{
		Kinds: kinds, Retention: century, ShutdownGrace: time.Second, Logger: testenv.Logger(s.t),
	})
	require.NoError(s.t, err)
	return testenv.Background(s.t, runner.Run)
}

func (s *service) runRelay() (stop func()) {
	r, err := relay.New(s.pool, relay.Config{Brokers: testenv.Brokers(s.t), Name: "relay", Logger: testenv.Logger(s.t)})
	require.NoError(s.t, err)
	return testenv.Background(s.t, r.Run)
}

func (s *service) commit(work func(context.Context, pgx.Tx) error) {
	require.NoError(s.t, pgx.BeginFunc(s.t.Context(), s.pool, func(tx pgx.Tx) error { return work(s.t.Context(), tx) }))
}

func (s *service) await(condition string, args ...any) {
	testenv.Eventually(s.t, condition, func() bool { return testenv.Column[bool](s.t, s.pool, "select "+condition, args...)[0] })
}

func dumpPath(version int) string { return fmt.Sprintf("testdata/v%d.sql", version) }
