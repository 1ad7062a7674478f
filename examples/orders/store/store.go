// Package store holds the service's queries, in the shape that sqlc generates.
// It knows nothing of oncepost: a handler's transaction is a DBTX like any other.
package store

import (
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Schema creates the service's tables if they are missing.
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

// Order is one item, and what a customer owes for it.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Item     string `json:"item"`
	Total    int64  `json:"total"`
}

const addOrder = `insert into orders (id, customer, item, total) values ($1, $2, $3, $4) on conflict (id) do nothing`

// AddOrder returns 0 if the ID is taken.
func (q *Queries) AddOrder(ctx context.Context, arg Order) (int64, error) {
	result, err := q.db.Exec(ctx, addOrder, arg.ID, arg.Customer, arg.Item, arg.Total)
	return result.RowsAffected(), err
}

const getOrder = `select id, customer, item, total from orders where id = $1`

// GetOrder returns pgx.ErrNoRows if there is none.
func (q *Queries) GetOrder(ctx context.Context, id string) (o Order, err error) {
	err = q.db.QueryRow(ctx, getOrder, id).Scan(&o.ID, &o.Customer, &o.Item, &o.Total)
	return o, err
}

const closeOrder = `update orders set status = $2 where id = $1 and status = 'reserved' returning id, customer, item, total`

// CloseOrderParams are the arguments of CloseOrder.
type CloseOrderParams struct{ ID, Status string }

// CloseOrder stores how an order ended. It returns pgx.ErrNoRows if the order had ended before.
func (q *Queries) CloseOrder(ctx context.Context, arg CloseOrderParams) (o Order, err error) {
	err = q.db.QueryRow(ctx, closeOrder, arg.ID, arg.Status).Scan(&o.ID, &o.Customer, &o.Item, &o.Total)
	return o, err
}

const reserve = `update stock set available = available - 1 where item = $1 and available > 0`

// Reserve takes one of an item out of stock. It returns 0 if none is left.
func (q *Queries) Reserve(ctx context.Context, item string) (int64, error) {
	result, err := q.db.Exec(ctx, reserve, item)
	return result.RowsAffected(), err
}

const release = `update stock set available = available + 1 where item = $1`

// Release puts one of an item back.
func (q *Queries) Release(ctx context.Context, item string) error {
	_, err := q.db.Exec(ctx, release, item)
	return err
}

// Refund is money that goes back, under the key of the effect that sends it.
type Refund struct {
	Key, OrderID string
	Amount       int64
}

const addRefund = `insert into refund (key, order_id, amount) values ($1, $2, $3)`

// AddRefund stores a refund as pending.
func (q *Queries) AddRefund(ctx context.Context, arg Refund) error {
	_, err := q.db.Exec(ctx, addRefund, arg.Key, arg.OrderID, arg.Amount)
	return err
}

const settleRefund = `update refund set status = $2 where key = $1 returning key, order_id, amount`

// SettleRefundParams are the arguments of SettleRefund.
type SettleRefundParams struct{ Key, Status string }

// SettleRefund stores how a refund ended.
func (q *Queries) SettleRefund(ctx context.Context, arg SettleRefundParams) (r Refund, err error) {
	err = q.db.QueryRow(ctx, settleRefund, arg.Key, arg.Status).Scan(&r.Key, &r.OrderID, &r.Amount)
	return r, err
}
