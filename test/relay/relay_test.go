// Package relay_test runs `oncepost relay` and `oncepost outbox` as real processes.
package relay_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

type service struct {
	*rig.Rig
	t       *testing.T
	pool    *pgxpool.Pool
	cluster testenv.Cluster
}

func newService(t *testing.T, cluster testenv.Cluster) *service {
	t.Helper()
	url := testenv.DatabaseURL(t)
	s := &service{
		Rig: rig.New(t, "DATABASE_URL="+url, "KAFKA_BROKERS="+strings.Join(cluster, ",")),
		t:   t, pool: testenv.Pool(t, url), cluster: cluster,
	}
	s.MustRun(rig.OncepostProgram, "migrate")
	return s
}

func (s *service) relay(options ...rig.Option) *rig.Process {
	return s.Start(rig.OncepostProgram, append([]rig.Option{rig.Args("relay", "--lease", rig.Lease)}, options...)...)
}

// enqueue adds events of one key, whose values are first to last.
func (s *service) enqueue(topic string, first, last int) {
	s.exec(`select oncepost.enqueue($1, 'Counted', 'k', i::text) from generate_series($2::int, $3::int) i`, topic, first, last)
}

func (s *service) exec(statement string, arguments ...any) {
	s.t.Helper()
	testenv.Exec(s.t, s.pool, statement, arguments...)
}

func (s *service) count(from string) int {
	s.t.Helper()
	return testenv.Value[int](s.t, s.pool, `select count(*) from oncepost.`+from)
}

func (s *service) await(n int, from string) {
	s.t.Helper()
	testenv.Eventually(s.t, strconv.Itoa(n)+" rows in "+from, func() bool { return s.count(from) == n })
}

// values reads the topic as a read_committed reader does, up to and including the value last.
func (s *service) values(topic string, last int) (values []string) {
	s.t.Helper()
	testenv.Eventually(s.t, "event "+strconv.Itoa(last), func() bool {
		values = nil
		for _, record := range s.cluster.ConsumeAll(s.t, topic) {
			values = append(values, string(record.Value))
		}
		return len(values) > 0 && values[len(values)-1] == strconv.Itoa(last)
	})
	return values
}

func upTo(last int) (values []string) {
	for i := range last {
		values = append(values, strconv.Itoa(i+1))
	}
	return values
}

func TestOperatorListsRetriesAndDiscardsHeldEvents(t *testing.T) {
	t.Parallel()
	s, topic, missing := newService(t, testenv.Brokers(t)), testenv.Topic(t, 1, "max.message.bytes=2000"), testenv.Name(t, "missing")
	outbox := func(args ...string) rig.Result {
		return s.Run(rig.OncepostProgram, rig.Args("outbox"), rig.Args(args...))
	}
	s.exec(`select oncepost.enqueue($1, 'T', 'k', string_agg(gen_random_uuid()::text, ''), id => E'big\x1b[2J') from generate_series(1, 500)`, topic)
	s.enqueue(topic, 1, 3)
	s.relay()
	s.await(4, "outbox where held")
	s.enqueue(missing, 1, 10_005)
	s.await(10_009, "outbox where held")

	listed := outbox("list").Stdout
	for _, text := range []string{`big\x1b[2J`, "max.message.bytes", missing, "10005", "create it"} {
		require.Contains(t, listed, text)
	}
	require.Equal(t, 1, strings.Count(outbox("list", "--json", "--topic", topic).Stdout, `"events":4`))
	require.Contains(t, outbox("retry").Stderr, "--all")
	require.Contains(t, outbox("retry", "--all").Stdout, ": 2.")
	require.Contains(t, outbox("discard", "9", "--yes").Stderr, "no hold 9")
	require.NotZero(t, outbox("discard", "1").ExitCode, "it must ask first")
	require.Equal(t, 10_009, s.count("outbox"))

	require.Zero(t, outbox("discard", "1", "--yes", "--reason", "junk").ExitCode)
	require.Equal(t, upTo(3), s.values(topic, 3))
	require.Contains(t, outbox("discard", "2", "--all-events", "--yes", "--reason", "junk").Stdout, "10005")
	s.await(0, "outbox_hold")
	require.Zero(t, s.count("outbox"))
	require.Equal(t, 3, s.count("audit where action = 'outbox discard' and reason = 'junk'"))
}
