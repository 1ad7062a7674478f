package effect_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/outbox"
)

type work = func(context.Context, pgx.Tx, effect.Effect) error

// newLocalFixture has jobs that add their key to the table done, and then do what then does, if it is not nil.
func newLocalFixture(t *testing.T, then work) *fixture {
	f := newFixture(t, neither)
	f.exec(`create table done (key text)`)
	f.kind = effect.Kind{Name: "payout", MinBackoff: time.Millisecond, MaxBackoff: 10 * time.Millisecond}
	f.kind.Work = func(ctx context.Context, tx pgx.Tx, job effect.Effect) error {
		if _, err := tx.Exec(ctx, `insert into done values ($1)`, job.Key); err != nil || then == nil {
			return err
		}
		return then(ctx, tx, job)
	}
	return f
}

func (f *fixture) done() []string { return f.strings(`select key from done order by key`) }

func TestALocalJobCommitsOnceThroughErrorsPanicsAndLostConnections(t *testing.T) {
	var tries atomic.Int32
	f := newLocalFixture(t, func(ctx context.Context, tx pgx.Tx, _ effect.Effect) (err error) {
		switch tries.Add(1) {
		case 1:
			err = errors.New("not now")
		case 2:
			panic("a bug")
		case 3:
			_, err = tx.Exec(ctx, `select pg_terminate_backend(pg_backend_pid())`)
		}
		return err
	})
	f.run()
	f.pay("a")
	f.await("a", effectstore.Succeeded)
	require.Equal(t, []string{"a"}, f.done())
	require.Equal(t, []string{"work_failed", "work_failed", "work_failed", "succeeded"}, f.outcomes("a"))
}

func TestALocalJobWhoseCommitIsUnknownIsDoneOnce(t *testing.T) {
	f := newLocalFixture(t, nil)
	proxy, err := pgproxy.Start(f.url)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	stop := f.runOn(testenv.Pool(t, proxy.URL()), effect.Config{})
	for key, arm := range map[string]func(string) *pgproxy.Fault{"committed": proxy.LoseCommitReply, "cut": proxy.CutBeforeCommit} {
		fault := arm("insert into done")
		f.pay(key)
		await(t, "the fault", fault.Done())
		f.await(key, effectstore.Succeeded)
	}
	stop()
	require.Equal(t, []string{"committed", "cut"}, f.done())
}

func TestTwoRunnersDoEachLocalJobOnce(t *testing.T) {
	f := newLocalFixture(t, nil)
	var keys []string
	for i := range 100 {
		keys = append(keys, fmt.Sprintf("%03d", i))
		f.pay(keys[i])
	}
	// Half were claimed by a runner that died.
	f.exec(`update oncepost.effect set state = 'running', local = true, token = gen_random_uuid(), claimed_at = now() where key < '050'`)
	f.run()
	f.runOn(testenv.Pool(t, f.url), effect.Config{})
	testenv.Eventually(t, "all have finished", func() bool { return len(f.strings(`select key from oncepost.effect where finished_at is null`)) == 0 })
	require.Equal(t, keys, f.done())
}

func TestALocalJobThatOutlastsItsLeaseIsNotTakenOver(t *testing.T) {
	working := newGate(t)
	f := newLocalFixture(t, func(_ context.Context, _ pgx.Tx, job effect.Effect) error {
		if job.Key == "slow" {
			working.wait()
		}
		return nil
	})
	f.runOn(f.pool, effect.Config{Lease: time.Second})
	f.pay("slow")
	await(t, "the work", working.arrived)
	testenv.Eventually(t, "the lease has ended", func() bool { return testenv.Value[bool](t, f.pool, `select due_at < now() from oncepost.effect`) })
	f.runOn(testenv.Pool(t, f.url), effect.Config{})
	testenv.Eventually(t, "both runners run", func() bool { return len(f.strings(`select server from oncepost.effect_runner`)) == 2 })
	f.pay("marker")
	f.await("marker", effectstore.Succeeded)
	working.open()
	f.await("slow", effectstore.Succeeded)
	require.Equal(t, []string{"marker", "slow"}, f.done())
	require.Equal(t, []string{"succeeded"}, f.outcomes("slow"))
}

func TestACancelWaitsForALocalJobAndSaysWhetherItCommitted(t *testing.T) {
	for want, result := range map[effect.Cancellation]error{effect.AlreadySucceeded: nil, effect.Stopped: errors.New("not now")} {
		t.Run(string(want), func(t *testing.T) {
			working := newGate(t)
			f := newLocalFixture(t, func(context.Context, pgx.Tx, effect.Effect) error {
				working.wait()
				return result
			})
			stop := f.run()
			f.pay("a")
			await(t, "the work", working.arrived)
			got := make(chan effect.Cancellation, 1)
			go func() {
				defer close(got)
				got <- f.cancel("a")
			}()
			f.awaitLockWait()
			working.open()
			require.Equal(t, want, <-got)
			stop()
			require.Equal(t, result == nil, len(f.done()) == 1)
		})
	}
}

func TestALocalJobCannotStopItself(t *testing.T) {
	var f *fixture
	f = newLocalFixture(t, func(ctx context.Context, tx pgx.Tx, job effect.Effect) error {
		got, err := f.queue.Cancel(ctx, tx, job.Name)
		if err == nil {
			_, err = tx.Exec(ctx, `update done set key = $1`, got)
		}
		return err
	})
	f.run()
	f.enqueue(named("n", "", 0))
	testenv.Eventually(t, "the job", func() bool { return len(f.done()) > 0 })
	require.Equal(t, []string{string(effect.TooLate)}, f.done())
}

func TestARestoreLeavesNoDoubtAboutALocalJob(t *testing.T) {
	f := newLocalFixture(t, nil)
	f.pay("a")
	f.payAfter("b", time.Hour)
	f.resumeFromRestore(time.Hour)
	f.run()
	f.await("a", effectstore.Succeeded)
	require.Equal(t, effect.Stopped, f.cancel("b"))
	require.Equal(t, []string{"a"}, f.done())
}

func TestAnOperatorEndsAFailingLocalJobWithoutItsWork(t *testing.T) {
	f := newLocalFixture(t, nil)
	f.pay("a")
	require.NoError(t, f.resolve("a", effectstore.Answer{Declined: true}))
	f.run()
	f.await("a", effectstore.Declined)
	require.Empty(t, f.done())
}

func TestAFollowUpAndALocalJobActForTheTenantOfTheirMessage(t *testing.T) {
	f := newFixture(t, keyOnly)
	step := func(ctx context.Context, tx pgx.Tx, by string) error {
		_, err := tx.Exec(ctx, `select oncepost.schedule($1, now() + '1 hour', 'orders', 'Expired', 'k', '{}')`, by+" in SQL")
		return errors.Join(err, f.events.Schedule(ctx, tx, outbox.Timer{Name: by, After: time.Hour, Event: outbox.Event{Topic: "orders", Type: "Expired"}}))
	}
	f.kind.FollowUp = func(ctx context.Context, tx pgx.Tx, _ effect.Effect, _ effect.Answer) error {
		_, err := f.queue.Enqueue(ctx, tx, effect.Effect{Kind: "job"})
		return errors.Join(err, step(ctx, tx, "follow-up"))
	}
	f.runOn(f.pool, effect.Config{Kinds: []effect.Kind{{Name: "job", Work: func(ctx context.Context, tx pgx.Tx, _ effect.Effect) error {
		_, err := f.queue.Cancel(ctx, tx, "reminder")
		return errors.Join(err, step(ctx, tx, "job"))
	}}}})
	f.enqueue(named("reminder", "", time.Hour))
	f.request("acme", "place", func(ctx context.Context, tx pgx.Tx) error {
		_, err := f.queue.Enqueue(ctx, tx, named("reminder", "", time.Hour))
		_, again := f.queue.Enqueue(ctx, tx, payout("", "shop"))
		return errors.Join(err, again)
	})
	testenv.Eventually(t, "the job", func() bool { return len(f.strings(`select key from oncepost.effect where state = 'succeeded'`)) == 2 })
	require.Equal(t, []string{"acme follow-up", "acme follow-up in SQL", "acme job", "acme job in SQL"},
		f.strings(`select tenant || ' ' || name from oncepost.timer order by 1`))
	require.Equal(t, []string{"acme cancelled", "default pending"},
		f.strings(`select tenant || ' ' || state from oncepost.effect where name = 'reminder' order by 1`))
}

func TestAKindIsALocalJobOnlyIfItSaysSo(t *testing.T) {
	f := newLocalFixture(t, nil)
	for want, kind := range map[string]effect.Kind{
		"for a local job, set Work": {Name: "k", FollowUp: f.followUp},
		"takes no Provider":         {Name: "k", Work: f.kind.Work, FollowUp: f.followUp},
	} {
		_, err := effect.New(f.pool, effect.Config{Kinds: []effect.Kind{kind}})
		require.ErrorContains(t, err, want)
	}
}
