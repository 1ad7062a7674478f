package effectstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/safetext"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const (
	lockForOperator = `select ` + ShownState + `, due_at > now() from {schema}.effect where key = $1 for update`

	resolve        = `update {schema}.effect set state = 'answered', token = null, due_at = now(), declined = $2, answer = $3 where key = $1`
	makeDueNow     = `update {schema}.effect set due_at = now() where key = $1`
	restartUnknown = `update {schema}.effect set state = 'pending', due_at = now(), tries = 0, ambiguous_since = null, cleared_at = now() where key = $1`

	insertOperatorAttempt = `
		with counted as (update {schema}.effect set attempts = attempts + 1 where key = $1 returning attempts)
		insert into {schema}.effect_attempt (key, number, actor, ended_at, outcome, detail)
		select $1, attempts, $2, now(), $3, $4 from counted`
)

// Resolve gives an effect the answer that an operator got from the provider.
// A runner then commits the follow-up, as for any answer.
func (s *Store) Resolve(ctx context.Context, tx pgx.Tx, by installstore.By, key string, answer Answer) error {
	state, err := s.lock(ctx, tx, key)
	if err != nil {
		return err
	}
	var answered bool
	if err := tx.QueryRow(ctx, s.schema.SQL(`select declined is not null from {schema}.effect where key = $1`), key).Scan(&answered); err != nil {
		return err
	}
	if answered {
		return fmt.Errorf("effect %s is %s and has its answer, which cannot be changed; see %s", key, state, s.ShowCommand(key))
	}
	if _, err := tx.Exec(ctx, s.schema.SQL(resolve), key, answer.Declined, answer.Body); err != nil {
		return err
	}
	return s.recordChange(ctx, tx, by, installstore.EffectChange{Key: key, From: string(state), ResolvedAs: string(answer.State())})
}

// Retry makes a waiting effect due now. For an unknown one, the operator
// asserts that the provider did not act, and it is called afresh under its key.
// Nothing changes unless the effect is still in the state that the operator saw.
func (s *Store) Retry(ctx context.Context, tx pgx.Tx, by installstore.By, key string, seen State) error {
	state, err := s.lock(ctx, tx, key)
	switch {
	case err != nil:
		return err
	case state != seen:
		return fmt.Errorf("effect %s has gone from %s to %s; see %s", key, seen, state, s.ShowCommand(key))
	case state == Scheduled:
		// After a restore, an effect whose time had not come is known not to have been called.
		return fmt.Errorf("effect %s is scheduled, and never runs before its time; see %s", key, s.ShowCommand(key))
	case state == Running:
		return fmt.Errorf("effect %s is due already: its lease has ended, and a runner will take it over", key)
	}
	statement := makeDueNow
	if state == Unknown {
		statement = restartUnknown
	}
	if _, err := tx.Exec(ctx, s.schema.SQL(statement), key); err != nil {
		return err
	}
	return s.recordChange(ctx, tx, by, installstore.EffectChange{Key: key, From: string(state)})
}

// lock refuses an effect that has finished or that a runner holds.
func (s *Store) lock(ctx context.Context, tx pgx.Tx, key string) (state State, err error) {
	var later bool
	err = tx.QueryRow(ctx, s.schema.SQL(lockForOperator), key).Scan(&state, &later)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		err = s.missing(key)
	case state == Succeeded || state == Declined || state == Cancelled:
		err = fmt.Errorf("effect %s has finished as %s, which cannot be changed", key, state)
	case state == Running && later:
		err = fmt.Errorf("a runner is working on effect %s; try again when its attempt has ended, after %s if need be", key, s.schema.Command("effect pause"))
	}
	return state, err
}

// recordChange adds what an operator did to the effect's history and to the audit trail.
func (s *Store) recordChange(ctx context.Context, tx pgx.Tx, by installstore.By, change installstore.EffectChange) error {
	action, outcome, detail := installstore.EffectRetry, Retried, by.Reason
	if change.ResolvedAs != "" {
		action, outcome, detail = installstore.EffectResolve, Resolved, fmt.Sprintf("as %s: %s", change.ResolvedAs, by.Reason)
	}
	if _, err := tx.Exec(ctx, s.schema.SQL(insertOperatorAttempt), change.Key, safetext.Escape(by.Actor), outcome, safetext.Escape(detail)); err != nil {
		return err
	}
	return installstore.Record(ctx, tx, s.schema, by, action, installstore.Facts{Effect: &change})
}

// Pause is why no effect is being claimed.
type Pause struct {
	Since  time.Time `json:"since"`
	Reason string    `json:"reason"`
	// LostFrom is set after a restore: attempts since then may be unrecorded.
	LostFrom *time.Time `json:"lost_from,omitempty"`
}

// Why is the reason that was given, or else says whether a restore was the cause.
func (p Pause) Why() string {
	if p.LostFrom != nil {
		return cmp.Or(p.Reason, "the database was restored")
	}
	return cmp.Or(p.Reason, "an operator gave no reason")
}

const (
	readPause = `
		select effects_paused_at, coalesce(effects_paused_for, ''), case when restore_detected_at is not null then effects_alive_at end
		from {schema}.installation where effects_paused_at is not null`

	// An ordinary pause leaves a restore's pause as it is, or resuming would skip the restore's precautions.
	pause = `
		update {schema}.installation
		set effects_paused_at = coalesce(effects_paused_at, now()), effects_paused_for = $1, restore_detected_at = case when $2 then now() end
		where $2 or restore_detected_at is null`

	recordRestore = `
		insert into {schema}.effect_restore (detected_at, lost_from)
		select restore_detected_at, effects_alive_at from {schema}.installation where restore_detected_at is not null`
	resume = `update {schema}.installation set effects_paused_at = null, effects_paused_for = null, restore_detected_at = null,
		promoted_at = case when restore_detected_at is null then promoted_at end,
		resumed_on = case when restore_detected_at is null then resumed_on else {schema}.server_key() end,
		resumed_at = case when restore_detected_at is null then resumed_at else now() end`
	// The lock makes it wait for a resume that is under way.
	selectJustResumed = `select {schema}.just_resumed(i) from {schema}.installation i for no key update`
)

// Paused returns nil while effects run.
func (s *Store) Paused(ctx context.Context, db Querier) (*Pause, error) {
	return s.paused(ctx, db, readPause)
}

func (s *Store) paused(ctx context.Context, db Querier, sql string) (*Pause, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(sql))
	found, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[Pause])
	if len(found) == 0 {
		return nil, err
	}
	return found[0], err
}

// Pause stops all claims. Attempts that have begun run to their end.
func (s *Store) Pause(ctx context.Context, tx pgx.Tx, by installstore.By, restored bool) error {
	if _, err := tx.Exec(ctx, s.schema.SQL(pause), safetext.Escape(by.Reason), restored); err != nil {
		return err
	}
	return installstore.Record(ctx, tx, s.schema, by, installstore.EffectPause, installstore.Facts{Pause: &installstore.EffectsPause{Restored: restored}})
}

// JustResumed reports whether an operator has just resumed effects after the restore that led to this server.
func (s *Store) JustResumed(ctx context.Context, tx pgx.Tx) (resumed bool, err error) {
	err = tx.QueryRow(ctx, s.schema.SQL(selectJustResumed)).Scan(&resumed)
	return resumed, err
}

// PauseIfForgotten pauses as for a restore if the database has no record of a claim that it committed.
func (s *Store) PauseIfForgotten(ctx context.Context, tx pgx.Tx, c ClaimedEffect) (forgotten bool, err error) {
	err = tx.QueryRow(ctx, s.schema.SQL(`select not exists (select from {schema}.effect where key = $1 and attempts >= $2)`), replan, c.Key, c.Number).
		Scan(&forgotten)
	if err != nil || !forgotten {
		return false, err
	}
	why := fmt.Sprintf("the database went back in time: it has lost attempt %d of effect %s", c.Number, c.Key)
	return true, s.Pause(ctx, tx, installstore.By{Actor: "oncepost", Reason: why}, true)
}

// Resume ends the pause that the operator saw. After a restore, every effect
// whose message was sent before now is from here on taken as ambiguous.
func (s *Store) Resume(ctx context.Context, tx pgx.Tx, by installstore.By, seen Pause) error {
	current, err := s.paused(ctx, tx, readPause+` for update`)
	if err != nil || current == nil {
		return err
	}
	if current.LostFrom != nil && seen.LostFrom == nil {
		return fmt.Errorf("a restore has just been detected; run %s again to see what that means", s.schema.Command("effect resume"))
	}
	for _, statement := range []string{recordRestore, resume} {
		if _, err := tx.Exec(ctx, s.schema.SQL(statement)); err != nil {
			return err
		}
	}
	ended := installstore.EffectsPause{Restored: current.LostFrom != nil}
	return installstore.Record(ctx, tx, s.schema, by, installstore.EffectResume, installstore.Facts{Pause: &ended})
}
