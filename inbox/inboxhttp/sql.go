package inboxhttp

import (
	"database/sql"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/sqltx"
)

// HandlerSQL makes a [Handler] of one that uses database/sql. If it calls Commit or Rollback, even a
// deferred one, nothing is stored and the answer is 500. The *sql.Tx ends when the handler returns.
func HandlerSQL(handler func(w http.ResponseWriter, r *http.Request, tx *sql.Tx) error) Handler {
	return func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		return sqltx.Run(r.Context(), tx, func(tx *sql.Tx) error { return handler(w, r, tx) })
	}
}
