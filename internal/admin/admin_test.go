package admin_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/migrations"
)

var onCall = admin.By{Actor: "on-call", Reason: "a drill"}

// oddID has what a subject escapes, and what it separates its parts with.
const oddID = "a: \"b\" message=\"c\" \\ \x1b[2J \u2028 é"

// fixture is an installation with no workers, whose consumer "shop" is at offset 10 of orders/0.
type fixture struct {
	*admin.Admin
	t    *testing.T
	pool *pgxpool.Pool
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	f := &fixture{Admin: admin.New(pool, schema, nil), t: t, pool: pool}
	f.exec(`insert into oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset)
		values ('shop', 'orders', 0, gen_random_uuid(), 'shops', 0, 10)`)
	return f
}

func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	_, err := f.pool.Exec(f.t.Context(), sql, args...)
	require.NoError(f.t, err)
}

func (f *fixture) quarantine(offset int64, messageID string) {
	f.t.Helper()
	f.exec(`insert into oncepost.quarantine (consumer, topic, partition, topic_id, "offset", leader_epoch, headers, timestamp_ms,
			tenant, source, message_id, reason, cause)
		values ('shop', 'orders', 0, gen_random_uuid(), $1, 0, '{}', 0, 'acme', '/till', $2, 'failed', 'no stock')`, offset, messageID)
}

func (f *fixture) audit() []admin.AuditEntry {
	f.t.Helper()
	var entries []admin.AuditEntry
	require.NoError(f.t, f.Audit(f.t.Context(), admin.AuditFilter{Limit: 100}, func(e admin.AuditEntry) error {
		entries = append(entries, e)
		return nil
	}))
	return entries
}

func (f *fixture) inspect(messageID string) *admin.Story {
	f.t.Helper()
	stories, err := f.Inspect(f.t.Context(), admin.MessageQuery{MessageID: messageID, Tenant: "acme"})
	require.NoError(f.t, err)
	require.Len(f.t, stories, 1)
	return stories[0]
}

func discardedAt(id, offset int64) *installstore.DiscardedRecord {
	return &installstore.DiscardedRecord{
		ID: id, Reason: "failed", Topic: "orders", Offset: offset, Consumer: "shop", Tenant: "acme", Source: "/till", MessageID: oddID,
	}
}

func TestADiscardTakesOnlyWhatWasPlannedAndIsFoundByItsFacts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.quarantine(3, oddID)
	plan, err := f.PlanRecords(t.Context(), admin.RecordFilter{}, true)
	require.NoError(t, err)
	f.quarantine(4, "later")
	discarded, err := f.DiscardRecords(t.Context(), onCall, plan, nil)
	require.NoError(t, err)
	require.EqualValues(t, 1, discarded)
	require.Equal(t, admin.Quarantined, f.inspect("later").Outcome)

	f.exec(`update oncepost.audit set subject = 'in other words'`)
	story := f.inspect(oddID)
	require.Equal(t, admin.Discarded, story.Outcome)
	require.Equal(t, discardedAt(plan.IDs[0], 3), story.Discards[0].Facts.Record)
}

func TestADiscardThatVersion1WritesIsFoundUnderTheConsumersPresentName(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	subject := fmt.Sprintf(`record 7 (failed) at orders/0@3: consumer="shop" tenant="acme" source="/till" message=%q`, oddID)
	f.exec(`insert into oncepost.audit (actor, action, subject, reason) values ('ann', 'quarantine discard', $1, 'junk')`, subject)
	plan, err := f.PlanRename(t.Context(), "shop", "store")
	require.NoError(t, err)
	_, err = f.Rename(t.Context(), onCall, plan)
	require.NoError(t, err)

	story := f.inspect(oddID)
	require.Equal(t, "store", story.Consumer)
	require.Equal(t, discardedAt(7, 3), story.Discards[0].Facts.Record)
	_, err = f.Inspect(t.Context(), admin.MessageQuery{MessageID: "c"})
	require.ErrorIs(t, err, admin.ErrNotFound)

	// Version 1 finds a new discard only if its subject has the same form.
	f.exec(`alter table oncepost.quarantine alter id restart with 7`)
	f.quarantine(3, oddID)
	_, err = f.DiscardRecords(t.Context(), onCall, admin.RecordsPlan{IDs: []int64{7}}, nil)
	require.NoError(t, err)
	require.Equal(t, subject, f.audit()[2].Subject)
}

func TestAGapThatHasGrownSinceItsPlanIsNotAccepted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`update oncepost.consumer_position set pause_reason = 'gap', resume_offset = 20`)
	plan, err := f.PlanAcceptGap(t.Context(), admin.PositionFilter{}, nil)
	require.NoError(t, err)
	f.exec(`update oncepost.consumer_position set resume_offset = 30`)
	_, err = f.AcceptGap(t.Context(), onCall, plan)
	require.ErrorContains(t, err, "no longer as shown")
	require.Empty(t, f.audit())

	plan, err = f.PlanAcceptGap(t.Context(), admin.PositionFilter{}, nil)
	require.NoError(t, err)
	moves, err := f.AcceptGap(t.Context(), onCall, plan)
	require.NoError(t, err)
	want := admin.Move{Consumer: "shop", Topic: "orders", From: 10, To: 30, Pause: "gap"}
	require.Equal(t, []admin.Move{want}, moves)
	require.Equal(t, installstore.Facts{Move: &want}, f.audit()[0].Facts)
}

func TestARestoreAfterThePlanKeepsEffectsPaused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.NoError(t, f.PauseEffects(t.Context(), onCall, false))
	plan, err := f.PlanResumeEffects(t.Context())
	require.NoError(t, err)
	require.NoError(t, f.PauseEffects(t.Context(), onCall, true))
	require.ErrorContains(t, f.ResumeEffects(t.Context(), onCall, plan), "a restore has just been detected")

	entries := f.audit()
	require.Len(t, entries, 2)
	require.Equal(t, &installstore.EffectsPause{}, entries[0].Facts.Pause)
	require.Equal(t, &installstore.EffectsPause{Restored: true}, entries[1].Facts.Pause)
}

func TestErrorsTellAMissingThingFromABadRequest(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	for _, c := range []struct{ got, want error }{
		{errorOf(f.Record(ctx, 7)), admin.ErrNotFound},
		{errorOf(f.Effect(ctx, "k")), admin.ErrNotFound},
		{errorOf(f.PlanDiscardEvents(ctx, 0, false)), admin.ErrNotFound},
		{errorOf(f.PlanRecords(ctx, admin.RecordFilter{IDs: []int64{7}}, false)), admin.ErrNotFound},
		{errorOf(f.PlanRecords(ctx, admin.RecordFilter{}, false)), admin.ErrInvalid},
		{errorOf(f.PlanRetryEffects(ctx, nil, admin.EffectFilter{Kind: "payout"})), admin.ErrInvalid},
		{errorOf(f.PlanSeek(ctx, admin.PositionFilter{}, admin.SeekTarget{})), admin.ErrInvalid},
		{errorOf(f.PlanSeek(ctx, admin.PositionFilter{}, admin.SeekTarget{Latest: true})), admin.ErrNoKafka},
	} {
		require.ErrorIs(t, c.got, c.want)
	}
}

func errorOf[T any](_ T, err error) error { return err }
