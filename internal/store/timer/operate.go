package timerstore

import (
	"context"

	"github.com/jackc/pgx/v5"
)

const (
	// Scheduling a name again changes scheduled_at, so an operator never acts on a timer that they have not seen.
	asSeen      = ` where tenant = $1 and name = $2 and scheduled_at = $3`
	deleteSeen  = `delete from {schema}.timer` + asSeen
	makeSeenDue = `update {schema}.timer set due_at = least(due_at, clock_timestamp())` + asSeen
)

// CancelSeen cancels the timer, and reports whether it was still waiting as it was read.
func (s *Store) CancelSeen(ctx context.Context, tx pgx.Tx, timer Summary) (bool, error) {
	return s.changeSeen(ctx, tx, deleteSeen, timer)
}

// MakeDue has the relay fire the timer now, and reports whether it was still waiting as it was read.
func (s *Store) MakeDue(ctx context.Context, tx pgx.Tx, timer Summary) (bool, error) {
	return s.changeSeen(ctx, tx, makeSeenDue, timer)
}

func (s *Store) changeSeen(ctx context.Context, tx pgx.Tx, statement string, timer Summary) (bool, error) {
	tag, err := tx.Exec(ctx, s.schema.SQL(statement), timer.Tenant, timer.Name, timer.ScheduledAt)
	return tag.RowsAffected() == 1, err
}
