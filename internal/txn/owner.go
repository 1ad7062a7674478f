package txn

import (
	"context"

	"github.com/jackc/pgx/v5"
)

const connKey = "oncepost.txn"

type txKey struct{}

// owner returns the transaction behind tx, or nil if it is the user's own. It
// goes by the connection, so that it sees through any wrapper around tx.
func owner(ctx context.Context, tx pgx.Tx) *Tx {
	if h, is := tx.(*handle); is {
		return h.owner
	}
	// A wrapper leads to the handle's Conn, which must not take this for the user's call.
	if calling, is := ctx.Value(txKey{}).(*Tx); is {
		calling.askingOwner.Add(1)
		defer calling.askingOwner.Add(-1)
	}
	t, _ := tx.Conn().PgConn().CustomData()[connKey].(*Tx)
	return t
}

// Write runs one of oncepost's own statements for the user's code, which needs no
// grant for it under a role that it has set. In the user's own transaction it just runs.
func Write(ctx context.Context, tx pgx.Tx, statement func(context.Context, pgx.Tx) error) error {
	t := owner(ctx, tx)
	if t == nil {
		return statement(ctx, tx)
	}
	return t.noteInternal(t.runShielded(ctx, func(ctx context.Context) error { return statement(ctx, t.raw) }))
}
