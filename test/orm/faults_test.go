package orm_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// The first entry of 13 meets a deadlock, and the first of 666 loses its connection. A sequence outlasts the rollback.
const faults = `
	create sequence deadlocks;
	create sequence kills;
	create function strike() returns trigger language plpgsql as $$ begin
		if new.amount = 13 and nextval('deadlocks') = 1 then
			raise exception using errcode = '40P01';
		elsif new.amount = 666 and nextval('kills') = 1 then
			perform pg_terminate_backend(pg_backend_pid());
		end if;
		return null;
	end $$;
	create trigger strike after insert on entries for each row execute function strike()`

func TestEachChangeIsPostedOnceThroughFaults(t *testing.T) {
	t.Parallel()
	for name, library := range libraries {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			testenv.Exec(t, f.pool, faults)
			post := library(f)
			f.consume(func(ctx context.Context, tx *sql.Tx, c Change) error {
				stored, balance, err := post(ctx, tx, c)
				if err != nil {
					return errors.New("could not post") // as a service's own layer may hide the cause
				}
				want := entryOf(c)
				want.ID, stored.CreatedAt = stored.ID, stored.CreatedAt.UTC()
				assert.Equal(t, want, stored)
				return announce(ctx, tx, "%s=%d", c.Account, balance)
			},
				change("a", 1), change("a", 1), change("b", 2), change("overdrawn", -5), change("a", 13), change("b", 2),
				change("b", 666), change("a", 3), change("a", 13), change("b", 4), change("a", 5))

			require.Equal(t, []string{"a=22", "b=672"}, f.balances())
			require.Equal(t, []string{"a 1", "b 2", "a 13", "b 666", "a 3", "b 4", "a 5"}, f.entries())
			require.Equal(t, []string{"a=1", "b=2", "a=14", "b=668", "a=17", "b=672", "a=22"}, f.events())
			failures := f.failures()
			require.Len(t, failures, 1)
			require.Regexp(t, `^overdrawn-5: .*accounts_balance_check`, failures[0])
			require.True(t, testenv.Value[bool](t, f.pool, `select least(nextval('deadlocks'), nextval('kills')) > 2`), "both faults struck")
			f.requireShared()
		})
	}
}
