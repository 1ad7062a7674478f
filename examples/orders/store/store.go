// Package store holds the service's queries, in the shape that sqlc generates.
// It knows nothing of oncepost: a handler's transaction is a DBTX like any other.
package store

import (
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Schema creates the service's table if it is missing.
//
//go:embed schema.sql
var Schema string

// DBTX is a pool, a connection or a transaction.
type DBTX interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

// Queries runs the service's statements.
type Queries struct{ db DBTX }

// New returns queries that run on db.
func New(db DBTX) *Queries { return &Queries{db: db} }

// Order is what a customer owes.
type Order struct {
	ID       string
	Customer string
	Total    int64
}

const addOrder = `insert into orders (id, customer, total) values ($1, $2, $3) on conflict (id) do nothing`

// AddOrder returns 0 if the ID is taken.
func (q *Queries) AddOrder(ctx context.Context, arg Order) (int64, error) {
	result, err := q.db.Exec(ctx, addOrder, arg.ID, arg.Customer, arg.Total)
	return result.RowsAffected(), err
}

const setChargeKey = `update orders set charge_key = $1 where id = $2`

// SetChargeKeyParams are the arguments of SetChargeKey.
type SetChargeKeyParams struct{ ChargeKey, ID string }

// SetChargeKey ties an order to the effect that charges for it.
func (q *Queries) SetChargeKey(ctx context.Context, arg SetChargeKeyParams) error {
	_, err := q.db.Exec(ctx, setChargeKey, arg.ChargeKey, arg.ID)
	return err
}

const settleOrder = `update orders set status = $1 where charge_key = $2 returning id, customer, total`

// SettleOrderParams are the arguments of SettleOrder.
type SettleOrderParams struct{ Status, ChargeKey string }

// SettleOrder stores how an order's charge ended.
func (q *Queries) SettleOrder(ctx context.Context, arg SettleOrderParams) (Order, error) {
	var settled Order
	err := q.db.QueryRow(ctx, settleOrder, arg.Status, arg.ChargeKey).Scan(&settled.ID, &settled.Customer, &settled.Total)
	return settled, err
}
