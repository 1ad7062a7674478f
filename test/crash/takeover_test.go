package crash_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestAnotherWorkerCarriesOnWithDefaultSettings(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, 2)
	workload := l.Load(20, history.Mix{})
	victim := l.Worker(rig.DefaultTimings(), rig.Admin())
	l.Worker(rig.DefaultTimings())
	l.Relay()
	l.AwaitMembers(2)
	l.SendAll(workload.Take(oneBatch))
	l.AwaitConsumed()
	require.Positive(t, victim.Messages("applied"))

	victim.Kill()
	killed := time.Now()
	l.SendAll(workload.Take(oneBatch))
	testenv.Eventually(t, "the survivor to take both partitions", func() bool { return l.Position() == 2*oneBatch })
	t.Logf("the other worker had caught up %.1f s after the kill", time.Since(killed).Seconds())
	l.Verify()
}

func TestAnotherRelayCarriesOnWithDefaultSettings(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	workload := enqueue(l)
	active := l.Relay(rig.DefaultTimings())
	l.AwaitDrained()
	l.Relay(rig.DefaultTimings(), rig.Admin()).AwaitReady()

	active.Kill()
	killed := time.Now()
	l.SendAll(workload.Take(oneBatch))
	l.AwaitDrained()
	t.Logf("the standby had caught up %.1f s after the kill", time.Since(killed).Seconds())
	require.Zero(t, l.Verify().Repeats)
}

func TestFrozenRelayThatWakesSendsAtWorstIdenticalRepeats(t *testing.T) {
	t.Parallel()
	for _, point := range []failpoint.Point{failpoint.RelayBeforeSend, failpoint.RelayAfterAck} {
		t.Run(string(point), func(t *testing.T) {
			t.Parallel()
			l := rig.NewLedger(t)
			workload := enqueue(l)
			sleeper := l.Relay(rig.FreezeAt(point, 1))
			sleeper.AwaitFailpoint()
			standby := l.Relay()
			l.SendAll(workload.Take(oneBatch))
			l.AwaitDrained()

			sleeper.Thaw()
			l.SendAll(workload.Take(oneBatch))
			l.AwaitDrained()
			// Once the sleeper has published again, it has finished whatever it was doing.
			standby.Terminate()
			l.SendAll(workload.Take(oneBatch))
			require.Equal(t, 4*oneBatch, l.Verify().Events)
		})
	}
}

func TestWorkerFrozenPastItsSessionChangesNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	for _, point := range []failpoint.Point{failpoint.AfterReceive, failpoint.AfterOutboxWrite, failpoint.BeforeOffsetCommit} {
		t.Run(string(point), func(t *testing.T) {
			t.Parallel()
			l := rig.NewLedger(t)
			workload := l.Load(4, history.Mix{})
			l.SendAll(workload.Take(oneBatch))
			l.Relay()
			// The database frees a frozen transaction's locks soon after the handler's timeout.
			sleeper := l.Worker(rig.FreezeAt(point, 1), rig.Args("--handler-timeout", "1s"))
			sleeper.AwaitFailpoint()
			successor := l.Worker()
			l.SendAll(workload.Take(oneBatch))
			l.AwaitConsumed()

			sleeper.Thaw()
			testenv.Eventually(t, "the sleeper to join again", func() bool { return len(l.DescribeGroup().Members) == 2 })
			require.EqualValues(t, 2*oneBatch, l.Committed(), "the committed offset must not go back")
			successor.Terminate()
			l.SendAll(workload.Take(oneBatch))
			require.Equal(t, 3*oneBatch, l.Verify().Events)
		})
	}
}

// obstruct makes every change to an account run some PL/pgSQL first. It
// returns a count of those runs, and the way to end them.
func obstruct(t *testing.T, l *rig.Ledger, account, statement string) (runs func() int, remove func()) {
	l.Exec(fmt.Sprintf(`
		create table obstacle as select;
		create sequence obstacle_runs;
		create function obstruct() returns trigger language plpgsql as $$ begin
			if exists (select from obstacle) then
				perform nextval('obstacle_runs');
				%s;
			end if;
			return new;
		end $$;
		create trigger obstruct before update on ledger.account for each row
		when (new.account_id = '%s') execute function obstruct()`, statement, account))
	runs = func() (count int) {
		require.NoError(t, l.Pool.QueryRow(t.Context(), `select coalesce(pg_sequence_last_value('obstacle_runs'), 0)`).Scan(&count))
		return count
	}
	return runs, func() { l.Exec(`delete from obstacle`) }
}

func TestRollingRestartsWhileAPartitionBacksOffLoseNothing(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, 4)
	workload := l.Load(20, history.Mix{Duplicates: 0.1})
	failures, mend := obstruct(t, l, "acc-0", `raise disk_full`)
	l.Send(rig.Command{MessageID: "stuck", AccountID: "acc-0", Delta: 1})
	l.Relay()
	workers := []*rig.Process{l.Worker(), l.Worker()}
	for turn := range 4 {
		l.AwaitMembers(2)
		before, applied := failures(), len(l.Receipts())
		l.SendAll(workload.Take(oneBatch))
		testenv.Eventually(t, "one partition to fail again while others go on", func() bool {
			return failures() > before && len(l.Receipts()) > applied
		})
		workers[turn%2].Terminate()
		workers[turn%2] = l.Worker()
	}
	require.NotContains(t, l.Receipts(), "stuck")
	mend()
	l.Verify()
}
