package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func (s *site) await(condition string) {
	s.t.Helper()
	testenv.Eventually(s.t, condition, func() (met bool) {
		require.NoError(s.t, s.pool.QueryRow(s.t.Context(), `select exists (select from oncepost.consumer_position where `+condition+`)`).Scan(&met))
		return met
	})
}

// ageStall waits for a worker to store the message's stall, and makes it two minutes old.
func (s *site) ageStall(id string) {
	s.t.Helper()
	s.await(`stalled_message_id = '` + id + `'`)
	s.exec(`update oncepost.consumer_position set stalled_since = stalled_since - interval '2 min'`)
}

func TestStatusNamesAMessageThatIsRetriedWithoutLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.unreachable.Store(true)
	testenv.Produce(t, s.record("before", "a", `""`), s.record("stuck", "a", `"rate"`), s.record("after", "b", `""`))
	stop := s.work()
	s.await(`stalled_message_id = 'stuck'`)
	s.must("status", "--check", "--stale=1h")

	s.ageStall("stuck")
	requireStalled := func() {
		t.Helper()
		got := s.run("status", "--check")
		require.Equal(t, 1, got.status)
		require.Regexp(t, `\[partition-stalled\] shop .* `+s.topic+`/0 .*message "stuck" at offset 1: the rates are \\x1b\[1mdown`, got.out)
		_, kinds := s.status("--brokers=")
		require.Equal(t, []string{"partition-stalled"}, kinds)
	}
	requireStalled()

	stop()
	s.exec(`update oncepost.consumer_position set stalled_cause = 'what the last worker said'`)
	stop = s.work()
	s.await(`stalled_cause like '%rates%'`)
	requireStalled()

	stop()
	s.unreachable.Store(false)
	s.work()
	s.awaitApplied("before", "stuck", "after")
	s.must("status", "--check")
	s.await(`stalled_since is null`)
}

func TestAStallEndsWhenItsMessageIsSkipped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.unreachable.Store(true)
	testenv.Produce(t, s.record("first", "a", `"rate"`), s.record("second", "a", `"rate"`))
	s.work()
	s.ageStall("first")
	require.Regexp(t, `stalled for .*message "first"`, s.must("consumer", "show"))
	s.must("consumer", "seek", "--consumer=shop", "--topic", s.topic, "--partition=0", "--to=1", "--yes")
	s.must("status", "--check")
	s.await(`stalled_message_id = 'second' and stalled_since > now() - interval '2 min'`)
}

func TestAStalledReplayIsReportedUntilItsRecordIsDiscarded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("failed", "a", `"poison"`), s.record("stuck", "a", `"rate"`), s.record("last", "a", `""`))
	s.work()
	s.awaitOffset(3)
	s.unreachable.Store(true)
	s.must("quarantine", "discard", "--message-id=failed", "--yes")
	s.ageStall("stuck")
	row := jsonLines[admin.Record](t, s.must("quarantine", "list", "--json", "--message-id=stuck"))[0].ID
	require.Contains(t, s.must("status"), fmt.Sprint("oncepost quarantine show ", row))

	s.must("quarantine", "discard", fmt.Sprint(row), "--yes")
	_, kinds := s.status()
	require.NotContains(t, kinds, "partition-stalled")
	s.awaitApplied("last")
	s.await(`stalled_since is null`)
}
