package inboxhttp_test

import (
	"database/sql"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

func TestSQLHandlerCommitsOnceThroughItsOwnCommitADeadlockAndALostConnection(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	hide := func(statement string) func(*sql.Tx) error {
		return func(tx *sql.Tx) error { _, _ = tx.Exec(statement); return errors.New("could not save") }
	}
	tries := []func(*sql.Tx) error{
		func(tx *sql.Tx) error { _ = tx.Commit(); return nil },
		hide(`do $$ begin raise exception using errcode = '40P01'; end $$`),
		hide(`select pg_terminate_backend(pg_backend_pid())`),
		func(*sql.Tx) error { return nil },
	}
	orders := s.middleware().Handle(inboxhttp.HandlerSQL(func(_ http.ResponseWriter, _ *http.Request, tx *sql.Tx) error {
		if _, err := tx.Exec(`insert into orders default values`); err != nil {
			return err
		}
		try := tries[0]
		tries = tries[1:]
		return try(tx)
	}))

	expect(t, http.StatusInternalServerError, orders, order("k", `{}`))
	s.requireState(0, 0)
	expect(t, http.StatusCreated, orders, order("k", `{}`))
	expect(t, http.StatusOK, orders, order("k", `{}`))
	s.requireState(1, 1)
	require.Empty(t, tries)
}
