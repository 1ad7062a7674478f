package outboxstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/txn"
)

// awaitStandby returns once the synchronous standby has every event that has been read. Without
// it, a failover could leave an event in Kafka for a change that never happened.
//
// The fence locks a row, so its commit waits for the standby. It also fails on
// any server but the one that the events were read from.
func (l *Lease) awaitStandby(ctx context.Context) error {
	err := l.fenced(ctx, func(*pgx.Batch) {})
	if errors.Is(err, txn.ErrUnknown) {
		return fmt.Errorf("events wait until the synchronous standby has them; see %s: %w", l.schema.Command("doctor"), err)
	}
	return err
}
