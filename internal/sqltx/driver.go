package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
)

var (
	errNoCall   = errors.New("the *sql.DB behind oncepost's *sql.Tx has no connections: use the *sql.Tx")
	errRowsOpen = errors.New("the rows of an earlier query are still open: close them, or scan the row, before the next statement")
)

// One sql.DB serves the process, since ORMs cache statements, and database/sql
// refuses a statement in a transaction of another sql.DB. It holds no socket.
var shared struct {
	sync.Mutex
	db *sql.DB
}

// sharedDB returns the process's sql.DB, or a new one in place of closed.
func sharedDB(closed *sql.DB) *sql.DB {
	shared.Lock()
	defer shared.Unlock()
	if shared.db == closed {
		shared.db = sql.OpenDB(connector{})
	}
	return shared.db
}

type callKey struct{}

func begin(ctx context.Context) (*sql.Tx, error) {
	db := sharedDB(nil)
	if tx, err := db.BeginTx(ctx, nil); err == nil {
		return tx, nil
	}
	// GORM's DB method gives out the sql.DB of a transaction, so a handler can close it.
	return sharedDB(db).BeginTx(ctx, nil)
}

type connector struct{}

func (connector) Connect(context.Context) (driver.Conn, error) { return &conn{}, nil }
func (connector) Open(string) (driver.Conn, error)             { return &conn{}, nil }
func (connector) Driver() driver.Driver                        { return connector{} }

// conn serves one call after another, and is also the driver.Tx of each. It never
// returns driver.ErrBadConn, which would hide the cause and have the statement tried again.
type conn struct{ call *call }

var _ interface {
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
} = (*conn)(nil)

func (c *conn) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	if c.call, _ = ctx.Value(callKey{}).(*call); c.call == nil {
		return nil, errNoCall
	}
	return c, nil
}

func (c *conn) Begin() (driver.Tx, error) { return nil, errNoCall }
func (c *conn) Commit() error             { return c.refuse(errCommit) }
func (c *conn) Rollback() error           { return c.refuse(errRollback) }
func (c *conn) Close() error              { return nil }

func (c *conn) refuse(refusal error) error {
	_ = c.call.end(refusal)
	c.call = nil
	return refusal
}

// CheckNamedValue leaves every argument to pgx, which knows slices and driver.Valuer.
func (c *conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func (c *conn) ExecContext(ctx context.Context, query string, arguments []driver.NamedValue) (result driver.Result, err error) {
	err = c.send(ctx, func(ctx context.Context, tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, query, appendValues(make([]any, 0, len(arguments)), arguments)...)
		result = driver.RowsAffected(tag.RowsAffected())
		return err
	})
	return result, err
}

func (c *conn) QueryContext(ctx context.Context, query string, arguments []driver.NamedValue) (result driver.Rows, err error) {
	values := appendValues(append(make([]any, 0, 1+len(arguments)), resultFormats), arguments)
	err = c.send(ctx, func(ctx context.Context, tx pgx.Tx) error {
		source, err := tx.Query(ctx, query, values...)
		if err == nil {
			result, err = openRows(c.call, source)
		}
		return err
	})
	return result, err
}

func (c *conn) send(ctx context.Context, statement func(context.Context, pgx.Tx) error) error {
	if c.call == nil {
		return errNoCall
	}
	c.call.mu.Lock()
	defer c.call.mu.Unlock()
	switch {
	case c.call.tx == nil:
		return sql.ErrTxDone
	case c.call.open != nil:
		return errRowsOpen
	case ctx == context.Background():
		// It is from a method that takes no context, such as Exec. A timeout or a shutdown must stop that too.
		ctx = c.call.ctx
	}
	return statement(ctx, c.call.tx)
}

func appendValues(values []any, arguments []driver.NamedValue) []any {
	for _, argument := range arguments {
		values = append(values, argument.Value)
	}
	return values
}

// Prepare sends nothing. pgx prepares and caches statements as its query mode says,
// which spares two round trips for each message, and leaves nothing behind a pooler.
func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return &stmt{c, query}, c.send(context.Background(), func(context.Context, pgx.Tx) error { return nil })
}

type stmt struct {
	conn  *conn
	query string
}

func (s *stmt) ExecContext(ctx context.Context, arguments []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, arguments)
}

func (s *stmt) QueryContext(ctx context.Context, arguments []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, arguments)
}

// NumInput leaves the counting of arguments to pgx.
func (s *stmt) NumInput() int { return -1 }
func (s *stmt) Close() error  { return nil }

// database/sql calls the forms with a context in place of these two.
func (s *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (s *stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
