package standby_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/pgbouncer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/txn"
	"github.com/oncepost/oncepost/relay"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// startRelay gives the relay a session that by itself would neither wait for the standby nor be warned.
func (p *primary) startRelay(transactional bool) *testenv.LogBuffer {
	log := new(testenv.LogBuffer)
	r, err := relay.New(testenv.Pool(p.t, p.url+localCommits+noWarnings), relay.Config{
		Brokers: testenv.Brokers(p.t), Transactional: transactional, Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
	require.NoError(p.t, err)
	testenv.Background(p.t, r.Run)
	return log
}

func (p *primary) enqueue(topic string, events int) {
	p.exec(`select oncepost.enqueue($1, 'Tested', 'key', '{}') from generate_series(1, $2::int)`, topic, events)
}

func (p *primary) awaitEmptyOutbox() {
	testenv.Eventually(p.t, "an empty outbox", func() bool { return p.count(`oncepost.outbox`) == 0 })
}

// logEnd counts what even a reader of uncommitted records could see.
func logEnd(t *testing.T, topic string) int64 {
	ends, err := kadm.NewClient(testenv.Client(t)).ListEndOffsets(t.Context(), topic)
	require.NoError(t, err)
	require.NoError(t, ends.Error())
	return ends[topic][0].Offset
}

func inBothModes(t *testing.T, test func(t *testing.T, p *primary, transactional bool)) {
	t.Parallel()
	for _, transactional := range []bool{false, true} {
		t.Run(fmt.Sprint("transactional=", transactional), func(t *testing.T) { test(t, startPrimary(t), transactional) })
	}
}

func TestTheRelayPublishesNothingThatTheStandbyLacks(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *primary, transactional bool) {
		warm, topic := testenv.Topic(t, 1), testenv.Topic(t, 1)
		log := p.startRelay(transactional)
		p.enqueue(warm, 1)
		p.awaitEmptyOutbox()

		restore := p.loseStandby("pg_cancel_backend")
		p.enqueue(topic, 3)
		testenv.Eventually(t, "the relay to wait or publish", func() bool { return p.cancelled.Load() > 5 || logEnd(t, topic) > 0 })
		require.Zero(t, logEnd(t, topic))
		require.Equal(t, 1, strings.Count(log.String(), "level=WARN"), log.String())
		require.Contains(t, log.String(), "events wait until the synchronous standby has them")

		restore()
		p.awaitEmptyOutbox()
		require.Len(t, testenv.Consume(t, topic, 3), 3)
		require.Len(t, testenv.ConsumeAll(t, topic), 3)
	})
}

func TestTheRelayReleasesNoHeldEventThatTheStandbyLacks(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *primary, transactional bool) {
		topic := testenv.Name(t, "missing")
		p.startRelay(transactional)
		p.enqueue(topic, 1)
		testenv.Eventually(t, "a hold", func() bool { return p.count(`oncepost.outbox where held`) == 1 })

		restore := p.loseStandby("pg_cancel_backend")
		// The event joins the hold unseen by this relay, as when one of an older release puts it there.
		p.exec(`select oncepost.enqueue('` + topic + `', 'Tested', 'key', '{}');
			update oncepost.outbox set held = true, hold = (select id from oncepost.outbox_hold)`)
		testenv.Cluster(testenv.Brokers(t)).CreateTopic(t, topic, 1)
		admin := kadm.NewClient(testenv.Client(t))
		t.Cleanup(func() { _, _ = admin.DeleteTopic(context.Background(), topic) })
		p.exec(`update oncepost.outbox_hold set retry_at = now()`)
		before := p.cancelled.Load()
		testenv.Eventually(t, "the relay to wait or publish", func() bool { return p.cancelled.Load() > before+3 || logEnd(t, topic) > 0 })
		require.Zero(t, logEnd(t, topic))

		restore()
		p.awaitEmptyOutbox()
		require.Len(t, testenv.Consume(t, topic, 2), 2)
	})
}

func TestNoProviderIsCalledForWhatTheStandbyLacks(t *testing.T) {
	for _, function := range []string{"pg_cancel_backend", "pg_terminate_backend"} {
		t.Run(function, func(t *testing.T) {
			p := startPrimary(t)
			// With this provider, a claim that was not undone would leave the effect unknown.
			provider := kit.NewProvider(t, kit.ProviderConfig{IgnoreKeys: true, NoLookup: true})
			caller, err := effect.NewHTTP(effect.HTTPConfig{URL: provider.URL + "/payouts"})
			require.NoError(t, err)
			var log testenv.LogBuffer
			runner, err := effect.New(testenv.Pool(t, p.url+localCommits+noWarnings), effect.Config{
				Kinds: []effect.Kind{{Name: "payout", Provider: effect.Provider{Call: caller.Call}}}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
			})
			require.NoError(t, err)
			queue, err := effect.NewQueue(effect.QueueConfig{})
			require.NoError(t, err)
			pay := func(key string) {
				require.NoError(t, pgx.BeginFunc(t.Context(), p.pool, func(tx pgx.Tx) error {
					_, err := queue.Enqueue(t.Context(), tx, effect.Effect{Kind: "payout", Key: key, Payload: fmt.Appendf(nil, `{"destination": %q, "amount": 30}`, key)})
					return err
				}))
			}
			awaitPaid := func(n int) {
				testenv.Eventually(t, "the payouts", func() bool { return p.count(`oncepost.effect where state = 'succeeded'`) == n })
			}
			testenv.Background(t, runner.Run)
			pay("before")
			awaitPaid(1)

			restore := p.loseStandby(function)
			pay("during")
			testenv.Eventually(t, "the runner to wait or call", func() bool { return p.cancelled.Load() > 5 || len(provider.Charges()) > 1 })
			require.Len(t, provider.Charges(), 1)
			require.Equal(t, 1, strings.Count(log.String(), "level=WARN"), log.String())
			require.Contains(t, log.String(), "synchronous standby")
			require.Equal(t, 1, p.count(`oncepost.effect_attempt where key = 'during'`), "it claims no more while it waits")

			restore()
			awaitPaid(2)
			require.Len(t, provider.Charges(), 2)
		})
	}
}

func TestARepairWhoseWaitWasCancelledIsUnknown(t *testing.T) {
	p := startPrimary(t)
	requireOutcome(t, inbox.Applied, newInbox(t, p.pool, 0).Do(t.Context(), inbox.Identity{ID: "payment"}, nil, credit("")))
	commands := rig.New(t, "DATABASE_URL="+p.url+noWarnings)
	p.loseStandby("pg_cancel_backend")
	for _, repair := range [][]string{{"effect", "pause"}, {"consumer", "rename", "bank", "till", "--yes"}} {
		result := commands.Run(rig.OncepostProgram, rig.Args(repair...))
		require.NotZero(t, result.ExitCode, repair)
		require.Contains(t, result.Stderr, "the commit's outcome is unknown: its wait for a synchronous standby was cancelled")
	}
}

// A backend that waits for the standby does not notice that its client has gone.
func TestACommitThatIsGivenUpLeavesNoBackendWaiting(t *testing.T) {
	p := startPrimary(t)
	urls := []string{p.url, pgbouncer.Start(t, p.url) + "&default_query_exec_mode=cache_describe"}
	p.setStandby("absent")
	for _, url := range urls {
		pool := testenv.Pool(t, url)
		for range 4 {
			ctx, giveUp := context.WithCancel(t.Context())
			result := make(chan error, 1)
			go func() {
				var err error
				for err == nil { // until the setting has reached the server's processes
					err = txn.Transact(ctx, pool, func(batch *pgx.Batch) { batch.Queue(`insert into probe default values`) })
				}
				result <- err
			}()
			testenv.Eventually(t, "a waiting backend", func() bool { return p.count(waitingBackends) == 1 })
			giveUp()
			require.ErrorIs(t, <-result, txn.ErrUnknown)
			testenv.Eventually(t, "no waiting backend", func() bool { return p.count(waitingBackends) == 0 })
		}
	}
}
