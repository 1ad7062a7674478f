package relay_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// smallLimit is a topic setting that tooBig's values break.
const smallLimit = "max.message.bytes=20000"

type fixture struct {
	t             testing.TB
	url           string
	pool          *pgxpool.Pool
	schema        pg.Schema
	outbox        *outbox.Outbox
	queue         *outboxstore.Queue
	transactional bool
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	f := &fixture{t: t, url: testenv.DatabaseURL(t)}
	f.pool = testenv.Pool(t, f.url)
	require.NoError(t, migrations.Apply(t.Context(), f.pool, ""))
	var err error
	f.outbox, err = outbox.New(outbox.Config{MaxEventBytes: 4 << 20})
	require.NoError(t, err)
	f.schema, err = pg.ParseSchema("")
	require.NoError(t, err)
	f.queue = outboxstore.New(f.pool, f.schema)
	return f
}

// inBothModes runs a test with plain relays and with transactional ones.
func inBothModes(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	for name, transactional := range map[string]bool{"plain": false, "transactional": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.transactional = transactional
			test(t, f)
		})
	}
}

// start runs a relay until stop is called or the test ends.
func (f *fixture) start(config relay.Config) (stop func()) { return f.startOn(f.pool, config) }

func (f *fixture) startOn(pool *pgxpool.Pool, config relay.Config) (stop func()) {
	f.t.Helper()
	if config.Brokers == nil {
		config.Brokers = testenv.Brokers(f.t)
	}
	if config.Logger == nil {
		config.Logger = testenv.Logger(f.t)
	}
	config.Transactional = f.transactional
	r, err := relay.New(pool, config)
	require.NoError(f.t, err)
	return testenv.Background(f.t, r.Run)
}

func (f *fixture) enqueue(events ...outbox.Event) {
	f.t.Helper()
	require.NoError(f.t, f.open(events...).Commit(f.t.Context()))
}

// open enqueues events in a transaction that it leaves open.
func (f *fixture) open(events ...outbox.Event) pgx.Tx {
	f.t.Helper()
	tx, err := f.pool.Begin(f.t.Context())
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	require.NoError(f.t, f.outbox.Enqueue(f.t.Context(), tx, events...))
	return tx
}

// fill enqueues n events of about size bytes, spread over 10,000 keys.
func (f *fixture) fill(topic string, n, size int) {
	f.exec(`insert into oncepost.outbox (id, type, topic, key, value)
		select gen_random_uuid(), 'Tested', $1, convert_to('key-' || i % 10000, 'UTF8'), convert_to(rpad(i || ' ', $3, md5(i::text)), 'UTF8')
		from generate_series(1, $2::int) i`, topic, n, size)
}

func (f *fixture) exec(statement string, arguments ...any) {
	f.t.Helper()
	_, err := f.pool.Exec(f.t.Context(), statement, arguments...)
	require.NoError(f.t, err)
}

func (f *fixture) count(query string, arguments ...any) (n int) {
	f.t.Helper()
	require.NoError(f.t, f.pool.QueryRow(f.t.Context(), query, arguments...).Scan(&n))
	return n
}

func (f *fixture) delivered() int {
	return f.count(`select coalesce(sum(cardinality(event_ids)), 0) from oncepost.outbox_delivery`)
}

func (f *fixture) status() outboxstore.Status {
	f.t.Helper()
	status, err := f.queue.Status(f.t.Context())
	require.NoError(f.t, err)
	return status
}

// settle waits until nothing is pending and exactly this many events are held.
func (f *fixture) settle(held int64) {
	f.t.Helper()
	testenv.Eventually(f.t, fmt.Sprintf("an outbox of just %d held events", held), func() bool {
		status := f.status()
		return status.Pending == 0 && status.Held == held && (held > 0 || status.Holds == 0)
	})
}

func (f *fixture) awaitActive(name string) {
	f.t.Helper()
	testenv.Eventually(f.t, "the lease to be with "+name, func() bool {
		active := f.status().Relay
		return active != nil && active.Name == name
	})
}

func (f *fixture) holds() []outboxstore.Hold {
	f.t.Helper()
	holds, err := f.queue.Holds(f.t.Context(), outboxstore.HoldFilter{}, 1000)
	require.NoError(f.t, err)
	return holds
}

func event(topic, key, id string) outbox.Event {
	return outbox.Event{ID: id, Type: "Tested", Topic: topic, Key: []byte(key), Value: []byte(id)}
}

func tooBig(e outbox.Event) outbox.Event { return withRandomValue(e, 30_000) }

func withRandomValue(e outbox.Event, size int) outbox.Event {
	e.Value = make([]byte, size)
	_, _ = rand.Read(e.Value)
	return e
}

// numbered returns one key's events, whose IDs are first to last.
func numbered(topic, key string, first, last int) (events []outbox.Event) {
	for _, id := range numbers(first, last) {
		events = append(events, event(topic, key, id))
	}
	return events
}

func numbers(first, last int) (ids []string) {
	for i := first; i <= last; i++ {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids
}

func header(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

func ids(records []*kgo.Record) (ids []string) {
	for _, record := range records {
		ids = append(ids, header(record, "ce_id"))
	}
	return ids
}

func idsByKey(records []*kgo.Record) map[string][]string {
	byKey := map[string][]string{}
	for _, record := range records {
		byKey[string(record.Key)] = append(byKey[string(record.Key)], header(record, "ce_id"))
	}
	return byKey
}

func firstAppearances(ids []string) (first []string) {
	seen := map[string]bool{}
	for _, id := range ids {
		if !seen[id] {
			seen[id], first = true, append(first, id)
		}
	}
	return first
}

// published waits until a read_committed reader can see all that was written, and returns it.
func published(t testing.TB, topic string) []*kgo.Record {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(testenv.Brokers(t)...))
	require.NoError(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	testenv.Eventually(t, "the end of all transactions on "+topic, func() bool {
		ends, err := admin.ListEndOffsets(t.Context(), topic)
		require.NoError(t, err)
		stable, err := admin.ListCommittedOffsets(t.Context(), topic)
		require.NoError(t, err)
		for partition, end := range ends[topic] {
			if stable[topic][partition].Offset < end.Offset {
				return false
			}
		}
		return true
	})
	return testenv.ConsumeAll(t, topic)
}

func raiseLimit(t testing.TB, topic string) {
	t.Helper()
	responses, err := kadm.NewClient(testenv.Client(t)).AlterTopicConfigs(t.Context(),
		[]kadm.AlterConfig{{Name: "max.message.bytes", Value: new("5000000")}}, topic)
	require.NoError(t, err)
	require.NoError(t, responses[0].Err)
}

func createTopic(t testing.TB, topic string, partitions int32, configs ...string) {
	t.Helper()
	testenv.Cluster(testenv.Brokers(t)).CreateTopic(t, topic, partitions, configs...)
	admin := kadm.NewClient(testenv.Client(t))
	t.Cleanup(func() { _, _ = admin.DeleteTopic(context.Background(), topic) })
}

// requireFilledInOrder checks that each key's events from fill arrived once and in order.
func requireFilledInOrder(t testing.TB, records []*kgo.Record) {
	t.Helper()
	last := map[string]int{}
	for _, record := range records {
		number, _, _ := strings.Cut(string(record.Value), " ")
		n, err := strconv.Atoi(number)
		require.NoError(t, err)
		require.Greater(t, n, last[string(record.Key)], "key %s", record.Key)
		last[string(record.Key)] = n
	}
}
