package effect_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/identity"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
	"github.com/oncepost/oncepost/test/kit"
)

func (f *fixture) cancel(nameOrKey string) effect.Cancellation {
	return f.cancelWith(f.queue, nameOrKey)
}

func (f *fixture) cancelWith(queue *effect.Queue, nameOrKey string) (got effect.Cancellation) {
	f.t.Helper()
	require.NoError(f.t, f.transact(func(ctx context.Context, tx pgx.Tx) (err error) {
		got, err = queue.Cancel(ctx, tx, nameOrKey)
		return err
	}))
	return got
}

// beginCancel leaves the cancel's transaction open.
func (f *fixture) beginCancel(key string, want effect.Cancellation) pgx.Tx {
	tx, err := f.pool.Begin(f.t.Context())
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	got, err := f.queue.Cancel(f.t.Context(), tx, key)
	require.NoError(f.t, err)
	require.Equal(f.t, want, got)
	return tx
}

// request runs code as the handler of a tenant's request.
func (f *fixture) request(tenant, key string, code func(context.Context, pgx.Tx) error) {
	f.t.Helper()
	requests, err := inbox.New(f.pool, inbox.Config{Consumer: "shop"})
	require.NoError(f.t, err)
	report := requests.Do(f.t.Context(), inbox.Identity{Tenant: tenant, ID: key}, nil, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		return inbox.Result{}, code(ctx, tx)
	})
	require.NoError(f.t, report.Cause)
}

func (f *fixture) awaitLockWait() {
	testenv.Eventually(f.t, "a statement waits for a lock", func() bool {
		return len(f.strings(`select query from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`)) > 0
	})
}

func named(name, destination string, wait time.Duration) effect.Effect {
	e := payout("", destination)
	e.Name, e.After = name, wait
	return e
}

func TestACancelStopsAnEffectOnlyIfItCommits(t *testing.T) {
	f := newFixture(t, neither)
	f.pay("committed")
	f.pay("rolled-back")
	committed, rolledBack := f.beginCancel("committed", effect.Stopped), f.beginCancel("rolled-back", effect.Stopped)
	f.run()
	f.pay("marker")
	f.requirePaidOnce("marker")
	require.Len(t, f.provider.Charges(), 1)

	require.NoError(t, committed.Commit(t.Context()))
	require.NoError(t, rolledBack.Rollback(t.Context()))
	f.requirePaidOnce("rolled-back")
	require.Len(t, f.provider.Charges(), 2)
	require.Empty(t, f.followUps("committed"))
	require.Equal(t, effectstore.Cancelled, f.story("committed").State)

	f.enqueue(payout("declined", "closed"))
	f.await("declined", effectstore.Declined)
	require.Equal(t, []effect.Cancellation{effect.Stopped, effect.AlreadySucceeded, effect.AlreadyDeclined, effect.NoSuchEffect},
		[]effect.Cancellation{f.cancel("committed"), f.cancel("marker"), f.cancel("declined"), f.cancel("never-recorded")})
}

func TestCancelsThatRaceTwoRunnersTellTheTruth(t *testing.T) {
	f := newFixture(t, keyAndLookup)
	f.run()
	f.run()
	f.pay("ready")
	f.requirePaidOnce("ready")
	const effects = 80
	require.NoError(t, f.transact(func(ctx context.Context, tx pgx.Tx) (err error) {
		for i := 0; i < effects && err == nil; i++ {
			_, err = f.queue.Enqueue(ctx, tx, payout(fmt.Sprint(i), fmt.Sprint(i)))
		}
		return err
	}))
	// The cancels begin once the runners have, or they would all come first.
	testenv.Eventually(t, "the calls have begun", func() bool { return len(f.provider.Charges()) > 1 })
	answers := map[string]effect.Cancellation{}
	for i := range effects {
		key := fmt.Sprint(i * 7 % effects)
		answers[key] = f.cancel(key)
	}
	testenv.Eventually(t, "all have finished", func() bool { return len(f.strings(`select key from oncepost.effect where finished_at is null`)) == 0 })
	for key, answer := range answers {
		if answer == effect.Stopped {
			require.NotContains(t, f.provider.Charges(), kit.Payout{Key: key, Destination: key, Amount: 30})
			require.Empty(t, f.followUps(key))
		} else {
			f.requirePaidOnce(key)
		}
	}
}

func TestTheFollowUpOfACancelThatWasTooLateSeesItsWrites(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"read committed", "repeatable read"} {
		for earlierCancels := range 2 {
			t.Run(fmt.Sprintf("%s after %d cancels", isolation, earlierCancels), func(t *testing.T) {
				testFollowUpSeesACancelsWrites(t, isolation, earlierCancels)
			})
		}
	}
}

func testFollowUpSeesACancelsWrites(t *testing.T, isolation string, earlierCancels int) {
	f := newFixture(t, keyOnly)
	f.exec(`create table cancelled (key text); create table seen (cancels bigint)`)
	calling, call := newGate(t), f.kind.Provider.Call
	f.kind.Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		calling.wait()
		return call(ctx, e)
	}
	f.kind.FollowUp = func(ctx context.Context, tx pgx.Tx, _ effect.Effect, _ effect.Answer) error {
		_, err := tx.Exec(ctx, `insert into seen select count(*) from cancelled`)
		return err
	}
	f.runOn(testenv.Pool(t, f.url+"&default_transaction_isolation="+url.PathEscape(isolation)), effect.Config{})
	f.pay("a")
	await(t, "the call", calling.arrived)
	for range earlierCancels {
		require.Equal(t, effect.TooLate, f.cancel("a"))
	}
	tx := f.beginCancel("a", effect.TooLate)
	calling.open()
	f.awaitLockWait()
	_, err := tx.Exec(t.Context(), `insert into cancelled values ('a')`)
	require.NoError(t, errors.Join(err, tx.Commit(t.Context())))

	f.await("a", effectstore.Succeeded)
	require.Equal(t, []string{"1"}, f.strings(`select cancels::text from seen`))
}

func TestBetweenAttemptsOnlyAnEffectThatWasNeverSentIsStopped(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.kind.MinBackoff, f.kind.MaxBackoff = time.Hour, time.Hour
	f.provider.Script(kit.Fault{DropReply: true})
	call := f.kind.Provider.Call
	f.kind.Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		if e.Key == "refused" {
			return effect.Answer{}, effect.NotSent(errors.New("connection refused"))
		}
		return call(ctx, e)
	}
	f.run()
	f.pay("refused")
	f.pay("lost")
	testenv.Eventually(t, "both attempts have ended", func() bool {
		return len(f.strings(`select key from oncepost.effect_attempt where ended_at is not null`)) == 2
	})
	require.Equal(t, effect.Stopped, f.cancel("refused"))
	require.Equal(t, effect.TooLate, f.cancel("lost"))
	f.exec(`update oncepost.effect set due_at = now()`)
	f.requirePaidOnce("lost")
	require.Equal(t, []string{"not_sent"}, f.outcomes("refused"))
}

func TestAnUnknownEffectCannotBeStopped(t *testing.T) {
	f := newFixture(t, neither)
	f.provider.Script(kit.Fault{DropReply: true})
	f.run()
	f.pay("a")
	f.await("a", effectstore.Unknown)
	require.Equal(t, effect.TooLate, f.cancel("a"))
	require.NoError(t, f.resolve("a", effectstore.Answer{}))
	f.requirePaidOnce("a")
}

func TestACancelDuringACallThatIsNeverSentEndsInADecline(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.kind.MinBackoff, f.kind.MaxBackoff = time.Hour, time.Hour
	connecting := newGate(t)
	f.kind.Provider.Call = func(context.Context, effect.Effect) (effect.Answer, error) {
		connecting.wait()
		return effect.Answer{}, effect.NotSent(errors.New("connection refused"))
	}
	f.run()
	f.pay("a")
	await(t, "the call", connecting.arrived)
	require.Equal(t, effect.TooLate, f.cancel("a"))
	connecting.open()
	f.await("a", effectstore.Pending)
	require.Equal(t, effect.TooLate, f.cancel("a"), "the first caller counts on the follow-up")

	f.exec(`update oncepost.effect set due_at = now()`)
	f.await("a", effectstore.Declined)
	require.Equal(t, []string{"refunded"}, f.followUps("a"))
	require.Equal(t, []string{"not_sent", "declined"}, f.outcomes("a"))
}

func TestALaterMessageCancelsOnlyItsOwnTenantsEffect(t *testing.T) {
	f := newFixture(t, neither)
	keys := map[string]string{}
	for _, tenant := range []string{"a", "b"} {
		f.request(tenant, "place", func(ctx context.Context, tx pgx.Tx) (err error) {
			keys[tenant], err = f.queue.Enqueue(ctx, tx, named("charge-o-1", tenant, 0))
			return err
		})
	}
	require.Equal(t, "133fa960-d8b5-8103-b201-37e9c1c8e70a", keys["a"], "a stored format")
	require.Equal(t, effect.NoSuchEffect, f.cancel("charge-o-1"))
	require.Equal(t, effect.NoSuchEffect, f.cancelWith(f.queue.ForTenant("a"), keys["b"]))
	f.request("a", "cancel", func(ctx context.Context, tx pgx.Tx) error {
		got, err := f.queue.Cancel(ctx, tx, "charge-o-1")
		require.Equal(t, effect.Stopped, got)
		return err
	})
	f.run()
	f.await(keys["b"], effectstore.Succeeded)
	require.Equal(t, []kit.Payout{{Key: keys["b"], Destination: "b", Amount: 30}}, f.provider.Charges())
}

func TestInABatchEachMessageCancelsInOrderAndForItsOwnTenant(t *testing.T) {
	f := newFixture(t, neither)
	a := &txn.Operation{Identity: identity.Identity{Consumer: "shop", Tenant: "a", MessageID: "1"}}
	b := &txn.Operation{Identity: identity.Identity{Consumer: "shop", Tenant: "b", MessageID: "2"}}
	tx, err := txn.Begin(t.Context(), f.pool, txn.Options{Profile: new(txn.Profile), Calls: txn.Batch, Timeout: time.Minute}, nil)
	require.NoError(t, err)
	defer tx.Close(t.Context())
	var got []effect.Cancellation
	require.NoError(t, tx.CallBatch(t.Context(), []*txn.Operation{a, b}, func(ctx context.Context, tx pgx.Tx) error {
		cancel := func(message *txn.Operation) {
			answer, err := f.queue.Cancel(txn.WithOperation(ctx, message), tx, "n")
			require.NoError(t, err)
			got = append(got, answer)
		}
		_, err := f.queue.Cancel(ctx, tx, "n")
		require.ErrorContains(t, err, "a batch handler must name the message")
		cancel(a)
		require.NoError(t, f.followUp(txn.WithOperation(ctx, a), tx, effect.Effect{Key: "buffered"}, effect.Answer{}))
		_, err = f.queue.Enqueue(txn.WithOperation(ctx, a), tx, named("n", "a", 0))
		cancel(b)
		cancel(a)
		return err
	}))
	require.NoError(t, tx.Commit(t.Context(), nil))
	require.Equal(t, []effect.Cancellation{effect.NoSuchEffect, effect.NoSuchEffect, effect.Stopped}, got)
	require.Equal(t, []string{"cancelled"}, f.strings(`select state from oncepost.effect`))
	require.Equal(t, []string{"paid"}, f.followUps("buffered"))
}

func TestAnEffectOfVersion1BelongsToItsReceiptsTenant(t *testing.T) {
	f := newFixture(t, neither)
	f.request("a", "place", func(ctx context.Context, tx pgx.Tx) error {
		_, err := f.queue.Enqueue(ctx, tx, payout("old", "old"))
		return err
	})
	f.exec(`update oncepost.effect set tenant = null`)
	require.Equal(t, effect.NoSuchEffect, f.cancel("old"))
	require.Equal(t, effect.Stopped, f.cancelWith(f.queue.ForTenant("a"), "old"))
}

func TestAStoppedEffectFreesItsNameAndKeepsItsKey(t *testing.T) {
	f := newFixture(t, neither)
	f.enqueue(named("n", "first", time.Hour))
	f.payAfter("k", time.Hour)
	var key string
	f.request("default", "move", func(ctx context.Context, tx pgx.Tx) (err error) {
		_, err = f.queue.Enqueue(ctx, tx, named("n", "too soon", 0))
		require.ErrorIs(t, err, effect.ErrExists)
		for _, name := range []string{"n", "k"} {
			_, err = f.queue.Cancel(ctx, tx, name)
			require.NoError(t, err)
		}
		_, err = f.queue.Enqueue(ctx, tx, payout("k", "again"))
		require.ErrorIs(t, err, effect.ErrExists)
		key, err = f.queue.Enqueue(ctx, tx, named("n", "second", 0))
		return err
	})
	f.run()
	f.await(key, effectstore.Succeeded)
	require.Equal(t, []kit.Payout{{Key: key, Destination: "second", Amount: 30}}, f.provider.Charges())
}

func TestAfterARestoreACancelStopsOnlyWhatCannotHaveBeenCalled(t *testing.T) {
	for name, doubt := range map[string]string{
		"not yet noticed": `create table dump as table oncepost.location; truncate oncepost.location; insert into oncepost.location table dump`,
		"paused":          `update oncepost.installation set effects_paused_at = now(), restore_detected_at = now()`,
		"promoted":        `update oncepost.installation set promoted_at = now()`,
		"resumed":         `insert into oncepost.effect_restore (detected_at, lost_from) values (now(), now() - interval '1 hour')`,
		"maybe a snapshot": `
			update oncepost.installation set checked_at = now();
			insert into oncepost.heartbeat (sender, kafka_group, created_at, server) values ('relay', 'g', now() - interval '1 day', 'earlier')`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, neither)
			f.pay("due")
			f.payAfter("waiting", 3*time.Hour)
			f.age("waiting", 2*time.Hour)
			f.exec(doubt)
			f.payAfter("recorded-again", time.Hour)
			require.Equal(t, []effect.Cancellation{effect.TooLate, effect.Stopped, effect.TooLate},
				[]effect.Cancellation{f.cancel("due"), f.cancel("waiting"), f.cancel("recorded-again")})
		})
	}
}

func TestInTheWeekAfterARestoreACancelledEffectIsLookedUpAndNeverCalled(t *testing.T) {
	f := newFixture(t, lookupOnly)
	stop := f.run()
	f.pay("lost")
	f.await("lost", effectstore.Succeeded)
	stop()
	f.exec(`truncate oncepost.effect, oncepost.effect_attempt, oncepost.outbox`)
	f.resumeFromRestore(0)

	for _, key := range []string{"lost", "new"} {
		f.pay(key)
		require.Equal(t, effect.TooLate, f.cancel(key))
	}
	f.run()
	f.requirePaidOnce("lost")
	f.await("new", effectstore.Declined)
	require.Equal(t, []string{"refunded"}, f.followUps("new"))
	require.Len(t, f.provider.Charges(), 1)
}

func TestACancelledEffectIsPrunedAfterItsKindsRetention(t *testing.T) {
	f := newFixture(t, neither)
	for _, key := range []string{"kept", "pruned", "waiting"} {
		f.payAfter(key, time.Hour)
	}
	f.cancel("kept")
	require.NoError(t, f.store.SetRetention(t.Context(), f.pool, []string{"payout"}, time.Microsecond))
	f.cancel("pruned")
	_, err := f.store.Prune(t.Context(), f.pool, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"kept", "waiting"}, f.strings(`select key from oncepost.effect order by key`))
	require.ErrorContains(t, f.resolve("kept", effectstore.Answer{}), "has finished as cancelled")
}
