package effect_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/test/kit"
)

func (f *fixture) payAfter(key string, wait time.Duration) {
	e := payout(key, key)
	e.After = wait
	f.enqueue(e)
}

// age makes it as if the effect had been recorded that long ago.
func (f *fixture) age(key string, by time.Duration) {
	f.exec(`
		update oncepost.effect set origin_at = origin_at - $2::interval, recorded_at = recorded_at - $2::interval,
			created_at = created_at - $2::interval, due_at = due_at - $2::interval
		where key = $1`, key, by)
}

// resumeFromRestore is as if effects were resumed just now, on a copy that was taken so long ago.
func (f *fixture) resumeFromRestore(lost time.Duration) {
	f.exec(`insert into oncepost.effect_restore (detected_at, lost_from) values (now(), now() - $1::interval)`, lost)
}

func TestAnEffectIsNeverCalledBeforeItsTime(t *testing.T) {
	f := newFixture(t, neither)
	f.run()
	now := testenv.Value[time.Time](t, f.pool, `select now()`)
	at, past := payout("at", "at"), payout("past", "past")
	at.At, past.At = now.Add(700*time.Millisecond), now.Add(-time.Hour)
	f.enqueue(at)
	f.enqueue(past)
	f.payAfter("after", 700*time.Millisecond)
	f.payAfter("tomorrow", 24*time.Hour)

	f.requirePaidOnce("past")
	for _, key := range []string{"at", "after"} {
		f.requirePaidOnce(key)
		require.False(t, f.story(key).History[0].StartedAt.Before(at.At), key)
	}
	require.Equal(t, effectstore.Scheduled, f.story("tomorrow").State)
	require.Len(t, f.provider.Charges(), 3)
}

func TestAWaitingEffectIsNoBacklogAndAgesFromItsTime(t *testing.T) {
	f := newFixture(t, neither)
	counts := func() []effectstore.Count {
		counts, err := f.store.Counts(t.Context(), f.pool, effectstore.Pending, effectstore.Scheduled)
		require.NoError(t, err)
		return counts
	}
	f.payAfter("a", 48*time.Hour)
	f.age("a", 24*time.Hour)
	require.Equal(t, []effectstore.Count{{State: effectstore.Pending}, {State: effectstore.Scheduled, Count: 1}}, counts())

	f.age("a", 24*time.Hour+time.Minute)
	due, story := counts(), f.story("a")
	require.Equal(t, []int64{1, 0}, []int64{due[0].Count, due[1].Count})
	require.Equal(t, *story.DueAt, *due[0].Oldest)
	require.WithinDuration(t, story.DueAt.Add(-48*time.Hour), story.CreatedAt, time.Minute)
}

func TestOnlyItsOwnGaugeCountsAWaitingEffect(t *testing.T) {
	f := newFixture(t, neither)
	f.payAfter("a", 48*time.Hour)
	f.age("a", 24*time.Hour)
	reader := sdkmetric.NewManualReader()
	f.runOn(f.pool, effect.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	var sums map[string]int64
	testenv.Eventually(t, "the gauges have been read", func() bool {
		var collected metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(t.Context(), &collected))
		sums = map[string]int64{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			gauge, _ := m.Data.(metricdata.Gauge[int64])
			for _, point := range gauge.DataPoints {
				sums[m.Name] += point.Value
			}
		}
		_, hasOpen := sums["oncepost.effect.open"]
		return hasOpen && sums["oncepost.effect.scheduled"] == 1
	})
	require.Subset(t, sums, map[string]int64{"oncepost.effect.open": 0, "oncepost.effect.oldest.age": 0})
}

func TestTheWaitUsesUpNoneOfAKeysLifetime(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.provider.Script(kit.Fault{DropReply: true})
	f.payAfter("a", 48*time.Hour)
	f.age("a", 48*time.Hour)
	f.run()
	f.requirePaidOnce("a")
	require.Equal(t, []string{"ambiguous", "succeeded"}, f.outcomes("a"))
}

func TestARestoreDoubtsOnlyTheScheduledEffectsThatCanHaveBeenCalled(t *testing.T) {
	f := newFixture(t, neither)
	f.kind.FollowUp = func(ctx context.Context, tx pgx.Tx, e effect.Effect, answer effect.Answer) error {
		if e.Key == "waiting" {
			if _, err := f.queue.Enqueue(ctx, tx, payout("next", "next")); err != nil {
				return err
			}
		}
		return f.followUp(ctx, tx, e, answer)
	}
	f.payAfter("waiting", 3*time.Hour)
	f.payAfter("came-due", 90*time.Minute)
	f.age("waiting", 2*time.Hour)
	f.age("came-due", 2*time.Hour)
	f.payAfter("recorded-again", time.Hour)
	f.resumeFromRestore(time.Hour)
	testenv.Exec(t, f.pool, `
		update oncepost.effect set created_at = greatest(created_at - interval '2 hours', now()), due_at = greatest(due_at - interval '2 hours', now())
		where state = 'pending' and created_at > now()`)

	f.run()
	f.requirePaidOnce("waiting")
	f.requirePaidOnce("next")
	f.await("came-due", effectstore.Unknown)
	f.await("recorded-again", effectstore.Unknown)
	require.Len(t, f.provider.Charges(), 2)
}

func TestAfterARestoreAKeysLifetimeCountsFromTheEffectsTime(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.payAfter("a", 48*time.Hour)
	f.age("a", 48*time.Hour+time.Minute)
	f.resumeFromRestore(24 * time.Hour)
	f.run()
	f.requirePaidOnce("a")
}

func TestBadTimesAndNamesAreRefusedAndLeaveTheTransactionUsable(t *testing.T) {
	f := newFixture(t, neither)
	const century = 100 * 365 * 24 * time.Hour
	require.NoError(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		for want, e := range map[string]effect.Effect{
			"At or After, not both":   {Key: "k", At: time.Now(), After: time.Second},
			"over the limit of 100":   {Key: "k", After: century + 1},
			"not within 100 years":    {Key: "k", At: time.Unix(time.Now().UnixMilli(), 0)},
			"Key or Name, not both":   {Key: "k", Name: "n"},
			"over the limit of 1024":  {Name: strings.Repeat("n", 1025)},
			"the name contains a NUL": {Name: "a\x00"},
		} {
			e.Kind = "payout"
			_, err := f.queue.Enqueue(ctx, tx, e)
			require.ErrorIs(t, err, effect.ErrInvalid)
			require.ErrorContains(t, err, want)
		}
		for _, name := range []string{"", "a\x00", "\xff"} {
			_, err := f.queue.Cancel(ctx, tx, name)
			require.ErrorIs(t, err, effect.ErrInvalid)
		}
		_, err := f.queue.ForTenant("").Cancel(ctx, tx, "n")
		require.ErrorContains(t, err, "the tenant is empty")
		_, err = f.queue.Enqueue(ctx, tx, effect.Effect{Kind: "payout", Name: "ü'; --" + strings.Repeat("n", 1017), After: century})
		return err
	}))
	require.Len(t, f.strings(`select key from oncepost.effect`), 1)
}

func TestTimesCancelsAndLocalJobsWorkInEveryQueryMode(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t, keyOnly)
			f.pool = testenv.Pool(t, f.url+"&default_query_exec_mode="+mode)
			f.exec(`create table done (name text)`)
			f.runOn(f.pool, effect.Config{Kinds: []effect.Kind{{Name: "job", Work: func(ctx context.Context, tx pgx.Tx, job effect.Effect) error {
				_, err := tx.Exec(ctx, `insert into done values ($1)`, job.Name)
				return err
			}}}})
			f.enqueue(effect.Effect{Kind: "job", Name: "moved", At: time.Now().Add(time.Hour)})
			require.Equal(t, effect.Stopped, f.cancel("moved"))
			f.enqueue(effect.Effect{Kind: "job", Name: "moved", After: time.Millisecond})
			testenv.Eventually(t, "the job is done", func() bool { return len(f.strings(`select name from done`)) == 1 })
			require.Equal(t, effect.AlreadySucceeded, f.cancel("moved"))
		})
	}
}
