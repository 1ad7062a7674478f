package browser

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// prefix is where the console is mounted, so that every test also checks the links.
const prefix = "/ops/oncepost"

// Each person's token is their name.
const (
	onCall  = "on-call"
	support = "support"
	fixer   = "fixer"
)

var roles = map[string]string{onCall: `"read", "payloads", "repair"`, support: `"read"`, fixer: `"read", "repair"`}

// order is what the shop consumes. It raises an invoice and an event for each, and may charge a card and set a reminder.
type order struct {
	ID     string `json:"id"`
	Total  int64  `json:"total"`
	Item   string `json:"item,omitempty"`
	Card   string `json:"card,omitempty"`
	Remind bool   `json:"remind,omitempty"`
	// Topic is where its event goes, if not to the shop's invoices.
	Topic string `json:"topic,omitempty"`
	Note  string `json:"note,omitempty"`
}

// shop is a service with every part of oncepost running, and its console.
type shop struct {
	t                       *testing.T
	pool                    *pgxpool.Pool
	kafka                   testenv.Cluster
	producer                *kgo.Client
	group, orders, invoices string

	events     *outbox.Outbox
	payments   *effect.Queue
	checkout   http.Handler
	stopWorker func()
	sent       atomic.Int64
	url        string
}

func newShop(t *testing.T) *shop {
	t.Helper()
	t.Parallel()
	return startShop(t, testenv.Brokers(t), testenv.Name(t, "billing"), testenv.Topic(t, 1), testenv.Topic(t, 1))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startShop(t *testing.T, kafka testenv.Cluster, group, orders, invoices string) *shop {
	t.Helper()
	s := &shop{t: t, pool: testenv.Pool(t, testenv.DatabaseURL(t)), kafka: kafka, producer: kafka.Client(t), group: group, orders: orders, invoices: invoices}
	require.NoError(t, migrations.Apply(t.Context(), s.pool, ""))
	s.exec(`create table invoice (n serial, order_id text, total bigint, record bytea, headers text, paid boolean);
		create index on invoice (order_id);
		create table sold_out (item text); insert into sold_out values ('teapot')`)
	s.events, s.payments = must(outbox.New(outbox.Config{})), must(effect.NewQueue(effect.QueueConfig{}))
	s.startWorker()
	testenv.Background(t, must(relay.New(s.pool, relay.Config{Brokers: kafka, Name: "relay-1", Logger: testenv.Logger(t)})).Run)
	testenv.Background(t, must(effect.New(s.pool, effect.Config{Logger: testenv.Logger(t), Kinds: []effect.Kind{{
		Name: "payment", Provider: effect.Provider{Call: charge}, FollowUp: markPaid,
	}}})).Run)
	quiet := slog.New(slog.DiscardHandler) // it logs each request
	requests := must(inboxhttp.New(must(inbox.New(s.pool, inbox.Config{Consumer: "checkout", Logger: quiet})), inboxhttp.Config{
		Tenant: func(*http.Request) string { return "default" }, Logger: quiet,
	}))
	s.checkout = requests.Handle(s.takeOrder)
	s.url = s.serve(s.pool, console.Config{Brokers: kafka})
	return s
}

func (s *shop) startWorker() {
	s.stopWorker = testenv.Background(s.t, must(consumer.New(s.pool, consumer.Config{
		Brokers: s.kafka, Group: s.group, Name: "billing", Topics: []string{s.orders}, Identity: consumer.Header("id"),
		Handler: consumer.Handle(consumer.JSON, s.bill), MaxFailures: 1000, Logger: testenv.Logger(s.t),
	})).Run)
}

// serve starts a console, with the people's tokens unless the config has another way to sign in.
func (s *shop) serve(pool *pgxpool.Pool, config console.Config) string {
	if config.Authenticate == nil && config.OnLoginLink == nil {
		var entries []string
		for name, has := range roles {
			entries = append(entries, fmt.Sprintf(`{"sha256": "%x", "name": %q, "roles": [%s]}`, sha256.Sum256([]byte(name)), name, has))
		}
		config.Tokens = []byte("[" + strings.Join(entries, ",") + "]")
	}
	config.Prefix, config.Logger = prefix, testenv.Logger(s.t)
	c := must(console.New(pool, config))
	server := httptest.NewServer(c)
	s.t.Cleanup(func() {
		server.Close()
		require.NoError(s.t, c.Shutdown(context.Background()))
	})
	return server.URL + prefix
}

func (s *shop) signIn(name string) *tab {
	s.t.Helper()
	return signInAt(s.t, s.url, name)
}

func signInAt(t *testing.T, url, name string) *tab {
	t.Helper()
	b := newTab(t, url)
	b.open("/")
	b.fill("Token", name)
	b.click("Sign in")
	return b
}

func (s *shop) bill(ctx context.Context, tx pgx.Tx, m *consumer.Message[order]) error {
	o := m.Value
	if o.Total <= 0 {
		m.Refuse([]byte(`{"reason":"nothing_to_pay"}`))
		return nil
	}
	var headers []string
	for _, h := range m.Record.Headers {
		headers = append(headers, fmt.Sprintf("%s=%q", h.Key, h.Value))
	}
	tag, err := tx.Exec(ctx, `insert into invoice (order_id, total, record, headers) select $1, $2, $3, $4
		where not exists (select from sold_out where item = $5)`, o.ID, o.Total, m.Record.Value, strings.Join(headers, " "), o.Item)
	if err != nil {
		return err
	} else if tag.RowsAffected() == 0 {
		return consumer.Permanent(fmt.Errorf("order %s: no %s is in stock", o.ID, o.Item))
	}
	m.SetResult(fmt.Appendf(nil, `{"invoiced":%d,"note":%q}`, o.Total, o.Note))
	event := outbox.Event{Type: "InvoiceRaised", Topic: cmp.Or(o.Topic, s.invoices), Key: m.Record.Key, Value: m.Record.Value}
	err = s.events.Enqueue(ctx, tx, event)
	if event.Type = "PaymentOverdue"; err == nil && o.Remind {
		err = s.events.Schedule(ctx, tx, outbox.Timer{Name: "remind/" + o.ID, After: 72 * time.Hour, Event: event})
	}
	if err == nil && o.Card != "" {
		_, err = s.payments.Enqueue(ctx, tx, effect.Effect{Kind: "payment", Payload: m.Record.Value})
	}
	return err
}

// takeOrder answers a request by sending the order to the worker.
func (s *shop) takeOrder(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
	var o order
	if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
		return err
	}
	fmt.Fprintf(w, `{"order":%q}`, o.ID)
	return s.events.Enqueue(r.Context(), tx, outbox.Event{
		Type: "OrderPlaced", Topic: s.orders, Key: []byte(o.ID), Value: must(json.Marshal(o)),
		Headers: []outbox.Header{{Name: "id", Value: []byte("placed-" + o.ID)}},
	})
}

// charge is a provider that ignores keys, so a call with no answer ends as unknown.
func charge(_ context.Context, e effect.Effect) (effect.Answer, error) {
	if strings.Contains(string(e.Payload), `"card":"silent"`) {
		return effect.Answer{}, errors.New("no answer from the provider within 30s")
	}
	return effect.Answer{Body: []byte(`{"charge":"ch_7Hq2","status":"captured"}`)}, nil
}

func markPaid(ctx context.Context, tx pgx.Tx, e effect.Effect, answer effect.Answer) error {
	var o order
	err := json.Unmarshal(e.Payload, &o)
	if err == nil {
		_, err = tx.Exec(ctx, `update invoice set paid = $2 where order_id = $1`, o.ID, !answer.Declined)
	}
	return err
}

func (s *shop) request(idempotencyKey string, o order) {
	s.t.Helper()
	request, answer := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(string(must(json.Marshal(o))))), httptest.NewRecorder()
	request.Header.Set("Idempotency-Key", idempotencyKey)
	s.checkout.ServeHTTP(answer, request)
	require.Equal(s.t, http.StatusCreated, answer.Code, answer.Body.String())
}

// record has the next message ID: m-1, m-2 and so on.
func (s *shop) record(key, value string, headers ...kgo.RecordHeader) *kgo.Record {
	id := kgo.RecordHeader{Key: "id", Value: fmt.Appendf(nil, "m-%d", s.sent.Add(1))}
	return &kgo.Record{Topic: s.orders, Key: []byte(key), Value: []byte(value), Headers: append([]kgo.RecordHeader{id}, headers...)}
}

func (s *shop) produce(records ...*kgo.Record) {
	s.t.Helper()
	require.NoError(s.t, s.producer.ProduceSync(s.t.Context(), records...).FirstErr())
}

func (s *shop) send(orders ...order) {
	s.t.Helper()
	var records []*kgo.Record
	for _, o := range orders {
		records = append(records, s.record(o.ID, string(must(json.Marshal(o)))))
	}
	s.produce(records...)
}

func (s *shop) exec(sql string, args ...any) {
	s.t.Helper()
	testenv.Exec(s.t, s.pool, sql, args...)
}

// rows counts those of "table where condition".
func (s *shop) rows(from string) int {
	s.t.Helper()
	return testenv.Value[int](s.t, s.pool, `select count(*) from `+from)
}

func (s *shop) await(count int, from string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%d rows in %s", count, from), func() bool { return s.rows(from) == count })
}

func (s *shop) invoiced() []string {
	s.t.Helper()
	return testenv.Column[string](s.t, s.pool, `select order_id || ':' || total from invoice order by n`)
}

// recordPath is the page of the key's first quarantined record.
func (s *shop) recordPath(key string) string {
	s.t.Helper()
	return fmt.Sprint("/quarantine/", testenv.Value[int64](s.t, s.pool, `select min(id) from oncepost.quarantine where key = $1`, []byte(key)))
}

// quarantineMany stores failed records directly, for trials that need more than a worker would quarantine quickly.
func (s *shop) quarantineMany(count int) {
	s.t.Helper()
	s.exec(`insert into oncepost.quarantine (consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms,
			tenant, source, message_id, reason, cause)
		select 'billing', $1, 0, gen_random_uuid(), n, 0, convert_to('bulk-' || n, 'UTF8'), convert_to('{"total": 1, "id": "bulk-' || n || '"}', 'UTF8'), '{}', 0,
			'default', '', 'bulk-m-' || n, 'failed', (array['the warehouse is closed', 'no such customer', 'the price list has expired'])[n % 3 + 1]
		from generate_series(1, $2::integer) n`, s.orders, count)
}
