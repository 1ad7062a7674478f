package main

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestSeekSaysWhatItSkipsOrRepeatsAndMovesARunningWorker(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.refuses("no such position", "consumer", "seek", "--to=latest")
	testenv.Produce(t, s.record("0", "a", `""`))
	stop := s.work()
	s.awaitOffset(1)
	stop()
	later := s.record("3", "a", `""`)
	later.Timestamp = time.Now().Add(30 * time.Minute).Truncate(time.Second)
	testenv.Produce(t, s.record("1", "a", `""`), s.record("2", "a", `""`), later)

	s.refuses("can be 0 to 4", "consumer", "seek", "--to=5", "--yes")
	s.refuses("partition 1", "consumer", "seek", "--to=1", "--partition=1", "--yes")
	s.refuses("up to 3 records would be SKIPPED", "consumer", "seek", "--to=LATEST")
	s.refuses("from offset 1 to 4", "consumer", "seek", "--to=2999-01-01T00:00:00Z")
	s.must("consumer", "seek", "--to", later.Timestamp.Format(time.RFC3339), "--yes")
	s.work()
	s.awaitApplied("0", "3")

	back := s.run("consumer", "seek", "--to=earliest", "--yes", "--json")
	require.Contains(t, back.err, "up to 4 records would be read again")
	require.NotContains(t, back.err, "APPLIED AGAIN")
	require.Equal(t, []admin.Move{{Consumer: "shop", Topic: s.topic, From: 4, To: 0}}, jsonLines[admin.Move](t, back.out))
	s.awaitApplied("0", "3", "1", "2")
	require.Len(t, jsonLines[admin.AuditEntry](t, s.must("audit", "consumer seek", "--json")), 2)
	s.refuses("paused for missing records", "consumer", "accept-gap", "--yes")
	s.refuses("paused by a run of failures", "consumer", "resume")
}

func TestPruneRemovesOnlyWhatHasExpiredAndSeekThenWarns(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("old", "a", `""`))
	stop := s.work()
	s.awaitOffset(1)
	testenv.Produce(t, s.record("new", "a", `""`))
	s.awaitOffset(2)
	stop()
	s.exec(`update oncepost.inbox_batch set received_at = now() - interval '31 days' where offsets[1] = 0`)

	s.refuses("shop: receipts from before", "prune")
	s.must("inspect", "old")
	require.Equal(t, []admin.Pruned{{Receipts: 1}}, jsonLines[admin.Pruned](t, s.must("prune", "--yes", "--json")))
	s.refuses("older than the receipts' retention", "inspect", "old")
	s.must("inspect", "new")
	require.Contains(t, s.must("audit"), "1 receipt")
	s.refuses("the 1 before offset 1 are older than any receipt", "consumer", "seek", "--to=0")
}

func TestPruneFollowsTheRetentionOfAnInboxThatIsNeverRun(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	box, err := inbox.New(s.pool, inbox.Config{Consumer: "shop", Retention: 365 * 24 * time.Hour})
	require.NoError(t, err)
	pay := func() inbox.Outcome {
		return box.Do(t.Context(), inbox.Identity{ID: "a"}, nil, func(context.Context, pgx.Tx) (inbox.Result, error) { return inbox.Result{}, nil }).Outcome
	}
	require.Equal(t, inbox.Applied, pay())
	s.exec(`update oncepost.inbox_batch set received_at = now() - interval '100 days'`)
	s.must("prune", "--yes")
	require.Equal(t, inbox.Replayed, pay())
}
