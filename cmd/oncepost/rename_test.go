package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/outbox"
)

// pay notes the operation, and makes an event and an effect for it.
func (s *site) pay(ctx context.Context, tx pgx.Tx, id string) error {
	events, err := outbox.New(outbox.Config{})
	require.NoError(s.t, err)
	effects, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(s.t, err)
	if _, err := tx.Exec(ctx, `insert into applied (id) values ($1)`, id); err != nil {
		return err
	}
	if _, err := effects.Enqueue(ctx, tx, effect.Effect{Kind: "payout"}); err != nil {
		return err
	}
	return events.Enqueue(ctx, tx, outbox.Event{Type: "Paid", Topic: "payments"})
}

// payer is a running consumer that pays for each message.
type payer struct {
	s     *site
	ended chan error
	stop  func() error
}

func (s *site) startPayer(group, name string, retention time.Duration) *payer {
	c, err := consumer.New(s.pool, consumer.Config{
		Brokers: testenv.Brokers(s.t), Group: group, Name: name, Topics: []string{s.topic}, Retention: retention,
		Identity: consumer.Header("id"), MaxAttempts: 1, Logger: testenv.Logger(s.t),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[string]) error {
			if m.Value == "poison" && !s.fixed.Load() {
				return errors.New("that is poison")
			}
			return s.pay(ctx, tx, m.ID)
		}),
	})
	require.NoError(s.t, err)
	ctx, cancel := context.WithCancel(s.t.Context())
	p := &payer{s: s, ended: make(chan error, 1)}
	go func() { p.ended <- c.Run(ctx) }()
	p.stop = sync.OnceValue(func() error { cancel(); return <-p.ended })
	s.t.Cleanup(func() { _ = p.stop() })
	return p
}

func (p *payer) failure() error {
	testenv.Eventually(p.s.t, "the consumer to stop by itself", func() bool { return len(p.ended) > 0 })
	return p.stop()
}

// payUntil runs a consumer until it has stored and committed the offset.
func (s *site) payUntil(group, name string, next int64) {
	p := s.startPayer(group, name, 0)
	admin := kadm.NewClient(testenv.Client(s.t))
	testenv.Eventually(s.t, "the offset to be committed", func() bool {
		offsets, _ := admin.FetchOffsets(s.t.Context(), group)
		committed, _ := offsets.Lookup(s.topic, 0)
		stored := s.texts(`select consumer from oncepost.consumer_position where consumer in ($1, $2) and next_offset = $3`, name, group, next)
		return len(p.ended) > 0 || committed.At == next && len(stored) > 0
	})
	require.NoError(s.t, p.stop())
}

func (s *site) texts(sql string, args ...any) []string {
	rows, _ := s.pool.Query(s.t.Context(), sql, args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(s.t, err)
	return texts
}

func (s *site) derivedIDs() []string {
	return s.texts(`select id from oncepost.outbox union all select key from oncepost.effect order by 1`)
}

func (s *site) restoreNoticed() bool {
	return len(s.texts(`select '' from oncepost.installation where restore_detected_at is not null`)) > 0
}

// loseAllWork leaves what a backup from before the first operation would have, but for the names.
func (s *site) loseAllWork() {
	s.exec(`truncate applied, oncepost.outbox, oncepost.effect, oncepost.consumer_inbox, oncepost.inbox_batch;
		update oncepost.consumer_position set next_offset = 0, leader_epoch = -1`)
}

func (s *site) request(name, id string) inbox.Report {
	box, err := inbox.New(s.pool, inbox.Config{Consumer: name, Wait: time.Second})
	require.NoError(s.t, err)
	return box.Do(s.t.Context(), inbox.Identity{ID: id}, nil, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		return inbox.Result{Value: []byte("paid")}, s.pay(ctx, tx, id)
	})
}

func TestRenameCarriesAllThatIsStoredAndStopsTheOldName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	billing, v2 := s.group, testenv.Name(t, "v2")
	testenv.Produce(t, s.record("a", "1", `""`), s.record("failed", "2", `"poison"`), s.record("held", "2", `""`), s.record("junk", "3", `"poison"`))
	old := s.startPayer(billing, "", 365*24*time.Hour)
	s.awaitOffset(4)
	testenv.Eventually(t, "the retention", func() bool { return len(s.texts(`select consumer from oncepost.consumer_retention`)) == 1 })
	s.must("quarantine", "discard", "--message-id=junk", "--yes")

	s.refuses("with 1 receipt, 1 position, 2 records in quarantine", "consumer", "rename", billing, v2)
	require.Equal(t, []admin.Rename{{From: billing, To: v2, Receipts: 1, Positions: 1, Quarantined: 2, Groups: []string{billing}}},
		jsonLines[admin.Rename](t, s.must("consumer", "rename", billing, v2, "--yes", "--reason=a new team", "--json")))
	require.Equal(t, "a new team", jsonLines[admin.AuditEntry](t, s.must("audit", "consumer rename", "--json"))[0].Reason)

	testenv.Produce(t, s.record("a", "1", `""`), s.record("behind", "2", `""`), s.record("b", "1", `""`))
	require.ErrorIs(t, old.failure(), consumer.ErrRenamed)
	require.ErrorIs(t, s.startPayer(billing, "", 0).failure(), consumer.ErrRenamed)
	require.ErrorIs(t, s.startPayer(testenv.Name(t, "any"), billing, 0).failure(), consumer.ErrRenamed)
	require.ErrorIs(t, s.startPayer(billing, "third", 0).failure(), consumer.ErrGroupBound)
	for _, table := range s.texts(`select table_name::text from information_schema.columns where (table_schema, column_name) = ('oncepost', 'consumer')`) {
		require.Empty(t, s.texts(`select consumer from oncepost.`+table+` where consumer <> $1`, v2), table)
	}
	require.Equal(t, []string{v2}, s.texts(`select consumer from oncepost.consumer_retention where retention = interval '365 days'`))

	s.startPayer(v2, "", 0)
	s.awaitOffset(7)
	s.fixed.Store(true)
	s.must("quarantine", "retry", "--all", "--consumer", v2)
	s.awaitApplied("a", "b", "failed", "held", "behind")
	require.False(t, s.restoreNoticed())
	require.Contains(t, s.must("inspect", "junk", "--consumer", v2), "discarded")
}

func TestAMessageRedoneAfterRenamesKeepsItsIDsAndTheRestoreIsNoticed(t *testing.T) {
	t.Parallel()
	for name, newGroup := range map[string]bool{"same group": false, "new group": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			testenv.Produce(t, s.record("a", "1", `""`))
			s.payUntil(s.group, "first", 1)
			s.must("consumer", "rename", "first", "second", "--yes")
			testenv.Produce(t, s.record("b", "1", `""`))
			s.payUntil(s.group, "second", 2)
			require.False(t, s.restoreNoticed())
			before := s.derivedIDs()
			require.Len(t, before, 4)

			s.must("consumer", "rename", "second", "third", "--yes")
			s.loseAllWork()
			if newGroup {
				s.group = testenv.Name(t, "group")
			}
			s.payUntil(s.group, "third", 2)
			require.Equal(t, before, s.derivedIDs())
			require.True(t, s.restoreNoticed())
		})
	}
}

func TestARestoreThatUndoesARenameStopsTheNewName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("a", "1", `""`))
	s.payUntil(s.group, "first", 1)
	tables := s.texts(`select tablename::text from pg_tables where schemaname = 'oncepost' and tablename ~ '^(consumer|inbox)_'`)
	var restore string
	for _, table := range tables {
		s.exec(fmt.Sprintf(`create table backup_%s as table oncepost.%[1]s`, table))
		restore += fmt.Sprintf(`delete from oncepost.%s; insert into oncepost.%[1]s table backup_%[1]s;`, table)
	}
	s.must("consumer", "rename", "first", "second", "--yes")
	group := testenv.Name(t, "group")
	testenv.Produce(t, s.record("b", "1", `""`))
	s.payUntil(group, "second", 2)
	before := s.derivedIDs()

	running := s.startPayer(group, "second", 0)
	admin := kadm.NewClient(testenv.Client(t))
	testenv.Eventually(t, "the consumer to join", func() bool {
		groups, _ := admin.DescribeGroups(t.Context(), group)
		return groups[group].State == "Stable"
	})
	// A real restore never happens in the middle of a worker's transaction, so this one waits for the name's lock.
	s.exec(`select pg_advisory_xact_lock(oncepost.name_lock('second'));
		delete from oncepost.consumer_name; delete from applied where id = 'b';
		delete from oncepost.outbox where inbox_batch not in (select id from backup_inbox_batch);
		delete from oncepost.effect where inbox_batch not in (select id from backup_inbox_batch);` + restore)
	require.ErrorIs(t, running.failure(), consumer.ErrRenamed)
	require.ErrorIs(t, s.startPayer(group, "second", 0).failure(), consumer.ErrGroupBound)

	// The worker may have noted itself as the partition's owner after the restore.
	s.exec(`insert into oncepost.consumer_owner (consumer, topic, partition) values ('second', '` + s.topic + `', 0) on conflict do nothing`)
	s.must("consumer", "rename", "first", "second", "--yes")
	s.payUntil(group, "second", 2)
	require.Equal(t, []string{"a", "b"}, s.applied())
	require.Equal(t, before, s.derivedIDs())
	require.True(t, s.restoreNoticed())
}

func TestTheDatabaseRefusesWorkUnderAnOldName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.Equal(t, inbox.Applied, s.request("old", "a").Outcome)
	box, err := inbox.New(nil, inbox.Config{Consumer: "old"})
	require.NoError(t, err)
	begin := func(level pgx.TxIsoLevel) pgx.Tx {
		tx, err := testenv.Pool(t, s.url).BeginTx(t.Context(), pgx.TxOptions{IsoLevel: level})
		require.NoError(t, err)
		t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
		_, err = tx.Exec(t.Context(), `select from applied`)
		require.NoError(t, err)
		return tx
	}
	underWay, oldSnapshot := begin(pgx.ReadCommitted), begin(pgx.RepeatableRead)
	_, err = box.Claim(t.Context(), underWay, inbox.Identity{ID: "under way"}, nil)
	require.NoError(t, err)

	renamed := make(chan invocation, 1)
	go func() { renamed <- s.run("consumer", "rename", "old", "new", "--yes") }()
	testenv.Eventually(t, "the rename to wait for the claim", func() bool {
		return len(s.texts(`select '' from pg_stat_activity where datname = current_database() and wait_event = 'advisory'`)) > 0
	})
	require.Equal(t, inbox.Unknown, s.request("new", "a").Outcome)
	require.NoError(t, underWay.Commit(t.Context()))
	require.Contains(t, (<-renamed).out, "with 2 receipts")

	_, err = box.Claim(t.Context(), oldSnapshot, inbox.Identity{ID: "a"}, nil)
	require.Equal(t, "40001", pg.Code(err), err)
	report := s.request("old", "a")
	require.Equal(t, inbox.Unknown, report.Outcome)
	require.ErrorContains(t, report.Cause, `was renamed to "new"`)
	// A worker of schema version 1 stores a position without asking.
	_, err = s.pool.Exec(t.Context(), `insert into oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset)
		values ('old', 't', 0, gen_random_uuid(), 'g', 0, 0) on conflict do nothing`)
	require.ErrorContains(t, err, `was renamed to "new"`)

	require.Equal(t, "paid", string(s.request("new", "a").Result.Value))
	require.Equal(t, inbox.Replayed, s.request("new", "under way").Outcome)
	require.Equal(t, []string{"a"}, s.applied())
}

func TestRenameNeverMergesConsumersOrPassesANameOn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.request("one", "a")
	s.request("two", "a")
	s.refuses("no consumer or inbox is named", "consumer", "rename", "typo", "three", "--yes")
	s.refuses("both names", "consumer", "rename", "one", "one", "--yes")
	s.refuses("the new name is empty", "consumer", "rename", "one", "", "--yes")
	s.refuses("cannot be merged", "consumer", "rename", "one", "two", "--yes")
	s.must("consumer", "rename", "one", "it's three", "--yes")
	s.refuses("already renamed", "consumer", "rename", "one", "four", "--yes")
	s.refuses("belonged to another consumer", "consumer", "rename", "two", "one", "--yes")
	s.refuses("was renamed", "consumer", "bind", "group", "one", "--yes")

	s.must("consumer", "rename", "it's three", "one", "--yes")
	require.Equal(t, inbox.Replayed, s.request("one", "a").Outcome)
	require.Equal(t, inbox.Unknown, s.request("it's three", "a").Outcome)
	require.Equal(t, []string{"a", "a"}, s.applied())
}

func TestRenameUnderLoadAppliesEachMessageOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var ids []string
	var records []*kgo.Record
	for i := range 800 {
		ids, records = append(ids, fmt.Sprint(i)), append(records, s.record(fmt.Sprint(i), "k", `""`))
	}
	testenv.Produce(t, append(records, s.record("0", "k", `""`))...)
	old := s.startPayer(s.group, "old", 0)
	testenv.Eventually(t, "the first batch", func() bool { return len(s.applied()) > 0 })
	s.must("consumer", "rename", "old", "new", "--yes")
	require.ErrorIs(t, old.failure(), consumer.ErrRenamed)
	s.payUntil(s.group, "new", 801)
	require.Equal(t, ids, s.applied())
	require.False(t, s.restoreNoticed())
}

func TestBindHandsAGroupOverAndSaysWhatThatRepeats(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("a", "1", `""`), s.record("failed", "2", `"poison"`))
	s.payUntil(s.group, "A", 2)
	first := s.startPayer(s.group, "A", 0)
	require.ErrorIs(t, s.startPayer(s.group, "B", 0).failure(), consumer.ErrGroupBound)

	s.refuses("already bound", "consumer", "bind", s.group, "A", "--yes")
	s.refuses("OVERTAKE up to 1 record", "consumer", "bind", s.group, "B")
	require.Equal(t, []admin.Binding{{Group: s.group, From: "A", To: "B"}}, jsonLines[admin.Binding](t, s.must("consumer", "bind", s.group, "B", "--yes", "--json")))
	require.Len(t, jsonLines[admin.AuditEntry](t, s.must("audit", "consumer bind", "--json")), 1)
	require.ErrorIs(t, first.failure(), consumer.ErrGroupBound)

	testenv.Produce(t, s.record("b", "1", `""`))
	s.payUntil(s.group, "B", 3)
	require.Equal(t, []string{"a", "b"}, s.applied())
	s.refuses("up to 1 record that B has handled would be APPLIED AGAIN", "consumer", "bind", s.group, "A")
}

func TestARequestRedoneAfterRenamesKeepsItsIDs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.request("first", "a")
	s.must("consumer", "rename", "first", "second", "--yes")
	s.request("second", "b")
	before := s.derivedIDs()
	require.Len(t, before, 4)

	s.must("consumer", "rename", "second", "third", "--yes")
	s.loseAllWork()
	s.request("third", "a")
	s.request("third", "b")
	require.Equal(t, before, s.derivedIDs())
}
