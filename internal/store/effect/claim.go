package effectstore

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/txn"
)

// The claim and its commit are one round trip, so a runner that freezes holds no lock. It
// also starts each effect's history entry, and keeps only the first and the latest 100.
const claim = `
	with here as (
		select {schema}.server_key() as server, effects_paused_at is not null or copy_cause is not null as paused from {schema}.installation),
	due as (
		select d.key from unnest($2::text[], $3::integer[]) k(kind, room), lateral (
			-- The planner cannot see k.room, so the inner limit gives it the largest.
			select key from (
				select key from {schema}.effect
				where kind = k.kind and state in ('pending', 'running', 'answered') and due_at <= now() and key <> all($5::text[])
				order by due_at limit $4 for update skip locked) locked
			limit k.room) d
		where (select server = $1 and not paused from here)),
	claimed as (
		update {schema}.effect e
		set state = 'running', token = $6, claimed_at = now(), due_at = now() + $8::interval,
			attempts = attempts + 1, tries = tries + 1, local = kind = any($9::text[]),
			ambiguous_since = least(ambiguous_since,
				-- The last attempt has no recorded end, so it may have called.
				case when state = 'running' and not local then claimed_at end,
				-- A restore may have lost the record of an earlier attempt.
				(select min(lost_from) from ` + restores + ` where was_due and old_cause and kind <> all($9::text[])))
		where key = any(array(select key from due))
		returning e.*),
	begun as (
		insert into {schema}.effect_attempt (key, number, token, actor) select key, attempts, token, $7 from claimed),
	trimmed as (
		delete from {schema}.effect_attempt a using claimed c
		where a.key = any(array(select key from claimed where attempts > 101)) and a.key = c.key and a.number between 2 and c.attempts - 100)
	select server, coalesce(key, ''), coalesce(kind, ''), payload, coalesce(inbox_batch, 0), coalesce(inbox_slot, 0),
		coalesce(trace_parent, ''), coalesce(trace_state, ''), coalesce(attempts, 0), coalesce(tries, 0),
		now() - ambiguous_since, declined, answer, coalesce(name, ''), cancelled_at is not null,
		coalesce(tenant, (select tenant from {schema}.consumer_inbox where batch = inbox_batch and slot = inbox_slot limit 1), 'default'),
		-- What a scheduled effect leads to begins at its time, unless a restore makes that time doubtful.
		coalesce(case when recorded_at is not null and old_cause is not true then created_at end, origin_at, now()), restores > 0,
		(select min(created_at) from {schema}.effect where ` + isScheduled + `) - clock_timestamp()
	from here left join claimed e on true,
		lateral (select count(*) as restores, bool_or(was_due and old_cause) as old_cause from ` + restores + `) r`

const restores = `{schema}.effect_restores(e.origin_at, e.recorded_at, e.created_at, e.cleared_at)`

// A row that is locked is being finished, or taken over, so it is not waited for.
const renew = `
	with mine as (
		select key, token from {schema}.effect where key = any($1) and token = any($2) and state = 'running'),
	renewed as (
		update {schema}.effect set due_at = now() + $3::interval
		where key = any(array(
			select key from {schema}.effect where key = any($1) and token = any($2) and state = 'running' for update skip locked))
		returning key)
	select key, key in (select key from renewed) from mine`

const unclaim = `
	with freed as (
		update {schema}.effect
		set state = case when declined is null then 'pending' else 'answered' end, token = null, due_at = now(), tries = tries - 1
		where state = 'running' and token = $1
		returning key, attempts)
	update {schema}.effect_attempt a set ended_at = now(), outcome = 'not_sent', detail = 'the claim''s commit had an unknown outcome'
	from freed f where (a.key, a.number) = (f.key, f.attempts)`

// The lock makes the commit wait for the standby even if nothing else was written.
const lockIfSyncStandby = `select from {schema}.installation where ` + pg.HasSyncStandby + ` for key share`

// replanBatch is [replan] for the statements of a batch.
const replanBatch = `set local plan_cache_mode = force_custom_plan`

const markAlive = `
	update {schema}.installation set effects_alive_at = now() where restore_detected_at is null and {schema}.server_key() = $1`

// MarkAlive records that the database has lost nothing up to now. It does nothing
// on another server than the checked one.
func (s *Store) MarkAlive(ctx context.Context, db Querier, checked string) error {
	return exec(ctx, db, s.schema.SQL(markAlive), checked)
}

// ClaimRequest asks for due effects.
type ClaimRequest struct {
	// Server was checked for a restore. On any other, nothing is claimed.
	Server string
	Kinds  []string
	// Limits are how many to claim of each kind.
	Limits []int
	// LocalKinds are those that have no provider.
	LocalKinds []string
	// InProgress are the keys that this runner is still working on.
	InProgress []string
	Token      uuid.UUID
	Runner     string
	Lease      time.Duration
}

// ClaimedEffect is an effect that is leased for one attempt.
type ClaimedEffect struct {
	Intent
	Token uuid.UUID
	// Number is the attempt's place in the effect's history. Tries counts the
	// attempts toward MaxAttempts, which leaves out those that sent nothing.
	Number, Tries int
	// AmbiguousFor is how long ago a request may first have reached the provider.
	// It is nil if none can have.
	AmbiguousFor *time.Duration
	// AfterRestore says that it was recorded soon after a restore. It may be for a request that the restore lost, and that was sent again.
	AfterRestore bool
	// Cancelled says that a cancel came too late to be sure of stopping it.
	Cancelled bool
	// Answer is set if only the follow-up is left.
	Answer *Answer
}

// Claims is what one claim leased.
type Claims struct {
	Effects []ClaimedEffect
	// Server is the name of the server that answered.
	Server string
	// At is just before the claim was sent, on this process's clock.
	At time.Time
	// UntilNext is the wait for the next scheduled effect of any kind, or nil if there is none.
	UntilNext *time.Duration
}

// Claim leases due effects, and returns once they and their leases are durable.
// After an error they may be leased all the same: see [Store.Unclaim].
func (s *Store) Claim(ctx context.Context, pool *pgxpool.Pool, r ClaimRequest) (claims Claims, err error) {
	scan := func(row pgx.CollectableRow) (ClaimedEffect, error) {
		c := ClaimedEffect{Token: r.Token}
		var declined *bool
		var body []byte
		err := row.Scan(&claims.Server, &c.Key, &c.Kind, &c.Payload, &c.Batch, &c.Slot,
			&c.Trace.Parent, &c.Trace.State, &c.Number, &c.Tries, &c.AmbiguousFor, &declined, &body, &c.Name, &c.Cancelled,
			&c.Tenant, &c.Origin, &c.AfterRestore, &claims.UntilNext)
		if declined != nil {
			c.Answer = &Answer{*declined, body}
		}
		return c, err
	}
	err = txn.Transact(ctx, pool, func(batch *pgx.Batch) {
		claims.At = time.Now()
		batch.Queue(`select ` + pg.ByIndex)
		batch.Queue(s.schema.SQL(claim),
			r.Server, r.Kinds, r.Limits, slices.Max(r.Limits), append([]string{}, r.InProgress...), r.Token, r.Runner, r.Lease,
			append([]string{}, r.LocalKinds...),
		).Query(func(rows pgx.Rows) (err error) {
			claims.Effects, err = pgx.CollectRows(rows, scan)
			return err
		})
	})
	if err != nil {
		return Claims{}, err
	}
	claims.Effects = slices.DeleteFunc(claims.Effects, func(c ClaimedEffect) bool { return c.Key == "" })
	return claims, nil
}

// Unclaim undoes a claim that failed, and for which the runner therefore called nothing. It
// fails for as long as a synchronous standby is down, so that the runner makes no claim meanwhile.
func (s *Store) Unclaim(ctx context.Context, pool *pgxpool.Pool, token uuid.UUID) error {
	return txn.Transact(ctx, pool, func(batch *pgx.Batch) {
		batch.Queue(replanBatch)
		batch.Queue(s.schema.SQL(unclaim), token)
		batch.Queue(s.schema.SQL(lockIfSyncStandby))
	})
}

// Renew extends leases. The result has each key that the tokens still hold, and
// says whether its lease was extended.
func (s *Store) Renew(ctx context.Context, db Querier, keys []string, tokens []uuid.UUID, lease time.Duration) (map[string]bool, error) {
	held := make(map[string]bool, len(keys))
	var key string
	var renewed bool
	rows, _ := db.Query(ctx, s.schema.SQL(renew), replan, keys, tokens, lease)
	_, err := pgx.ForEachRow(rows, []any{&key, &renewed}, func() error {
		held[key] = renewed
		return nil
	})
	return held, err
}

func exec(ctx context.Context, db Querier, sql string, args ...any) error {
	rows, _ := db.Query(ctx, sql, append([]any{replan}, args...)...)
	rows.Close()
	return rows.Err()
}
