package inbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestALostCommitReplyIsSettledAndCreditsOnce(t *testing.T) {
	for _, isolation := range isolations {
		b := newBank(t)
		metrics := sdkmetric.NewManualReader()
		box, proxy := b.proxied(inbox.Config{Isolation: isolation, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))})
		fault := proxy.LoseCommitReply("update account")

		first := requireOutcome(t, inbox.Applied, pay(t, box, payment, 30))
		require.True(t, fault.Fired())
		require.Equal(t, map[string]int64{"": 1}, counted(t, metrics, "oncepost.inbox.unknown_commits"))
		b.requireState(30, 1)

		require.Equal(t, first.Result.Value, requireOutcome(t, inbox.Replayed, pay(t, box, payment, 30)).Result.Value)
		requireOutcome(t, inbox.Conflict, pay(t, box, payment, 31))
		b.requireState(30, 1)
	}
}

func TestACommitThatNeverArrivedIsDoneAgain(t *testing.T) {
	b := newBank(t)
	box, proxy := b.proxied(inbox.Config{})
	cut, terminated := proxy.CutBeforeCommit("update account"), proxy.TerminateBeforeCommit("update account")
	first := requireOutcome(t, inbox.Applied, pay(t, box, payment, 30))
	require.True(t, cut.Fired())
	require.True(t, terminated.Fired())
	b.requireState(30, 1)
	require.Equal(t, first.Result.Value, box.Lookup(t.Context(), payment).Result.Value)
}

func TestWithThePrimaryUnreachableTheOutcomeStaysUnknown(t *testing.T) {
	b := newBank(t)
	box, proxy := b.proxied(inbox.Config{Wait: time.Second})
	fault := proxy.LoseCommitReply("update account")
	report := box.Do(t.Context(), payment, content(30), func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		proxy.Refuse(true)
		return credit(30)(ctx, tx)
	})
	require.True(t, fault.Fired())
	requireOutcome(t, inbox.Unknown, report)
	require.Equal(t, payment, report.Identity)
	require.Empty(t, report.Result)
	require.ErrorContains(t, report.Cause, "settling it failed")
	b.requireState(30, 1)

	// This call writes nothing, but "rolled back" would be false of the operation.
	requireOutcome(t, inbox.Unknown, pay(t, box, payment, 30))
	require.NotErrorIs(t, requireOutcome(t, inbox.Unknown, box.Lookup(t.Context(), payment)).Cause, inbox.ErrNoReceipt)

	proxy.Refuse(false)
	requireOutcome(t, inbox.Replayed, pay(t, b.inbox(inbox.Config{}), payment, 30))
	b.requireState(30, 1)
}

func TestSettlingGoesOnUntilTheCallersDeadline(t *testing.T) {
	b := newBank(t)
	const wait = time.Second
	box, proxy := b.proxied(inbox.Config{Wait: wait})
	fault := proxy.LoseCommitReply("update account")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	settled := inBackground(func() inbox.Report {
		return box.Do(ctx, payment, content(30), func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			proxy.Refuse(true)
			return credit(30)(ctx, tx)
		})
	})
	<-fault.Done()
	// A call with no deadline gives up after Wait, so by its end the outage has outlasted that.
	for range 2 {
		requireOutcome(t, inbox.Unknown, pay(t, box, inbox.Identity{ID: "other"}, 1))
	}
	proxy.Refuse(false)
	requireOutcome(t, inbox.Applied, <-settled)
	b.requireState(30, 1)
}

func TestAPlainReplayCommitsNothing(t *testing.T) {
	b := newBank(t)
	box, proxy := b.proxied(inbox.Config{})
	requireOutcome(t, inbox.Applied, pay(t, box, payment, 30))
	requireOutcome(t, inbox.Replayed, pay(t, box, payment, 30))
	require.Zero(t, b.number(`select xmax::text::int from oncepost.consumer_inbox`), "the receipt was locked")
	fault := proxy.LoseCommitReply("consumer_inbox")
	requireOutcome(t, inbox.Replayed, pay(t, box, payment, 30))
	require.False(t, fault.Fired())
}

func TestNoAnswerRunsAheadOfASynchronousStandby(t *testing.T) {
	primary, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, primary.Close()) })
	b := bankAt(t, primary.URL())
	standby, err := primary.Standby(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, standby.Close()) })
	require.NoError(t, primary.Stop())
	primary.Settings = append(primary.Settings, "synchronous_standby_names=*")
	require.NoError(t, primary.Start(t.Context()))
	b.pool.Reset()
	box := b.inbox(inbox.Config{Wait: time.Minute, Timeout: 2 * time.Minute})

	// The standby is down. Ending the wait for it leaves a commit that is visible here alone.
	settling := inBackground(func() inbox.Report { return pay(t, box, payment, 30) })
	b.awaitWaiting("SyncRep", 1)
	b.exec(`select pg_terminate_backend(pid, 30000) from pg_stat_activity where wait_event = 'SyncRep'`)
	b.requireState(30, 1)
	b.awaitWaiting("SyncRep", 1)

	repeat := inBackground(func() inbox.Report { return pay(t, box, payment, 30) })
	lookup := inBackground(func() inbox.Report { return box.Lookup(context.WithoutCancel(t.Context()), payment) })
	tx, claim := b.hold(payment, 30)
	require.False(t, claim.New)
	committed := make(chan error, 1)
	go func() { committed <- tx.Commit(t.Context()) }()
	b.awaitWaiting("SyncRep", 4)

	require.NoError(t, standby.Start(t.Context()))
	requireOutcome(t, inbox.Applied, <-settling)
	requireOutcome(t, inbox.Replayed, <-repeat)
	requireOutcome(t, inbox.Replayed, <-lookup)
	require.NoError(t, <-committed)

	// Even with the receipt in view, a replica settles nothing.
	replica := &bank{t: t, pool: testenv.Pool(t, standby.URL())}
	testenv.Eventually(t, "the standby has the receipt", func() bool { return replica.number(`select count(*) from oncepost.consumer_inbox`) == 1 })
	onReplica := replica.inbox(inbox.Config{Wait: 2 * time.Second})
	require.ErrorContains(t, requireOutcome(t, inbox.Unknown, onReplica.Lookup(t.Context(), payment)).Cause, "read-only")
	requireOutcome(t, inbox.Unknown, pay(t, onReplica, payment, 30))
}
