package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// shop is a service that is told what to do by its messages and requests.
type shop struct {
	*fixture
	commands, orders, group string
	events                  *outbox.Outbox
	effects                 *effect.Queue
	requests                *inbox.Inbox
	produced                int64
}

// order is a message or a request. Its note goes into all that it makes.
type order struct {
	id, tenant, key, note string
	// steps are words, each with an optional ":KEY" in place of the order's key.
	steps string
}

func newShop(t *testing.T) *shop {
	t.Helper()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	s := &shop{commands: testenv.Topic(t, 1), orders: testenv.Topic(t, 1), group: testenv.Name(t, "group")}
	s.fixture = &fixture{Admin: admin.New(pool, must(pg.ParseSchema("")), testenv.Client(t)), t: t, pool: pool}
	s.events, s.effects = must(outbox.New(outbox.Config{})), must(effect.NewQueue(effect.QueueConfig{}))
	s.requests = must(inbox.New(pool, inbox.Config{Consumer: "shop"}))
	s.exec(`create table handled (n bigint generated always as identity, id text)`)
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *shop) handle(ctx context.Context, tx pgx.Tx, o order) error {
	for step := range strings.FieldsSeq(o.steps) {
		verb, key, hasKey := strings.Cut(step, ":")
		if !hasKey {
			key = o.key
		}
		event := outbox.Event{Topic: s.orders, Type: "Noted", Value: []byte(o.note), Headers: []outbox.Header{{Name: "note", Value: []byte(o.note)}}}
		if key != "" {
			event.Key = []byte(key)
		}
		var err error
		switch verb {
		case "emit":
			err = s.events.Enqueue(ctx, tx, event)
		case "misroute":
			event.Topic += "-missing"
			err = s.events.Enqueue(ctx, tx, event)
		case "sql":
			_, err = tx.Exec(ctx, `select oncepost.enqueue($1, 'Noted', $2::text, $3::text)`, s.orders, key, o.note)
		case "remind":
			err = s.events.Schedule(ctx, tx, outbox.Timer{Name: o.id + "-" + step, After: time.Hour, Event: event})
		case "pay", "lose":
			_, err = s.effects.Enqueue(ctx, tx, effect.Effect{Kind: verb, Payload: []byte(key + " " + o.note)})
		case "later":
			_, err = s.effects.Enqueue(ctx, tx, effect.Effect{Kind: "pay", Name: key, After: time.Hour, Payload: []byte(key + " " + o.note)})
		case "fail":
			err = consumer.Permanent(errors.New("cannot ship to " + o.note))
		}
		if err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, `insert into handled (id) values ($1)`, o.id)
	return err
}

func (s *shop) request(o order) inbox.Report {
	s.t.Helper()
	report := s.requests.Do(s.t.Context(), inbox.Identity{Tenant: o.tenant, ID: o.id}, []byte(o.note), func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		return inbox.Result{Value: []byte("took " + o.note)}, s.handle(ctx, tx, o)
	})
	require.NoError(s.t, report.Cause)
	return report
}

func (s *shop) send(orders ...order) {
	records := make([]*kgo.Record, len(orders))
	for i, o := range orders {
		if o.tenant == "" {
			o.tenant = identity.DefaultTenant
		}
		records[i] = &kgo.Record{Topic: s.commands, Key: []byte(o.key), Value: []byte(o.note), Headers: []kgo.RecordHeader{
			{Key: "id", Value: []byte(o.id)}, {Key: "tenant", Value: []byte(o.tenant)}, {Key: "steps", Value: []byte(o.steps)},
		}}
	}
	testenv.Produce(s.t, records...)
	s.produced += int64(len(orders))
}

// work runs a worker, and returns once that has taken all that was sent.
func (s *shop) work() (stop func()) {
	s.t.Helper()
	worker := must(consumer.New(s.pool, consumer.Config{
		Brokers: testenv.Brokers(s.t), Group: s.group, Name: "shop", Topics: []string{s.commands}, Logger: testenv.Logger(s.t),
		Identity: consumer.Header("id"), Tenant: consumer.Header("tenant"), BatchTime: 5 * time.Second,
		Handler: consumer.Handle(func(r *kgo.Record) (order, error) {
			return order{id: string(r.Headers[0].Value), key: string(r.Key), note: string(r.Value), steps: string(r.Headers[2].Value)}, nil
		}, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[order]) error {
			m.SetResult([]byte("took " + m.Value.note))
			return s.handle(ctx, tx, m.Value)
		}),
	}))
	stop = testenv.Background(s.t, worker.Run)
	s.awaitWorker()
	return stop
}

func (s *shop) awaitWorker() {
	s.t.Helper()
	s.await(fmt.Sprintf(`(select next_offset = %d and not replay_due from oncepost.consumer_position) is true`, s.produced))
}

// relay runs a relay, and returns once nothing is pending.
func (s *shop) relay() (stop func()) {
	s.t.Helper()
	stop = testenv.Background(s.t, must(relay.New(s.pool, relay.Config{Brokers: testenv.Brokers(s.t), Logger: testenv.Logger(s.t)})).Run)
	s.awaitRelay()
	return stop
}

func (s *shop) awaitRelay() {
	s.t.Helper()
	s.await(`not exists (select from oncepost.outbox where not held)`)
}

// runEffects returns once none is due. A payment's follow-up emits an event under the payload's key, and "lose" never gets an answer.
func (s *shop) runEffects() (stop func()) {
	s.t.Helper()
	pay := effect.Kind{
		Name: "pay",
		Provider: effect.Provider{Call: func(_ context.Context, e effect.Effect) (effect.Answer, error) {
			return effect.Answer{Body: append([]byte("paid "), e.Payload...)}, nil
		}},
		FollowUp: func(ctx context.Context, tx pgx.Tx, e effect.Effect, answer effect.Answer) error {
			key, _, _ := strings.Cut(string(e.Payload), " ")
			return s.events.Enqueue(ctx, tx, outbox.Event{Topic: s.orders, Type: "Paid", Key: []byte(key), Value: answer.Body})
		},
	}
	lose := effect.Kind{Name: "lose", Provider: effect.Provider{Call: func(_ context.Context, e effect.Effect) (effect.Answer, error) {
		return effect.Answer{}, fmt.Errorf("no reply for %s", e.Payload)
	}}}
	stop = testenv.Background(s.t, must(effect.New(s.pool, effect.Config{Kinds: []effect.Kind{pay, lose}, Logger: testenv.Logger(s.t)})).Run)
	s.awaitEffects()
	return stop
}

func (s *shop) awaitEffects() {
	s.t.Helper()
	s.await(`not exists (select from oncepost.effect where state in ('pending', 'running', 'answered') and created_at <= now())`)
}

func (f *fixture) await(condition string) {
	f.t.Helper()
	testenv.Eventually(f.t, condition, func() bool { return testenv.Value[bool](f.t, f.pool, "select "+condition) })
}

func (f *fixture) story(query admin.KeyQuery) admin.KeyStory {
	f.t.Helper()
	story, err := f.InspectKey(f.t.Context(), query)
	require.NoError(f.t, err)
	return story
}

// told gives a line for each entry of the key's latest page.
func (f *fixture) told(key string) []string {
	f.t.Helper()
	return lines(f.story(admin.KeyQuery{Key: key}).Entries)
}

func lines(entries []admin.StoryEntry) (lines []string) {
	for _, e := range entries {
		line := string(e.Kind)
		switch {
		case e.Message != nil:
			line += fmt.Sprintf(" %s %s", e.Message.MessageID, e.Message.Outcome)
		case e.Record != nil:
			line += fmt.Sprintf(" %s %s", e.Record.MessageID, e.Record.Reason)
		case e.Discard != nil:
			line += " " + e.Discard.MessageID
		case e.Event != nil:
			line += " " + e.Event.State
		case e.Effect != nil:
			line += " " + string(e.Effect.State)
		}
		if e.Origin != nil {
			line += " by " + e.Origin.MessageID
		}
		lines = append(lines, line)
	}
	return lines
}

// crowd is enough orders, each with a key and an event of its own, for a batch that is scanned and not indexed.
func crowd(name string) (orders []order) {
	for i := range 150 {
		id := fmt.Sprint(name, "-", i)
		orders = append(orders, order{id: id, key: id, note: "a crowd", steps: "emit"})
	}
	return orders
}

// keysOfOneTag returns two keys that the index cannot tell apart.
func keysOfOneTag() (a, b string) {
	seen := map[int32]string{}
	for i := 0; ; i++ {
		key := fmt.Sprint("order-", i)
		tag := identity.HashKey([]byte(key)).Tag()
		if other, found := seen[tag]; found {
			return other, key
		}
		seen[tag] = key
	}
}
