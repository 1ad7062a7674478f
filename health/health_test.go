package health_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/health"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/relay"
)

func migrated(t *testing.T) (url string, pool *pgxpool.Pool) {
	url = testenv.DatabaseURL(t)
	pool = testenv.Pool(t, url)
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	return url, pool
}

func get(h http.Handler, path string) (int, string) {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code, answer.Body.String()
}

// awaitReadyz also checks that the process counts as alive meanwhile.
func awaitReadyz(t *testing.T, h http.Handler, status int, lines string) (body string) {
	t.Helper()
	defer func() { t.Log(body) }()
	testenv.Eventually(t, "/readyz to say "+lines, func() bool {
		alive, _ := get(h, "/healthz")
		require.Equal(t, http.StatusOK, alive)
		var got int
		got, body = get(h, "/readyz")
		return got == status && regexp.MustCompile(lines).MatchString(body)
	})
	return body
}

func newInbox(t *testing.T, pool *pgxpool.Pool) *inbox.Inbox {
	box, err := inbox.New(pool, inbox.Config{Consumer: "api"})
	require.NoError(t, err)
	return box
}

func TestPausedAndStalledPartitionsAreReportedWithoutFailingOrQuotingAMessage(t *testing.T) {
	t.Parallel()
	_, pool := migrated(t)
	topic := testenv.Topic(t, 4)
	var mended atomic.Bool
	worker, err := consumer.New(pool, consumer.Config{
		Brokers: testenv.Brokers(t), Group: testenv.Name(t, "group"), Name: "billing", Topics: []string{topic},
		Identity: consumer.JSONField("id"), MaxFailures: 1, Logger: testenv.Logger(t),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[struct{ Card string }]) (err error) {
			switch partition := m.Record.Partition; {
			case partition == 1:
				err = consumer.Permanent(errors.New("cannot charge " + m.Value.Card))
			case partition == 2 && !mended.Load():
				err = consumer.Transient(errors.New("no answer about " + m.Value.Card))
			case partition == 3 && !mended.Load():
				_, err = tx.Exec(ctx, fmt.Sprintf(`do $$ begin raise lock_not_available using message = '%s'; end $$`, m.Value.Card))
			}
			return err
		}),
	})
	require.NoError(t, err)
	h := health.Handler(t.Context(), worker)
	testenv.Background(t, worker.Run)
	producer := testenv.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for partition := range int32(4) {
		value := fmt.Appendf(nil, `{"id": "secret-id-%d", "card": "secret-card"}`, partition)
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: partition, Key: []byte("secret-key"), Value: value}).FirstErr())
	}

	const servers, paused = `^postgresql: ok\nkafka: ok\n`, `consumer billing: \S+/1 is paused \(failures\): .+ quarantine retry --all.+\n`
	body := awaitReadyz(t, h, http.StatusOK, servers+paused+
		`consumer billing: \S+/2 is stalled .+ offset 0 .+Transient; mend .+\nconsumer billing: \S+/3 is stalled .+ SQLSTATE 55P03; mend .+\n$`)
	require.NotContains(t, body, "secret")
	states := func() (all []string) {
		for _, p := range worker.Partitions() {
			all = append(all, fmt.Sprintf("%d %s %s next=%d quarantined=%d", p.Partition, p.State, p.Pause, p.NextOffset, p.Quarantined))
		}
		return all
	}
	testenv.Eventually(t, "each partition's state", func() bool {
		return assert.ObjectsAreEqual([]string{"0 running  next=1 quarantined=0", "1 paused failures next=1 quarantined=1",
			"2 stalled  next=0 quarantined=0", "3 stalled  next=0 quarantined=0"}, states())
	})
	require.NotContains(t, fmt.Sprint(worker.Partitions()), "secret")

	mended.Store(true)
	awaitReadyz(t, h, http.StatusOK, servers+paused+`$`)
}

// oneClientAtATime is a hook that, like kprom's, cannot serve two clients.
type oneClientAtATime struct {
	t    *testing.T
	open atomic.Int32
}

func (h *oneClientAtATime) OnNewClient(*kgo.Client)    { assert.EqualValues(h.t, 1, h.open.Add(1)) }
func (h *oneClientAtATime) OnClientClosed(*kgo.Client) { h.open.Add(-1) }

func TestReadinessFollowsEachPartAndEachServer(t *testing.T) {
	t.Parallel()
	url, direct := migrated(t)
	proxy, pool := testenv.ProxiedPool(t, url)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "secret"))
	require.NoError(t, err)
	closeKafka := sync.OnceFunc(cluster.Close)
	t.Cleanup(closeKafka)
	login, logger := kgo.SASL(plain.Auth{User: "u", Pass: "secret"}.AsMechanism()), testenv.Logger(t)
	worker, err := consumer.New(pool, consumer.Config{
		Brokers: cluster.ListenAddrs(), KafkaOptions: []kgo.Opt{login, kgo.WithHooks(&oneClientAtATime{t: t})}, Group: "billing", Topics: []string{"orders"}, Logger: logger,
		Handler: consumer.Handle(consumer.JSON, func(context.Context, pgx.Tx, *consumer.Message[struct{}]) error { return nil }),
	})
	require.NoError(t, err)
	publisher, err := relay.New(pool, relay.Config{Brokers: cluster.ListenAddrs(), KafkaOptions: []kgo.Opt{login}, Logger: logger})
	require.NoError(t, err)
	runner, err := effect.New(pool, effect.Config{Logger: logger, Kinds: []effect.Kind{{Name: "job", Work: func(context.Context, pgx.Tx, effect.Effect) error { return nil }}}})
	require.NoError(t, err)
	ctx, signal := context.WithCancel(t.Context())
	defer signal()
	h := health.Handler(ctx, worker, publisher, runner, newInbox(t, pool))
	const servers = `^postgresql: ok\nkafka: ok\n`

	awaitReadyz(t, h, http.StatusServiceUnavailable, servers+`consumer billing: not running\nrelay: not running\neffect runner: not running\n$`)
	stopWorker, stopRelay := testenv.Background(t, worker.Run), testenv.Background(t, publisher.Run)
	testenv.Background(t, runner.Run)
	awaitReadyz(t, h, http.StatusOK, servers+`$`)

	testenv.Exec(t, direct, `update oncepost.installation set effects_paused_at = now(), effects_paused_for = 'a secret'`)
	require.NotContains(t, awaitReadyz(t, h, http.StatusOK, servers+`effect runner: effects are paused; .+ effect resume.*\n$`), "secret")

	proxy.Refuse(true)
	proxy.CutAll()
	awaitReadyz(t, h, http.StatusServiceUnavailable, `^postgresql: down: .+\nkafka: ok\n`)
	proxy.Refuse(false)
	awaitReadyz(t, h, http.StatusOK, servers)

	stopWorker()
	stopRelay()
	awaitReadyz(t, h, http.StatusServiceUnavailable, servers+`consumer billing: not running\nrelay: not running\n`)
	closeKafka()
	require.NotContains(t, awaitReadyz(t, h, http.StatusServiceUnavailable, `^postgresql: ok\nkafka: down: .+\n`), "secret")

	signal()
	awaitReadyz(t, h, http.StatusServiceUnavailable, `^stopping\n$`)
}

func TestADatabaseThatHangsGetsAnAnswerAndOneConnection(t *testing.T) {
	t.Parallel()
	config, err := pgxpool.ParseConfig("postgres://u:secret@127.0.0.1/d?sslmode=disable")
	require.NoError(t, err)
	var dials atomic.Int32
	config.ConnConfig.DialFunc = func(context.Context, string, string) (net.Conn, error) {
		dials.Add(1)
		<-t.Context().Done() // deaf to its own context, and so for longer than any request
		return nil, net.ErrClosed
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	h := health.Handler(t.Context(), newInbox(t, pool), newInbox(t, pool))

	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() {
			status, body := get(h, "/readyz")
			assert.Equal(t, http.StatusServiceUnavailable, status)
			assert.Regexp(t, `^postgresql: down: .+\n$`, body)
			assert.NotContains(t, body, "secret")
		})
	}
	requests.Wait()

	require.EqualValues(t, 1, dials.Load())
}

func TestABusyPoolIsReadyAndAWrongSchemaIsNot(t *testing.T) {
	t.Parallel()
	_, pool := migrated(t)
	for range pool.Config().MaxConns {
		conn, err := pool.Acquire(t.Context())
		require.NoError(t, err)
		defer conn.Release()
	}
	unmigrated, err := inbox.New(pool, inbox.Config{Consumer: "api", Schema: "other"})
	require.NoError(t, err)

	awaitReadyz(t, health.Handler(t.Context(), newInbox(t, pool)), http.StatusOK, `^postgresql: ok\n$`)
	awaitReadyz(t, health.Handler(t.Context(), newInbox(t, pool), unmigrated), http.StatusServiceUnavailable, `^postgresql: down: .+oncepost migrate --schema other\n$`)
}

func TestHandlerCanBeMountedAnywhereAndRefusesMisuse(t *testing.T) {
	t.Parallel()
	pool, err := pgxpool.New(t.Context(), testenv.DatabaseURL(t))
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	h := health.Handler(t.Context(), newInbox(t, pool))

	for path, want := range map[string]int{"/internal/healthz": http.StatusOK, "/healthz/": http.StatusOK, "/": http.StatusNotFound, "/ready": http.StatusNotFound} {
		status, _ := get(h, path)
		require.Equal(t, want, status, path)
	}
	for message, parts := range map[string][]health.Part{"at least one": nil, "a nil part": {(*effect.Runner)(nil)}, "has no pool": {newInbox(t, nil)}} {
		func() {
			defer func() { require.Contains(t, recover(), message) }()
			health.Handler(t.Context(), parts...)
		}()
	}
}
