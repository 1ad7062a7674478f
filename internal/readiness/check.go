package readiness

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/singleflight"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const (
	checkTimeout = 2 * time.Second
	// A check has this long after its timeout to return its own error, which says more.
	checkGrace = 250 * time.Millisecond
	// pgx's default of two minutes would keep the one connection busy long after an outage.
	connectTimeout = 5 * time.Second
)

var errNoAnswer = fmt.Errorf("no answer within %s", checkTimeout)

// check is one question to a server. Requests that overlap share one run of it,
// so the load on the server does not follow their number.
type check[T any] struct {
	ask  func(context.Context) (T, error)
	runs singleflight.Group
}

// start returns a function that waits for the answer, or until patience ends.
func (c *check[T]) start(lifetime, patience context.Context) func() (T, error) {
	answer := c.runs.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(lifetime, checkTimeout)
		defer cancel()
		return c.ask(ctx)
	})
	return func() (value T, err error) {
		var result singleflight.Result
		select {
		case result = <-answer:
		case <-patience.Done():
			if len(answer) == 0 {
				return value, errNoAnswer
			}
			result = <-answer
		}
		return result.Val.(T), result.Err
	}
}

func serverCheck(ask func(context.Context) error) *check[struct{}] {
	return &check[struct{}]{ask: func(ctx context.Context) (struct{}, error) { return struct{}{}, ask(ctx) }}
}

// database is reached through a connection of its own, since a busy pool is not an outage.
type database struct {
	pool *pgxpool.Pool
	// err is why there is no pool.
	err error
}

func openDatabase(lifetime context.Context, like *pgxpool.Pool) database {
	config := like.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	pool, err := pgxpool.NewWithConfig(lifetime, config)
	if err == nil {
		context.AfterFunc(lifetime, pool.Close)
	}
	return database{pool, err}
}

func (d database) check(ctx context.Context, schema pg.Schema) error {
	if d.err != nil {
		return d.err
	}
	return installstore.Check(ctx, d.pool, schema)
}
