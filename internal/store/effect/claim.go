package effectstore

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// server changes when the installation row may have been put back from a copy:
// on another or a restarted server, in another database, or in a new table.
const server = `concat_ws('/', extract(epoch from pg_postmaster_start_time()),
	(select oid from pg_database where datname = current_database()), tableoid)`

// The claim is one statement outside any transaction block, so a runner that
// freezes holds no lock, and an idle one costs a statement a poll.
const claim = `
	with here as (
		select ` + server + ` as server, effects_paused_at is not null as paused from {schema}.installation),
	due as (
		select d.key from unnest($2::text[], $3::integer[]) k(kind, room), lateral (
			-- The inner limit is one that the planner can see.
			select key from (
				select key from {schema}.effect
				where kind = k.kind and state in ('pending', 'running', 'answered') and due_at <= now() and key <> all($5::text[])
				order by due_at limit $4 for update skip locked) locked
			limit k.room) d
		where (select server = $1 and not paused from here)),
	claimed as (
		update {schema}.effect e
		set state = 'running', token = $6, claimed_at = now(), due_at = now() + $8::interval,
			attempts = attempts + 1, tries = tries + 1,
			ambiguous_since = least(ambiguous_since,
				-- The last attempt has no recorded end.
				case when state = 'running' then claimed_at end,
				-- A restore may have taken its attempts' records.
				(select min(lost_from) from {schema}.effect_restore r
				 where e.origin_at <= r.resumed_at and e.created_at < r.resumed_at + interval '7 days'
				   and (e.cleared_at is null or e.cleared_at < r.detected_at)))
		where key = any(array(select key from due))
		returning e.*),
	begun as (
		insert into {schema}.effect_attempt (key, number, token, actor) select key, attempts, token, $7 from claimed),
	trimmed as (
		delete from {schema}.effect_attempt a using claimed c
		where c.attempts > 101 and a.key = c.key and a.number between 2 and c.attempts - 100)
	select server, coalesce(key, ''), coalesce(kind, ''), payload, coalesce(inbox_batch, 0), coalesce(inbox_slot, 0),
		coalesce(trace_parent, ''), coalesce(trace_state, ''), coalesce(origin_at, now()), coalesce(attempts, 0), coalesce(tries, 0),
		now() - ambiguous_since, declined, answer
	from here left join claimed on true`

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
	update {schema}.effect_attempt a set ended_at = now(), outcome = 'not_sent', detail = 'the reply to the claim was lost'
	from freed f where (a.key, a.number) = (f.key, f.attempts)`

const markAlive = `
	update {schema}.installation set effects_alive_at = now() where restore_detected_at is null and ` + server + ` = $1`

// Server names the server and the copy of the database that db leads to.
func (s *Store) Server(ctx context.Context, db Querier) (name string, err error) {
	err = db.QueryRow(ctx, s.schema.SQL(`select `+server+` from {schema}.installation`)).Scan(&name)
	return name, err
}

// MarkAlive records that the database has lost nothing so far, if it is still
// the one that was checked.
func (s *Store) MarkAlive(ctx context.Context, db Querier, checked string) error {
	return exec(ctx, db, s.schema.SQL(markAlive), checked)
}

// Request asks for due effects.
type Request struct {
	// Server is the one that was checked. No other gives anything.
	Server string
	Kinds  []string
	// Room is how many to claim of each kind.
	Room []int
	// Busy are the keys that this runner is still working on.
	Busy   []string
	Token  uuid.UUID
	Runner string
	Lease  time.Duration
}

// Claim is a committed attempt at an effect.
type Claim struct {
	Intent
	Token         uuid.UUID
	Number, Tries int
	// Ambiguous is how long ago a request may first have reached the provider.
	// It is nil if none can have.
	Ambiguous *time.Duration
	// Answer is set if only the follow-up is left.
	Answer *Answer
}

// Claim leases due effects, and returns the name of the server that answered.
// After an error they may be leased all the same: see [Store.Unclaim].
func (s *Store) Claim(ctx context.Context, db Querier, r Request) (claims []Claim, server string, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(claim), replan,
		r.Server, r.Kinds, r.Room, slices.Max(r.Room), append([]string{}, r.Busy...), r.Token, r.Runner, r.Lease)
	claims, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (Claim, error) {
		c := Claim{Token: r.Token}
		var declined *bool
		var body []byte
		err := row.Scan(&server, &c.Key, &c.Kind, &c.Payload, &c.Batch, &c.Slot,
			&c.Trace.Parent, &c.Trace.State, &c.Origin, &c.Number, &c.Tries, &c.Ambiguous, &declined, &body)
		if declined != nil {
			c.Answer = &Answer{*declined, body}
		}
		return c, err
	})
	return slices.DeleteFunc(claims, func(c Claim) bool { return c.Key == "" }), server, err
}

// Unclaim gives back what a claim took, for a runner that never saw its reply
// and so called nothing.
func (s *Store) Unclaim(ctx context.Context, db Querier, token uuid.UUID) error {
	return exec(ctx, db, s.schema.SQL(unclaim), token)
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
