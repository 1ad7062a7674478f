package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/kafka"
)

// request runs one under the name, which does no work.
func (s *payments) request(name, id string) inbox.Report {
	box, err := inbox.New(s.pool, inbox.Config{Consumer: name})
	require.NoError(s.t, err)
	return box.Do(s.t.Context(), inbox.Identity{ID: id}, nil, func(context.Context, pgx.Tx) (inbox.Result, error) { return inbox.Result{}, nil })
}

func (s *payments) requireNoRestore() {
	s.t.Helper()
	require.Empty(s.t, s.must("audit", "restore detected"))
	require.False(s.t, testenv.Value[bool](s.t, s.pool, `select effects_paused_at is not null from oncepost.installation`))
}

// storeReceipts adds batches of 1,000.
func (s *site) storeReceipts(name string, batches int) {
	s.exec(`
		with batches as (
			insert into oncepost.inbox_batch (id, consumer, topic, partition, refused, results)
			select nextval('oncepost.inbox_batch_id'), $1, 'old', 0, array_fill(false, '{1000}'), '{}' from generate_series(1, $2) returning id)
		insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash)
		select id, slot, $1, 'default', id || '-' || slot, '' from batches, generate_series(1, 1000) slot`, name, batches)
}

func TestAResetAppliesAgainWhatKafkaHasAndIsNotTakenForARestore(t *testing.T) {
	s := newPayments(t)
	stop, _ := s.start()
	s.send(s.pay("gone", "a", `{"amount": 1}`), s.pay("only-here", "b", `{"fail": "no"}`), s.pay("paid", "a", `{"amount": 2, "payout": true}`),
		s.pay("behind", "b", `{"amount": 3}`), s.pay("mended", "c", `{"amount": "four"}`))
	s.edit(s.quarantined("--key=c")[0], `--value={"amount": 4}`)
	s.awaitApplied("gone:1", "paid:2", "mended:4")
	require.Equal(t, inbox.Applied, s.request("shop", "r").Outcome)
	require.Equal(t, inbox.Applied, s.request("other", "r").Outcome)
	s.refuses("stop the workers first", "consumer", "reset", "shop", "--yes")
	require.NoError(t, stop())
	s.exec(`update oncepost.effect set state = 'succeeded', declined = false, finished_at = now()`)
	effectKey := testenv.Value[string](t, s.pool, `select key from oncepost.effect`)
	var cut kadm.Offsets
	cut.AddOffset(s.topic, 0, 2, -1)
	deleted, err := kadm.NewClient(s.producer).DeleteRecords(t.Context(), cut)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())

	plan := jsonLines[admin.ResetPlan](t, s.must("consumer", "reset", "shop", "--dry-run", "--json"))[0]
	plan.Notes = nil
	require.Equal(t, admin.ResetPlan{
		Consumer: "shop", Receipts: 4, Requests: 1, Quarantined: 1, Kept: 1, Edited: 1, Effects: 1, Groups: []string{s.group},
		Partitions: []admin.ResetPartition{{Topic: s.topic, From: 5, To: 2, Reread: 3, Gone: 2}, {Topic: s.topic, Partition: 1}},
	}, plan)
	told := s.run("consumer", "reset", "shop", "--effects=Repeat").err
	for _, fact := range []string{"up to 3 records would be applied again", "NO LONGER HAS the 2 offsets", "PUBLISHED AGAIN", "CALLED AGAIN", "FORGOTTEN", "add --yes"} {
		require.Contains(t, told, fact)
	}
	s.refuses("choose with --effects", "consumer", "reset", "shop", "--yes")
	s.refuses("--brokers", "consumer", "reset", "shop", "--yes", "--brokers=")
	s.refuses("no consumer or inbox is named", "consumer", "reset", "shoe", "--yes")
	require.Equal(t, inbox.Replayed, s.request("shop", "r").Outcome)

	done := jsonLines[admin.ResetResult](t, s.must("consumer", "reset", "shop", "--effects=repeat", "--yes", "--reason=rebuild", "--json"))[0]
	require.Equal(t, admin.ResetResult{Consumer: "shop", Finished: true, Receipts: 4, Quarantined: 1, Effects: 1, Positions: 2, Groups: []string{s.group}}, done)
	s.exec(`truncate applied`)
	stop, _ = s.start()
	s.settle()
	require.Equal(t, []string{"paid:2"}, s.applied())
	require.Len(t, s.quarantined("--message-id=mended"), 1, "nothing stands for the original now, so it must not pass for a duplicate")
	s.fixed.Store(true)
	s.must("quarantine", "retry", "--key=b")
	s.awaitApplied("paid:2", "only-here:0", "behind:3")
	require.Equal(t, effectKey, testenv.Value[string](t, s.pool, `select key from oncepost.effect where state = 'pending'`))
	require.Equal(t, []int{2}, testenv.Column[int](t, s.pool, `select count(*) from oncepost.outbox group by id`))
	require.Equal(t, inbox.Applied, s.request("shop", "r").Outcome)
	require.Equal(t, inbox.Replayed, s.request("other", "r").Outcome)
	s.requireNoRestore()

	require.NoError(t, stop())
	s.exec(`update oncepost.effect set state = 'succeeded', declined = false, finished_at = now()`)
	s.must("consumer", "reset", "shop", "--effects=keep", "--yes")
	s.start()
	s.settle()
	require.Len(t, s.quarantined("--message-id=paid"), 1)
	require.Equal(t, "succeeded", testenv.Value[string](t, s.pool, `select state from oncepost.effect`))
}

func TestNothingWorksUnderAnInterruptedResetUntilItIsFinished(t *testing.T) {
	s := newPayments(t)
	logs := &testenv.LogBuffer{}
	stop, _ := s.start()
	s.send(s.pay("1", "a", `{"amount": 1}`))
	require.NoError(t, stop())
	s.storeReceipts("shop", 12)
	s.exec(`
		update oncepost.consumer_inbox set tenant = 'acme' where slot = 7;
		insert into oncepost.effect (key, kind, inbox_batch, inbox_slot) select 'from version 1', 'payout', max(id), 7 from oncepost.inbox_batch`)

	plan, err := s.admin.PlanReset(t.Context(), "shop", "")
	require.NoError(t, err)
	ctx, interrupt := context.WithCancel(t.Context())
	_, err = s.admin.Reset(ctx, admin.By{Actor: "ann"}, plan, func(int64) { interrupt() })
	require.ErrorContains(t, err, "oncepost consumer reset shop")
	require.Equal(t, 7000, testenv.Value[int](t, s.pool, `select count(*) from oncepost.consumer_inbox`))
	_, kinds := s.status()
	require.Contains(t, kinds, "reset-unfinished")
	s.refuses("is being reset", "consumer", "rename", "shop", "till", "--yes")
	_, err = s.pool.Exec(t.Context(), `select oncepost.claim('shop', 'new', 'content'::bytea)`)
	require.ErrorContains(t, err, "is being reset")
	s.config.Logger = slog.New(slog.NewTextHandler(logs, nil))
	s.start()
	testenv.Eventually(t, "the worker to wait", func() bool { return strings.Contains(logs.String(), "is being reset") })

	// A second run takes over from one that is still going, which must not delete what is applied afterwards.
	var finished admin.ResetResult
	_, err = s.admin.Reset(t.Context(), admin.By{Actor: "ann"}, plan, func(int64) {
		finished = jsonLines[admin.ResetResult](t, s.must("consumer", "reset", "shop", "--yes", "--json"))[0]
		s.awaitApplied("1:1", "1:1")
	})
	require.ErrorContains(t, err, "another run")
	require.EqualValues(t, 12_001, finished.Receipts)
	require.Equal(t, 1, testenv.Value[int](t, s.pool, `select count(*) from oncepost.consumer_inbox`))
	require.Equal(t, "acme", testenv.Value[string](t, s.pool, `select tenant from oncepost.effect`))
	_, kinds = s.status()
	require.NotContains(t, kinds, "reset-unfinished")
	s.requireNoRestore()
}

func TestARemovalLeavesOnlyTheAuditAndTheNameCanStartAfresh(t *testing.T) {
	s := newPayments(t)
	s.config.Name, s.config.Retention = "first-name", time.Hour
	stop, _ := s.start()
	s.send(s.pay("1", "a", `{"amount": 1}`), s.pay("2", "b", `{"fail": "no"}`), s.pay("3", "c", `{"amount": "three"}`))
	s.edit(s.quarantined("--key=c")[0], `--value={"amount": 3}`)
	s.awaitApplied("1:1", "3:3")
	s.refuses("stop the workers first", "consumer", "remove", "first-name", "--yes")
	require.NoError(t, stop())
	s.must("consumer", "rename", "first-name", "retired", "--yes")
	s.refuses(`renamed to "retired"`, "consumer", "remove", "first-name", "--yes")
	s.config.Name = "retired"
	require.Equal(t, inbox.Applied, s.request("other", "r").Outcome)
	s.exec(`update oncepost.heartbeat set beat_at = now() - interval '1 minute'`)

	plan, err := s.admin.PlanRemove(t.Context(), "retired")
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(plan.Notes), "1 record in quarantine, which would NEVER BE APPLIED")
	ctx, interrupt := context.WithCancel(t.Context())
	_, err = s.admin.Reset(ctx, admin.By{Actor: "ann"}, plan, func(int64) { interrupt() })
	require.ErrorContains(t, err, "oncepost consumer remove retired")
	stop, ended := s.start()
	<-ended
	require.ErrorContains(t, stop(), "is being removed")

	require.Contains(t, s.must("consumer", "remove", "retired", "--yes", "--reason=not needed"), "Removed retired, with 2 receipts, 1 record in quarantine")
	for _, table := range testenv.Column[string](t, s.pool, `select tablename from pg_tables where schemaname = 'oncepost' and tablename <> 'audit'`) {
		require.Empty(t, testenv.Column[string](t, s.pool, `select t::text from oncepost.`+table+` t where t::text ~ $1`, "first-name|retired|"+s.group+"|"+s.topic), table)
	}
	offsets, err := kafka.GroupOffsets(t.Context(), s.producer, s.group)
	require.NoError(t, err)
	require.Empty(t, offsets)
	require.NotRegexp(t, "retired|"+s.group+"|"+s.topic, s.must("status", "--check")+s.run("doctor").out)
	require.Contains(t, s.must("audit", "consumer remove"), "not needed")
	require.Equal(t, inbox.Replayed, s.request("other", "r").Outcome)
	s.refuses("no consumer or inbox is named", "consumer", "remove", "retired", "--yes")

	s.config.Name = "first-name"
	s.start()
	s.settle()
	require.Equal(t, []string{"1:1", "3:3", "1:1"}, s.applied())
	s.requireNoRestore()

	s.must("consumer", "remove", "other", "--yes", "--brokers=")
	require.Equal(t, inbox.Applied, s.request("other", "r").Outcome)
}

func TestARemovalSparesAGroupThatIsNotItsOwnToDelete(t *testing.T) {
	s := newPayments(t)
	stop, _ := s.start()
	s.send(s.pay("1", "a", `{"amount": 1}`))
	committed := func() bool {
		offsets, err := kafka.GroupOffsets(t.Context(), s.producer, s.group)
		require.NoError(t, err)
		offset, _ := offsets.Lookup(s.topic, 0)
		return offset.At == 1
	}
	testenv.Eventually(t, "the offset to be committed", committed)
	require.NoError(t, stop())

	s.exec(`update oncepost.heartbeat set beat = 0, beat_at = now() - interval '1 minute'`)
	s.refuses("a restore or a copy", "consumer", "remove", "shop", "--yes")
	s.must("database", "detach", "--yes")
	s.must("consumer", "remove", "shop", "--yes")
	require.Zero(t, testenv.Value[int](t, s.pool, `select count(*) from oncepost.consumer_position`))
	require.True(t, committed(), "the group is the original's")
}

func TestAWorkerThatTheBrokersDoNotShowStopsARemovalAndSurvivesAReset(t *testing.T) {
	s := newPayments(t)
	s.start()
	s.send(s.pay("1", "a", `{"amount": 1}`))
	testenv.Eventually(t, "a heartbeat", func() bool { return testenv.Value[bool](t, s.pool, `select beat > 0 from oncepost.heartbeat`) })
	other, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	t.Cleanup(other.Close)
	wrongBrokers := "--brokers=" + other.ListenAddrs()[0]

	s.refuses("these brokers do not show it", "consumer", "remove", "shop", "--yes", wrongBrokers)
	s.must("consumer", "reset", "shop", "--yes", wrongBrokers)
	s.send(s.pay("2", "a", `{"amount": 2}`))
	require.Equal(t, []string{"1:1", "1:1", "2:2"}, s.applied())
	s.requireNoRestore()
}
