package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestEraseShowsWhatWouldBeLostAndAsksFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const key = "jane@example.com"
	testenv.Produce(t, s.record("o-1", key, `"order"`), s.record("bad\x1b[2J", key, `"poison"`), s.record("o-2", "max", `"order"`))
	s.work()
	s.awaitOffset(3)

	asked := s.run("erase", "--key", key)
	require.NotZero(t, asked.status)
	require.Regexp(t, `(?s)WOULD BE LOST:\n  quarantine \d+: message bad\\x1b\[2J .*\n  timer expire-o-1: .*Kafka keeps.*`+
		`Erase for good: 1 stored result, 1 quarantined record, 1 timer\..*nothing was changed`, asked.err)
	plan := jsonLines[admin.ErasePlan](t, s.must("erase", "--key", key, "--dry-run", "--yes", "--json"))[0]
	require.Equal(t, admin.EraseCounts{Results: 1, Quarantined: 1, Timers: 1}, plan.Counts)
	s.refuses("say what to erase", "erase", "--yes")
	s.refuses("--key is empty", "erase", "--key", "", "--tenant", "default", "--yes")
	require.Contains(t, s.run("erase", "--key", key+" ", "--dry-run").err, "It must match exactly")

	done := jsonLines[admin.Erased](t, s.must("erase", "--key", key, "--yes", "--reason", key+" asked", "--json"))[0]
	require.True(t, done.Finished)
	require.Equal(t, plan.Counts, done.Counts)
	require.Regexp(t, `(?m)^Result +\(erased\)$`, s.must("inspect", "o-1"))
	require.Regexp(t, `(?m)^Result +noted order$`, s.must("inspect", "o-2"))
	require.Regexp(t, `erase +\[erased\] asked +the key with hash [0-9a-f]{24}: 1 stored result`, s.must("audit"))
	require.NotContains(t, s.must("audit", "--json"), "jane")

	s.exec(`select oncepost.enqueue_effect('refund', 'to max', name => 'max'); update oncepost.effect set state = 'unknown'`)
	s.refuses("run this again later", "erase", "--key", "max", "--yes")
}
