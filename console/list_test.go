package console_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// Each table's rows are made in one statement, so that they tie on their times.
func TestEveryListGivesEachItemOnceAcrossItsPages(t *testing.T) {
	t.Parallel()
	s := newSite(t, newDatabase(t), console.Config{})
	const items, each = 7, ` from generate_series(1, 7) n`
	s.quarantine(items)
	s.exec(`insert into oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset)
		select 'wide', 't', n, gen_random_uuid(), 'g', 0, 0` + each + `;
		insert into oncepost.effect (key, kind, state) select 'e-' || n, 'k', (array['pending', 'unknown'])[n % 2 + 1]` + each + `;
		insert into oncepost.timer (due_at, scheduled_at, name, id, type, topic) select now(), now(), 't-' || n, n, 'T', 't'` + each + `;
		insert into oncepost.outbox_hold (topic, scope, reason) select 't', 'event', 'no'` + each + `;
		insert into oncepost.outbox (id, type, topic, held, hold) select n, 'T', 'held', true, n` + each + `;
		insert into oncepost.outbox (id, type, topic) select n, 'T', 'pending'` + each + `;
		insert into oncepost.audit (actor, action, subject, reason) select 'a', 'prune', n, ''` + each + `;
		insert into oncepost.console_repair (id, request, kind, actor, reason) select n, '', 'prune', 'a', ''` + each)

	for path, count := range map[string]int{
		"/quarantine?": items, "/consumers?consumer=wide": items, "/effects?": items, "/effects?state=unknown": 4, "/timers?": items, "/outbox/holds?": items,
		"/outbox/events?": 2 * items, "/outbox/events?held=false": items, "/outbox/events?hold=2": 1, "/audit?": items, "/repairs?": items,
	} {
		whole, pages := list[json.RawMessage](s, reader, path)
		require.Len(t, whole, count, path)
		require.Equal(t, 1, pages, path)
		paged, pages := list[json.RawMessage](s, reader, path+"&limit=2")
		require.Equal(t, whole, paged, path)
		require.Equal(t, (count+1)/2, pages, path)
	}

	s.quarantine(600)
	require.Len(t, decode[struct{ Items []any }](t, s.get(reader, "/quarantine?limit=100000")).Items, 500)
}

func TestStoredBytesComeBackExactlyAndStayOutOfLists(t *testing.T) {
	t.Parallel()
	s := newSite(t, newDatabase(t), console.Config{})
	s.quarantine(3)
	const script = "<script>alert(1)</script>"
	value := slices.Concat([]byte(script), bytes.Repeat([]byte{0xff, 0}, 5<<20))
	s.exec(`update oncepost.quarantine set value = $1, key = $2, headers = array[$2::bytea, null], cause = $3, message_id = $3`, value, value[:30], script)

	shown := s.get(support, "/quarantine/1")
	require.True(t, bytes.Equal(value, decode[struct {
		Value []byte `json:"value_base64"`
	}](t, shown).Value))
	require.False(t, bytes.ContainsRune([]byte(shown), '<'))
	require.Less(t, len(s.get(support, "/quarantine")), 2000)

	// A key can be as long as a value, and then ends its page.
	s.exec(`update oncepost.quarantine set key = $1`, value[:1<<20])
	records, pages := list[struct{ ID int }](s, reader, "/quarantine?")
	require.Len(t, records, 3)
	require.Equal(t, 3, pages)
}

func TestAReadThatWaitsOnALockTimesOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, newDatabase(t), console.Config{QueryTimeout: 100 * time.Millisecond})
	blocker, err := s.pool.Begin(t.Context())
	require.NoError(t, err)
	defer blocker.Rollback(context.Background())
	_, err = blocker.Exec(t.Context(), `lock oncepost.audit`)
	require.NoError(t, err)
	s.refuses(http.StatusServiceUnavailable, "no answer within 100ms", reader, http.MethodGet, "/audit", "")
}

// The reads have less time than a request to a silent broker takes to fail.
func TestItGoesOnWhileKafkaIsSilent(t *testing.T) {
	t.Parallel()
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	s := newSite(t, newDatabase(t), console.Config{Brokers: []string{silent.Addr().String()}, QueryTimeout: 4900 * time.Millisecond})
	s.quarantine(1)

	s.refuses(http.StatusServiceUnavailable, "no answer from Kafka", repairer, post, "/consumers/bulk/seek/plan", `{"to": "latest"}`)
	require.Regexp(t, `"kafka-down".*"lag":null`, s.get(reader, "/status"))
	require.Contains(t, s.get(reader, "/consumers"), `"consumer":"bulk"`)
	require.Contains(t, s.get(reader, "/doctor"), `"check":"brokers","level":"fail"`)
	s.must(repairer, post, "/quarantine/1/discard", `{"reason": "a test"}`)
	require.Equal(t, []string{"repairer"}, testenv.Column[string](t, s.pool, `select actor from oncepost.audit`))
}
