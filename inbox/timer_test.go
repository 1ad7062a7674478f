package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
)

func TestARequestsTimersAreItsTenantsAndTakeNoRoundTrip(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	box, proxy := b.proxied(inbox.Config{})
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	do := func(tenant, id string, work func(context.Context, pgx.Tx) error) {
		report := box.Do(t.Context(), inbox.Identity{Tenant: tenant, ID: id}, nil, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
			return inbox.Result{}, work(ctx, tx)
		})
		require.Equal(t, inbox.Applied, report.Outcome, report.Cause)
	}
	for _, tenant := range []string{"acme", "zeta", ""} {
		do(tenant, "schedule", func(ctx context.Context, tx pgx.Tx) (err error) {
			before := proxy.Counts().RoundTrips
			for n := range 3 {
				err = errors.Join(err, events.Schedule(ctx, tx, outbox.Timer{Name: fmt.Sprint(n), After: time.Hour, Event: outbox.Event{Topic: "t", Type: "T"}}))
			}
			err = errors.Join(err, events.Unschedule(ctx, tx, "2"))
			if trips := proxy.Counts().RoundTrips - before; trips > 0 {
				return fmt.Errorf("%d round trips", trips)
			}
			return err
		})
	}
	do("zeta", "cancel", func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `select oncepost.cancel('0')`)
		return err
	})
	require.Equal(t, []string{"acme/0", "acme/1", "default/0", "default/1", "zeta/1"},
		testenv.Column[string](t, b.pool, `select tenant || '/' || name from oncepost.timer order by tenant, name`))
}
