package faults_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestReplayFromZeroAfterPruningAppliesNothingTwice(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	l.Send(credits("a", 1, 50)...)
	worker := l.Worker(rig.Args("--retention", "1s"))
	l.AwaitConsumed()
	worker.Await("the worker to prune", func() bool { return len(l.Receipts()) == 0 })
	worker.Terminate()

	setGroupOffset(t, l, 0)
	l.Send(credits("a", 51, 51)...)
	worker = l.Worker()
	l.AwaitConsumed()
	requireCredited(t, l, "a", 51)
	worker.Terminate()

	l.Group += "_new" // which Kafka starts from zero too
	l.Send(credits("a", 52, 52)...)
	l.Worker()
	l.AwaitConsumed()
	requireCredited(t, l, "a", 52)
	require.Equal(t, 52, l.Pending())
}

func TestReplayingTwiceAtOnceAndRewindingAppliesOnce(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	l.Exec(`alter table ledger.account add constraint bug check (balance < 2)`)
	l.Send(credits("a", 1, 4)...)
	worker := l.Worker(rig.Args("--max-attempts", "1"))
	l.AwaitConsumed()
	quarantine := l.Quarantine()
	require.Len(t, quarantine, 3)
	require.Equal(t, "failed", quarantine[0].Reason)
	l.Exec(`alter table ledger.account drop constraint bug`)

	// Both commands have found the row by the time that the position is free.
	lock, err := l.Pool.Begin(t.Context())
	require.NoError(t, err)
	defer lock.Rollback(t.Context())
	_, err = lock.Exec(t.Context(), `select from oncepost.consumer_position for update`)
	require.NoError(t, err)
	retry := rig.Args("quarantine", "retry", strconv.FormatInt(quarantine[0].ID, 10))
	first, second := l.Start(rig.OncepostProgram, retry), l.Start(rig.OncepostProgram, retry)
	first.Await("both retries to wait", func() bool {
		return l.Count("pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'") >= 2
	})
	require.NoError(t, lock.Rollback(t.Context()))
	require.Contains(t, []int{first.Wait(), second.Wait()}, 0)
	worker.Await("the replay", func() bool { return len(l.Quarantine()) == 0 })
	worker.Terminate()

	setGroupOffset(t, l, 0)
	l.MustRun(rig.OncepostProgram, "consumer", "seek", "--to", "earliest", "--yes")
	worker = l.Worker(rig.Admin())
	l.Relay()
	require.Equal(t, 4, l.Verify().Applied)
	require.Equal(t, 4, worker.Messages("duplicate"))
}

func TestThreePrunersWorkInShortBatchesBesideLiveTraffic(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, 2)
	workload := openWorkload(l)
	worker := l.Worker()
	l.Relay()
	l.SendAll(workload.Take(100))
	l.AwaitConsumed()
	l.Exec(`
		insert into oncepost.inbox_batch (id, received_at, consumer, refused, results)
		select -b, now() - interval '31 days', 'ledger', array_fill(false, '{1000}'), '{}' from generate_series(1, 1000) b;
		insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash)
		select -(n / 1000 + 1), n % 1000 + 1, 'ledger', 'default', 'old-' || 1000000 + n, '' from generate_series(0, 999999) n;

		create table removal (transaction xid8, backend integer, receipts bigint);
		create function note() returns trigger language plpgsql as $$ begin
			insert into public.removal select pg_current_xact_id(), pg_backend_pid(), count(*) from gone;
			return null;
		end $$;
		create trigger note after delete on oncepost.consumer_inbox referencing old table as gone for each statement execute function note()`)

	var pruners []*rig.Process
	for range 3 {
		pruners = append(pruners, l.Start(rig.OncepostProgram, rig.Args("prune", "--yes")))
	}
	for _, pruner := range pruners {
		worker.Await("a pruner to finish", func() bool {
			l.SendAll(workload.Take(20))
			return !pruner.Running()
		})
		require.Zero(t, pruner.Wait(), pruner.Log())
	}
	worker.Await("the expired receipts to go", func() bool { return l.Count("oncepost.inbox_batch where id < 0") == 0 })

	l.Verify()
	var total, largest, backends int
	require.NoError(t, l.Pool.QueryRow(t.Context(), `
		select sum(receipts), max(receipts), count(distinct backend)
		from (select backend, sum(receipts) as receipts from removal group by transaction, backend) each_one`).Scan(&total, &largest, &backends))
	require.Equal(t, 1_000_000, total)
	require.LessOrEqual(t, largest, 6000)
	require.GreaterOrEqual(t, backends, 3)
	require.Zero(t, l.Count("pg_stat_database where datname = current_database() and deadlocks > 0"))
}
