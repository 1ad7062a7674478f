package effectstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

// Outcome is how an entry in an effect's history ended.
type Outcome string

// An attempt whose follow-up commits ends as its effect does: succeeded or declined.
const (
	// NotSent reached no provider.
	NotSent Outcome = "not_sent"
	// Ambiguous got no final answer.
	Ambiguous Outcome = "ambiguous"
	// NotFound is a look-up that found nothing, when a repeat was not safe.
	NotFound Outcome = "not_found"
	// GaveUp left the effect unknown.
	GaveUp Outcome = "unknown"
	// FollowUpFailed kept the answer for another try at the follow-up.
	FollowUpFailed Outcome = "follow_up_failed"
	// WorkFailed is a local job whose transaction did not commit.
	WorkFailed Outcome = "work_failed"
	// Resolved and Retried are an operator's entries.
	Resolved Outcome = "resolved"
	Retried  Outcome = "retried"
)

const (
	// Locking a row writes to the log. So a transaction that finds the effect already
	// finished, after an unknown commit, still waits for a synchronous standby.
	// The setting tells the SQL function cancel_effect whose follow-up or work is calling it.
	lockClaimed = `select state, pg_catalog.set_config('oncepost.effect', $1, true) from {schema}.effect where key = $1 and token = $2 for update`

	// The token stays, to tell its holder that an unknown commit went through.
	// The sub-select hides the retention from the planner, which would otherwise plan each execution.
	finish = `
		with ended as (
			update {schema}.effect_attempt set ended_at = clock_timestamp(), outcome = $3, detail = $7 where key = $1 and number = $2)
		update {schema}.effect e set state = $3, declined = $4, answer = $5, finished_at = now(),
			keep_until = now() + coalesce(nullif((select $6::interval), '0'), ` + retentionOfKind + `)
		where key = $1`

	addFollowUpKeys = `select {schema}.add_follow_up_keys($1, $2, $3)`

	release = `
		with released as (
			update {schema}.effect
			set state = $4, token = null, due_at = now() + $5::interval, declined = $6, answer = $7,
				tries = tries - ($8 in ('not_sent', 'work_failed'))::integer,
				ambiguous_since = coalesce(ambiguous_since, case when $8 not in ('not_sent', 'work_failed') then claimed_at end)
			where key = $1 and token = $2 and state = 'running'
			returning key)
		update {schema}.effect_attempt set ended_at = now(), outcome = $8, detail = $9, fenced = not exists (select from released)
		where key = $1 and token = $2 and number = $3 and ended_at is null
		returning fenced`

	// An answer that arrives after the lease was lost is still the provider's final one.
	// It is kept, unless another attempt is running, the effect has an answer already,
	// or an operator has since allowed a new call, whose result could differ.
	keepLateAnswer = `
		update {schema}.effect e set state = 'answered', due_at = now(), declined = $4, answer = $5
		where key = $1 and state in ('pending', 'unknown') and exists (
			select from {schema}.effect_attempt a
			where (a.key, a.token, a.number) = ($1, $2, $3) and (e.cleared_at is null or e.cleared_at < a.started_at))`
)

// QueueLock locks the claimed effect and reads its state, which is left empty
// if the claim's token no longer holds it.
func (s *Store) QueueLock(batch *pgx.Batch, c ClaimedEffect, state *State) {
	pg.Indexed(batch, func() {
		batch.Queue(s.schema.SQL(lockClaimed), c.Key, c.Token).Query(func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, []any{state, nil}, func() error { return nil })
			return err
		})
	})
}

// QueueFinish ends an effect that [Store.QueueLock] found running. A retention
// of zero means the one that is stored for its kind.
func (s *Store) QueueFinish(batch *pgx.Batch, c ClaimedEffect, answer Answer, detail string, retention time.Duration) {
	pg.Indexed(batch, func() {
		batch.Queue(s.schema.SQL(finish), c.Key, c.Number, answer.State(), answer.Declined, answer.Body, retention, detail)
	})
}

// QueueKeys puts the request that the effect came from in the stories of the keys that its follow-up used.
func (s *Store) QueueKeys(batch *pgx.Batch, c ClaimedEffect, keys []identity.KeyHash) {
	if c.Batch == 0 || len(keys) == 0 {
		return
	}
	keys = keys[:min(len(keys), maxFollowUpKeys)]
	tags, checks := make([]int32, len(keys)), make([][]byte, len(keys))
	for i := range keys {
		tags[i], checks[i] = keys[i].Tag(), keys[i].Check()
	}
	batch.Queue(s.schema.SQL(addFollowUpKeys), c.Batch, tags, checks)
}

// maxFollowUpKeys bounds the updates of one row, of which each key takes one.
const maxFollowUpKeys = 1000

// AttemptEnd is the end of an attempt that did not finish its effect.
type AttemptEnd struct {
	Outcome Outcome
	Detail  string
	// Wait is the time until the next attempt.
	Wait time.Duration
	// Answer is kept, so that the provider is not asked again.
	Answer *Answer
	// OnlyIfLeased drops the answer if the lease has gone to someone else.
	OnlyIfLeased bool
}

// Release records how an attempt ended and gives up the lease. If the lease had gone to
// someone else, it reports that the attempt was fenced. It is safe to repeat.
func (s *Store) Release(ctx context.Context, tx pgx.Tx, c ClaimedEffect, end AttemptEnd) (fenced bool, err error) {
	next := Pending
	var declined *bool
	var body []byte
	if end.Answer != nil {
		next, declined, body = Answered, &end.Answer.Declined, end.Answer.Body
	} else if end.Outcome == GaveUp {
		next = Unknown
	}
	err = tx.QueryRow(ctx, s.schema.SQL(release), replan,
		c.Key, c.Token, c.Number, next, end.Wait, declined, body, end.Outcome, end.Detail).Scan(&fenced)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return false, nil
	case err == nil && fenced && end.Answer != nil && !end.OnlyIfLeased:
		err = s.KeepLateAnswer(ctx, tx, c, *end.Answer)
	}
	return fenced, err
}

// KeepLateAnswer stores the answer to an attempt that no longer has its lease, if the effect still waits for one.
func (s *Store) KeepLateAnswer(ctx context.Context, db Querier, c ClaimedEffect, answer Answer) error {
	return exec(ctx, db, s.schema.SQL(keepLateAnswer), c.Key, c.Token, c.Number, answer.Declined, answer.Body)
}
