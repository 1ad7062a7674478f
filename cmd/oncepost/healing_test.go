package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestStatusTellsHealingFromWhatNeedsAPerson(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("bad", "a", `"poison"`), s.record("behind", "a", `""`))
	stop := s.work()
	s.awaitOffset(2)
	require.Regexp(t, `^Nothing needs attention.\nHealing by itself:\n  \[message-retrying\] shop has 1 failed message being retried.*\n.*\n  \[messages-held\]`,
		s.must("status", "--check"))
	require.Regexp(t, `(?m)^Error +20\S+: cannot swallow \\x1b\[31mthis\n(Error.*\n)*Next try +20`, s.must("quarantine", "show", "1"))
	listed := jsonLines[admin.Record](t, s.must("quarantine", "list", "--json"))
	require.True(t, listed[0].NextRetry.After(listed[0].QuarantinedAt))
	require.Nil(t, listed[1].NextRetry)
	stop()

	s.exec(`update oncepost.quarantine set failed_at = failed_at - interval '16 minutes'`)
	report, kinds := s.status("--brokers=")
	require.Equal(t, []string{"message-retrying", "messages-held"}, kinds)
	require.Empty(t, report.Healing)

	s.exec(`update oncepost.quarantine set retry_at = null`)
	_, kinds = s.status("--brokers=")
	require.Equal(t, []string{"message-failed", "messages-held"}, kinds)
}

// fillQuarantine adds rows for the reason, each with a key of so many bytes.
func (s *site) fillQuarantine(reason string, rows, keyBytes int) {
	s.exec(`
		insert into oncepost.quarantine (consumer, topic, partition, topic_id, "offset", leader_epoch, key, value, headers, timestamp_ms, reason, cause, cause_id)
		select consumer, topic, partition, topic_id, -n, 0, rpad(n::text, $3, 'k')::bytea, repeat('v', 100)::bytea, '{id,1}', 0, $1, 'a cause',
			(select oncepost.cause_id_of('shop', $1, 'a cause'))
		from oncepost.consumer_position, generate_series(1, $2) n`, reason, rows, keyBytes)
}

func TestAListOfRecordsWithLongKeysIsWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.work()
	s.awaitOffset(0)
	s.fillQuarantine("conflict", 11, 1<<20)
	listed := jsonLines[admin.Record](t, s.must("quarantine", "list", "--json"))
	require.Len(t, listed, 11)
	for i, r := range listed {
		require.Len(t, r.Key, 1<<20)
		require.Contains(t, string(r.Key[:3]), fmt.Sprint(i+1))
	}
}
