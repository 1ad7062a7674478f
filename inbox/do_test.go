package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
)

var isolations = []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable}

func TestARepeatGetsTheFirstResultAndOtherContentConflicts(t *testing.T) {
	for _, settings := range []string{"", "&pool_max_conns=1&default_query_exec_mode=cache_describe", "&default_query_exec_mode=exec"} {
		b := newBank(t)
		metrics := sdkmetric.NewManualReader()
		box := b.inboxOn(testenv.Pool(t, b.url+settings), inbox.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))})

		first := requireOutcome(t, inbox.Applied, pay(t, box, payment, 30))
		again := requireOutcome(t, inbox.Replayed, pay(t, box, inbox.Identity{Tenant: "default", ID: payment.ID}, 30))
		require.Equal(t, inbox.Result{Value: first.Result.Value, Repeat: true}, again.Result)
		require.Empty(t, requireOutcome(t, inbox.Conflict, pay(t, box, payment, 31)).Result)
		b.requireState(30, 1)

		requireOutcome(t, inbox.Applied, pay(t, box, inbox.Identity{ID: "payment-2"}, 30))
		requireOutcome(t, inbox.Applied, pay(t, box, inbox.Identity{Tenant: "other", ID: payment.ID}, 30))
		requireOutcome(t, inbox.Applied, pay(t, box, inbox.Identity{Source: "/shop", ID: payment.ID}, 30))
		requireOutcome(t, inbox.Applied, pay(t, b.inbox(inbox.Config{Consumer: "audit"}), payment, 30))
		b.requireState(150, 5)
		require.Equal(t, map[string]int64{"applied": 4, "replayed": 1, "conflict": 1, "refused": 0, "rolled_back": 0, "unknown": 0},
			counted(t, metrics, "oncepost.inbox.operations"))
	}
}

func counted(t *testing.T, reader sdkmetric.Reader, name string) map[string]int64 {
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	byOutcome := map[string]int64{}
	for _, metric := range collected.ScopeMetrics[0].Metrics {
		if metric.Name == name {
			for _, point := range metric.Data.(metricdata.Sum[int64]).DataPoints {
				outcome, _ := point.Attributes.Value("outcome")
				byOutcome[outcome.AsString()] = point.Value
			}
		}
	}
	return byOutcome
}

func TestARefusalCommitsItsEventsAndIsFinal(t *testing.T) {
	b := newBank(t)
	box := b.inbox(inbox.Config{})
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	first := box.Do(t.Context(), payment, content(30), func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		return inbox.Result{Value: []byte("no"), Refused: true}, events.Enqueue(ctx, tx, outbox.Event{Type: "Refused", Topic: "events"})
	})
	require.False(t, requireOutcome(t, inbox.Refused, first).Result.Repeat)

	stored := inbox.Result{Value: []byte("no"), Refused: true, Repeat: true}
	require.Equal(t, stored, requireOutcome(t, inbox.Refused, pay(t, box, payment, 30)).Result)
	require.Equal(t, stored, requireOutcome(t, inbox.Refused, box.Lookup(t.Context(), payment)).Result)
	b.requireState(0, 1)
	require.Equal(t, 1, b.number(`select count(*) from oncepost.outbox`))
}

func TestAFailureStoresNothingAndTheRetryApplies(t *testing.T) {
	b := newBank(t)
	box := b.inbox(inbox.Config{Timeout: 3 * time.Second})
	for cause, fail := range map[string]inbox.Func{
		"out of stock": func(context.Context, pgx.Tx) (inbox.Result, error) { return inbox.Result{}, errors.New("out of stock") },
		"panic: oops":  func(context.Context, pgx.Tx) (inbox.Result, error) { panic("oops") },
		"over the limit": func(context.Context, pgx.Tx) (inbox.Result, error) {
			return inbox.Result{Value: make([]byte, 1<<20+1)}, nil
		},
		"oncepost commits": func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) { return inbox.Result{}, tx.Commit(ctx) },
		"must_not_commit": func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			_, err := tx.Exec(ctx, "commit")
			return inbox.Result{}, err
		},
		"timeout of 3s": func(ctx context.Context, _ pgx.Tx) (inbox.Result, error) {
			<-ctx.Done()
			return inbox.Result{}, ctx.Err()
		},
	} {
		report := box.Do(t.Context(), payment, content(30), func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			_, err := credit(30)(ctx, tx)
			require.NoError(t, err)
			return fail(ctx, tx)
		})
		require.ErrorContains(t, requireOutcome(t, inbox.RolledBack, report).Cause, cause)
		b.requireState(0, 0)
	}
	requireOutcome(t, inbox.Applied, pay(t, box, payment, 30))
	b.requireState(30, 1)
}

func TestRacersWaitOnTheUniqueKeyAndApplyOnce(t *testing.T) {
	for _, isolation := range isolations {
		b := newBank(t)
		config := inbox.Config{Isolation: isolation, Wait: 20 * time.Second, Timeout: time.Minute}
		holder, _ := b.hold(payment, 30)
		var racers []<-chan inbox.Report
		for range 4 {
			box := b.inbox(config)
			racers = append(racers, inBackground(func() inbox.Report { return pay(t, box, payment, 30) }))
		}
		b.awaitWaiting("transactionid", len(racers))
		require.NoError(t, holder.Rollback(t.Context()))

		outcomes, results := map[inbox.Outcome]int{}, map[string]bool{}
		for _, racer := range racers {
			report := <-racer
			outcomes[report.Outcome]++
			results[string(report.Result.Value)] = true
		}
		require.Equal(t, map[inbox.Outcome]int{inbox.Applied: 1, inbox.Replayed: 3}, outcomes, isolation)
		require.Len(t, results, 1)
		b.requireState(30, 1)
	}
}

func TestASerializationFailureIsRetried(t *testing.T) {
	b := newBank(t)
	runs := 0
	report := b.inbox(inbox.Config{Isolation: pgx.Serializable}).Do(t.Context(), payment, content(30),
		func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			if runs++; runs == 1 {
				b.exec(`update account set balance = balance + 5`)
			}
			return credit(30)(ctx, tx)
		})
	requireOutcome(t, inbox.Applied, report)
	require.Equal(t, 2, runs)
	b.requireState(35, 1)
}

func TestAStormForOneKeyLeavesThePoolToOthers(t *testing.T) {
	b := newBank(t)
	box := b.inboxOn(testenv.Pool(t, b.url+"&pool_max_conns=4"), inbox.Config{Wait: time.Minute, Timeout: 2 * time.Minute})
	holder, _ := b.hold(payment, 30)
	var storm []<-chan inbox.Report
	for range 40 {
		storm = append(storm, inBackground(func() inbox.Report { return pay(t, box, payment, 30) }))
	}
	b.awaitWaiting("transactionid", 2)
	for i := range 10 {
		requireOutcome(t, inbox.Applied, pay(t, box, inbox.Identity{ID: fmt.Sprint("other-", i)}, 1))
	}
	require.NoError(t, holder.Commit(t.Context()))
	for _, caller := range storm {
		requireOutcome(t, inbox.Replayed, <-caller)
	}
	b.requireState(10, 11)
}

func TestGivingUpOnAKeyOrAConnectionIsUnknownNotFailure(t *testing.T) {
	b := newBank(t)
	pool := testenv.Pool(t, b.url+"&pool_max_conns=1")
	box := b.inboxOn(pool, inbox.Config{Wait: 200 * time.Millisecond})
	holder, _ := b.hold(payment, 30)
	requireOutcome(t, inbox.Unknown, pay(t, box, payment, 30))
	require.ErrorIs(t, requireOutcome(t, inbox.Unknown, b.inbox(inbox.Config{}).Lookup(t.Context(), payment)).Cause, inbox.ErrNoReceipt)
	require.NoError(t, holder.Commit(t.Context()))
	requireOutcome(t, inbox.Replayed, b.inbox(inbox.Config{}).Lookup(t.Context(), payment))

	only, err := pool.Acquire(t.Context())
	require.NoError(t, err)
	defer only.Release()
	requireOutcome(t, inbox.Unknown, pay(t, box, payment, 30))
	b.requireState(0, 1)
}

func TestAnIdentityIsStoredAsSentOrRefusedWithItsCause(t *testing.T) {
	b := newBank(t)
	box := b.inbox(inbox.Config{})
	for id, cause := range map[inbox.Identity]string{
		{}:                              "empty",
		{ID: "a\x00"}:                   "NUL",
		{ID: "\xff"}:                    "UTF-8",
		{ID: strings.Repeat("x", 1025)}: "limit of 1024",
		{ID: "a", Tenant: strings.Repeat("x", 256)}: "limit of 255",
	} {
		report := requireOutcome(t, inbox.RolledBack, pay(t, box, id, 1))
		require.ErrorIs(t, report.Cause, inbox.ErrInvalid)
		require.ErrorContains(t, report.Cause, cause)
	}
	for _, id := range []string{"a", "A", "a ", "'); drop table account; --", strings.Repeat("é", 512)} {
		requireOutcome(t, inbox.Applied, pay(t, box, inbox.Identity{ID: id}, 1))
	}
	b.requireState(5, 5)
}

func TestAnUnmigratedDatabaseIsNamedWithItsRemedy(t *testing.T) {
	box := newBank(t).inbox(inbox.Config{Schema: "elsewhere"})
	require.ErrorContains(t, pay(t, box, payment, 30).Cause, "oncepost migrate --schema elsewhere")
	require.ErrorContains(t, box.Run(t.Context()), "oncepost migrate --schema elsewhere")
}

func TestNewRefusesSettingsThatCannotWork(t *testing.T) {
	for cause, config := range map[string]inbox.Config{
		"Consumer is empty": {},
		"must be below":     {Consumer: "a", Wait: time.Minute},
		"negative":          {Consumer: "a", Retention: -1},
		"Isolation":         {Consumer: "a", Isolation: "snapshot"},
		"schema":            {Consumer: "a", Schema: "a b"},
	} {
		_, err := inbox.New(nil, config)
		require.ErrorContains(t, err, cause)
	}
}

func TestRunPrunesOnlyThisConsumersExpiredReceipts(t *testing.T) {
	b := newBank(t)
	box := b.inbox(inbox.Config{Retention: time.Hour})
	recent := inbox.Identity{ID: "recent"}
	requireOutcome(t, inbox.Applied, pay(t, box, payment, 30))
	requireOutcome(t, inbox.Applied, pay(t, b.inbox(inbox.Config{Consumer: "audit"}), payment, 30))
	b.exec(`update oncepost.inbox_batch set received_at = now() - interval '2 hours'`)
	requireOutcome(t, inbox.Applied, pay(t, box, recent, 30))

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- box.Run(ctx) }()
	testenv.Eventually(t, "a receipt is pruned", func() bool { return b.number(`select count(*) from oncepost.consumer_inbox`) < 3 })
	stop()
	require.NoError(t, <-ended)
	b.requireState(90, 2)
	requireOutcome(t, inbox.Replayed, pay(t, box, recent, 30))
	require.ErrorIs(t, box.Lookup(t.Context(), payment).Cause, inbox.ErrNoReceipt)
}
