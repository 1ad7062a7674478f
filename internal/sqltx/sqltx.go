// Package sqltx gives the user's code a *sql.Tx on one of oncepost's transactions.
// Every statement goes to the guarded pgx.Tx, so package txn sees it and its error
// as it would those of a pgx handler.
package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"
)

var (
	errCommit = errors.New("oncepost commits this transaction: return nil in place of calling Commit")
	// A deferred Rollback cannot be told from one that is meant to undo the writes, so neither may end in a commit.
	errRollback = errors.New("oncepost rolls back this transaction: return an error in place of calling Rollback, and do not defer it")
)

// call is one call of the user's code.
type call struct {
	ctx context.Context

	// mu guards the rest. A *sql.Tx may be used by many goroutines, and database/sql closes rows from one of its own.
	mu sync.Mutex
	// tx is nil once the code has returned, or has tried to end the transaction.
	tx pgx.Tx
	// refused is what the code was told when it tried that.
	refused error
	// open is the result that the connection is busy with.
	open *rows
}

// calls maps each *sql.Tx whose code is running to its *call.
var calls sync.Map

// Run calls code with a *sql.Tx that sends its statements to tx. Once Run has returned, nothing reaches tx
// through it. If code calls Commit or Rollback, tx is left as it is and Run returns an error.
func Run(ctx context.Context, tx pgx.Tx, code func(*sql.Tx) error) (err error) {
	c := &call{ctx: ctx, tx: tx}
	// database/sql frees a Tx from a goroutine of its own once this context ends, which is after c.end.
	// Calling Rollback instead would wait for ever for the lock that a query keeps when its Valuer panics.
	lifetime, free := context.WithCancel(context.WithValue(context.Background(), callKey{}, c))
	defer free()
	sqlTx, err := begin(lifetime)
	if err != nil {
		return err
	}
	calls.Store(sqlTx, c)
	defer func() {
		refused := c.end(nil)
		calls.Delete(sqlTx)
		switch {
		case refused == nil:
		case err == nil:
			err = refused
		case errors.Is(err, sql.ErrTxDone):
			err = fmt.Errorf("%w: %w", refused, err)
		}
	}()
	return code(sqlTx)
}

// end cuts the call off from its transaction, and returns the first refusal. Rows that
// are still open are read to their end, as they are before a commit in database/sql.
func (c *call) end(refusal error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tx == nil {
		return c.refused
	}
	if c.open != nil {
		c.open.finish(sql.ErrTxDone)
	}
	c.tx, c.refused = nil, refusal
	return refusal
}

// WithPgx calls use with the transaction behind tx, if tx is from [Run]. For a transaction
// of the user's own, and one whose code has returned, it reports false.
func WithPgx(tx *sql.Tx, use func(pgx.Tx) error) (found bool, err error) {
	value, found := calls.Load(tx)
	if !found {
		return false, nil
	}
	c := value.(*call)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tx == nil {
		return true, sql.ErrTxDone
	}
	return true, use(c.tx)
}
