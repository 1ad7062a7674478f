//go:build long

package relay_test

import (
	"context"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const statedMB = 150

// requireStatedMemory checks the process's peak so far.
func requireStatedMemory(t *testing.T, relay *rig.Process) {
	t.Helper()
	status, err := os.ReadFile("/proc/" + strconv.Itoa(relay.PID()) + "/status")
	require.NoError(t, err)
	peakKB, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	t.Logf("peak: %d MB", peakKB*1024/1e6)
	require.Less(t, peakKB*1024, int(statedMB*1e6))
}

func TestTwoHundredTopicsFitTheStatedMemory(t *testing.T) {
	const events = 40_000
	cluster, prefix := testenv.Cluster(testenv.Brokers(t)), testenv.Name(t, "many")+"-"
	topics := make([]string, 200)
	for i := range topics {
		topics[i] = prefix + strconv.Itoa(i)
	}
	admin := kadm.NewClient(cluster.Client(t))
	created, err := admin.CreateTopics(t.Context(), 1, -1, nil, topics...)
	require.NoError(t, err)
	require.NoError(t, created.Error())
	t.Cleanup(func() { _, _ = admin.DeleteTopics(context.Background(), topics...) })

	for _, mode := range []rig.Option{rig.Args(), transactional} {
		s := newService(t, cluster)
		s.exec(`insert into oncepost.outbox (id, type, topic, key, value)
			select i, 'T', $1 || i % 200, int4send(i), convert_to(repeat(md5(i::text), 30), 'UTF8') from generate_series(1, $2::int) i`, prefix, events)
		relay := s.relay(mode)
		s.await(0, "outbox")
		require.Equal(t, events, s.count("outbox_delivery, unnest(event_ids)"))
		requireStatedMemory(t, relay)
		relay.Terminate()
	}
}

// The incompressible case is the archive's worst. The others are small in the database, where they are compressed.
func TestMemoryDoesNotFollowWhatAWriterEnqueues(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		events, held   int
		value, headers string
	}{
		"many small headers":    {40, 0, `null`, `array_fill('h'::bytea, array[150000])`},
		"large headers":         {300, 0, `null`, `array['h', convert_to(repeat('x', 900000), 'UTF8')]`},
		"large events":          {40, 0, `convert_to(repeat('x', 4000000), 'UTF8')`, `null`},
		"incompressible events": {40, 0, `(select string_agg(sha256(int4send(n)), '') from generate_series(1, 62000) n)`, `null`},
		"too large to send":     {1, 1, `convert_to(repeat('x', 160000000), 'UTF8')`, `null`},
	} {
		t.Run(name, func(t *testing.T) {
			s, topic := newService(t, testenv.Brokers(t)), testenv.Topic(t, 1, "max.message.bytes=5000000")
			s.exec(`insert into oncepost.outbox (id, type, topic, key, value, headers)
				select i, 'T', $1, 'k', `+c.value+`, `+c.headers+` from generate_series(1, $2::int) i`, topic, c.events)
			s.exec(`select oncepost.enqueue($1, 'T', 'another key', 'v')`, topic)
			relay := s.relay()
			s.await(0, "outbox where not held")
			require.Equal(t, c.held, s.count("outbox"))
			requireStatedMemory(t, relay)
		})
	}
}
