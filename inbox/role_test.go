package inbox_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
)

func TestARequestMaySetARoleThatItsDeferredTriggersSee(t *testing.T) {
	t.Parallel()
	role := testenv.Role(t)
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	for name, set := range map[string]string{"local": `set local role ` + role, "session": `set role ` + role, "function": `select enter()`} {
		for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
			t.Run(name+" "+mode, func(t *testing.T) {
				t.Parallel()
				pool := testenv.Pool(t, testenv.DatabaseURL(t)+"&pool_max_conns=1&default_query_exec_mode="+mode)
				require.NoError(t, migrations.Apply(t.Context(), pool, ""))
				_, err := pool.Exec(t.Context(), `
					create table payment (at_commit text);
					grant all on payment to public;
					create function enter() returns void language plpgsql as $$ begin set local role `+role+`; end $$;
					create function note() returns trigger language plpgsql as $$
						begin update payment set at_commit = current_user where at_commit is null; return null; end $$;
					create constraint trigger note after insert on payment initially deferred for each row execute function note()`)
				require.NoError(t, err)
				box, err := inbox.New(pool, inbox.Config{Consumer: "shop", Logger: testenv.Logger(t)})
				require.NoError(t, err)
				pay := func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
					if _, err := tx.Exec(ctx, set+`; insert into payment default values`); err != nil {
						return inbox.Result{}, err
					}
					return inbox.Result{Value: []byte("paid")}, events.Enqueue(ctx, tx, outbox.Event{Type: "Paid", Topic: "t"})
				}

				for _, want := range []struct {
					id      string
					outcome inbox.Outcome
				}{{"a", inbox.Applied}, {"b", inbox.Applied}, {"a", inbox.Replayed}} {
					report := box.Do(t.Context(), inbox.Identity{ID: want.id}, nil, pay)
					require.Equal(t, want.outcome, report.Outcome, report.Cause)
					require.Equal(t, "paid", string(report.Result.Value))
				}
				var roles []string
				var enqueued int
				require.NoError(t, pool.QueryRow(t.Context(), `select array(select at_commit from payment), count(*) from oncepost.outbox`).Scan(&roles, &enqueued))
				require.Equal(t, []string{role, role}, roles)
				require.Equal(t, 2, enqueued)
			})
		}
	}
}
