package sqltx

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
)

// Adapt turns code that takes a *sql.Tx into code that takes a pgx.Tx, by [Run].
func Adapt[A any](code func(context.Context, *sql.Tx, A) error) func(context.Context, pgx.Tx, A) error {
	return func(ctx context.Context, tx pgx.Tx, a A) error {
		return Run(ctx, tx, func(tx *sql.Tx) error { return code(ctx, tx, a) })
	}
}

// Adapt2 is [Adapt] for code with one more argument.
func Adapt2[A, B any](code func(context.Context, *sql.Tx, A, B) error) func(context.Context, pgx.Tx, A, B) error {
	return func(ctx context.Context, tx pgx.Tx, a A, b B) error {
		return Run(ctx, tx, func(tx *sql.Tx) error { return code(ctx, tx, a, b) })
	}
}
