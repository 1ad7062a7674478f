// Package installstore records who skipped, discarded or moved what, and why.
package installstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// By is who took an action, and their reason.
type By struct{ Actor, Reason string }

// Audit writes the entry in the transaction that takes the action, which is
// named as its command is: "quarantine discard".
func Audit(ctx context.Context, tx pgx.Tx, schema pg.Schema, by By, action, subject string) error {
	_, err := tx.Exec(ctx, schema.SQL(`insert into {schema}.audit (actor, action, subject, reason) values ($1, $2, $3, $4)`),
		safetext.Escape(by.Actor), action, safetext.Escape(subject), safetext.Escape(by.Reason))
	return err
}
