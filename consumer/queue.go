package consumer

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/txn"
)

// QueueExec is tx.Exec for an INSERT, UPDATE, DELETE or MERGE whose result the handler does not
// need. It returns at once. The write is sent in one round trip with those of the batch's other
// messages, in order, and before any other statement, so every read sees it.
//
// If the write fails, its message fails as if the handler had returned the error, and no other
// message does. The handler cannot recover from that, even with a savepoint.
//
// The arguments are copied. A statement of another kind, or with an argument that has
// private pointers, runs at once.
func QueueExec(ctx context.Context, tx pgx.Tx, sql string, arguments ...any) error {
	return txn.QueueWrite(ctx, tx, txn.Statement{SQL: sql, Arguments: arguments, Rows: txn.AnyRows})
}

// QueueExecRows is [QueueExec] for a write that fails unless it changes exactly this many rows.
func QueueExecRows(ctx context.Context, tx pgx.Tx, rows int64, sql string, arguments ...any) error {
	if rows < 0 {
		return Permanent(fmt.Errorf("a queued write cannot change %d rows", rows))
	}
	return txn.QueueWrite(ctx, tx, txn.Statement{SQL: sql, Arguments: arguments, Rows: rows})
}
