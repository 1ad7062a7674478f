package pg

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// CheckPooler refuses a transaction pooler that does not carry prepared
// statements from one server connection to another, when the pool relies on
// them. Such a pair works at first and fails under load.
func CheckPooler(ctx context.Context, pool *pgxpool.Pool) error {
	mode := pool.Config().ConnConfig.DefaultQueryExecMode
	if mode != pgx.QueryExecModeCacheStatement {
		return nil
	}
	var conns [2]*pgx.Conn
	for i := range conns {
		pooled, err := pool.Acquire(ctx)
		if err != nil {
			return err
		}
		conns[i] = pooled.Hijack()
		defer func() { _ = conns[i].Close(ctx) }()
		var backend uint32
		if err := conns[i].QueryRow(ctx, `select pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&backend); err != nil {
			return err
		}
		if backend == conns[i].PgConn().PID() {
			return nil // the server itself answered the login
		}
	}
	// Two clients prepare one name. A pooler hands both its last idle server
	// connection, where the names collide unless it keeps track of them.
	for _, conn := range conns {
		_, err := conn.Prepare(ctx, "oncepost_pooler_check", `select 1`)
		if Code(err) == "42P05" {
			return fmt.Errorf("%w: a transaction pooler is losing prepared statements; add default_query_exec_mode=cache_describe "+
				"to the database URL, or set max_prepared_statements in PgBouncer 1.21 or later", ErrIncompatible)
		} else if err != nil {
			return err
		}
	}
	return nil
}
