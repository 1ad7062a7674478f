package effectstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Evidence is what is known, since the server last changed, about attempts that the database may have lost.
type Evidence struct {
	// Since is how long ago the change was noticed.
	Since time.Duration
	// PromotedAt is set until a promotion or an upgrade has been settled.
	PromotedAt *time.Time
	// WithOperator says that effects are paused for a restore, or have been resumed from one since the change.
	WithOperator bool

	// Unconfirmed are the senders of heartbeats that have not compared them with Kafka's yet.
	Unconfirmed []string
	// Earlier counts the senders from before the change, which alone have anything to compare. Of those, Confirmed have done so.
	Earlier, Confirmed int
	// SinceBeat is the time since any sender's last heartbeat, or nil if there is no sender.
	SinceBeat *time.Duration

	// Survived counts the runners that ran through the change and found their attempts. Stopped counts those that ended before it.
	Survived, Stopped int
	// Awaited counts the runners that were running at the promotion, and have not been heard from.
	// Of those, AwaitedAsync had commits that waited for no standby.
	Awaited, AwaitedAsync int
	// AnyIgnoresKeys says that some runner has a provider to which a repeat is not safe.
	AnyIgnoresKeys bool
}

const (
	// A relay or a worker that starts with a runner has announced itself within this time.
	awaitAnnouncements = 3 * time.Second
	// One sender's heartbeats show that nothing was lost up to its last beat. The others get this long to agree.
	awaitSenders = 30 * time.Second
)

// AwaitsSenders reports whether only Kafka can show that the database is no snapshot, and has not yet.
func (e Evidence) AwaitsSenders() bool {
	if e.WithOperator || e.Survived > 0 {
		return false
	}
	return e.Earlier > 0 && e.Confirmed == 0 || len(e.Unconfirmed) > 0 && e.Since < awaitSenders || e.Confirmed == 0 && e.Since < awaitAnnouncements
}

// A sender whose heartbeats ended well before the last runner did has been retired.
const selectEvidence = `
	select now() - checked_at, promoted_at,
		restore_detected_at is not null or {schema}.just_resumed(i) or exists (select from {schema}.effect_restore r where r.resumed_at > checked_at),
		h.*, r.*
	from {schema}.installation i,
	lateral (
		select coalesce(array_agg(sender order by sender) filter (where server is distinct from i.server), '{}'),
			count(*) filter (where created_at < checked_at), count(*) filter (where created_at < checked_at and server = i.server),
			case when count(*) > 0 then now() - coalesce(max(beat_at) filter (where beat > 0), now() - interval '1 day') end
		from {schema}.heartbeat where in_kafka is not false and beat_at > effects_alive_at - interval '1 minute') h,
	(select count(*) filter (where state = 'survived'), count(*) filter (where state = 'stopped'),
		count(*) filter (where state = 'awaited'), count(*) filter (where state = 'awaited' and not synchronous),
		coalesce(bool_or(not honours_keys and state <> 'stopped'), false)
	 from {schema}.effect_runner) r`

// Evidence is valid once the location has been checked on this server.
func (s *Store) Evidence(ctx context.Context, db Querier) (Evidence, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectEvidence))
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Evidence])
}

const (
	settlePromotion = `
		with settled as (update {schema}.installation set promoted_at = null where promoted_at = $1 returning 1),
		given_up as (update {schema}.effect_runner set state = 'running' where state = 'awaited' and exists (select from settled))
		select exists (select from settled)`
	assumeLoss = `insert into {schema}.effect_restore (detected_at, lost_from) select checked_at, effects_alive_at from {schema}.installation`
)

// SettlePromotion reports false if another runner has settled it, or there has been a later one.
func (s *Store) SettlePromotion(ctx context.Context, tx pgx.Tx, promotedAt time.Time) (settled bool, err error) {
	err = tx.QueryRow(ctx, s.schema.SQL(settlePromotion), promotedAt).Scan(&settled)
	return settled, err
}

// AssumeLoss takes every effect whose message was sent before now as ambiguous, as resuming from a restore does.
func (s *Store) AssumeLoss(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, s.schema.SQL(assumeLoss))
	return err
}
