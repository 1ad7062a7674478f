package effect

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/readiness"
)

// healthSource makes a Runner a health.Part.
type healthSource = readiness.Source

func (r *Runner) newHealthSource() healthSource {
	return readiness.NewSource(readiness.Subject{Name: "effect runner", Pool: r.pool, Schema: r.schema, Running: r.running.Load, Notes: r.healthNotes})
}

// healthNotes leaves out the reason for a pause, which is an operator's free text.
func (r *Runner) healthNotes(ctx context.Context, db *pgxpool.Pool) []string {
	if pause, _ := r.store.Paused(ctx, db); pause == nil { // an outage has a line of its own
		return nil
	}
	return []string{"effects are paused; for the reason, run: " + r.schema.Command("status") + "; to go on, run: " + r.schema.Command("effect resume")}
}
