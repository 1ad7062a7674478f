package effect_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	_ "github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

func TestEffectsAreRecordedAndCancelledInASQLTransactionOfAnyDriver(t *testing.T) {
	f := newFixture(t, neither)
	for _, driver := range []string{"pgx", "postgres"} {
		db, err := sql.Open(driver, f.url)
		require.NoError(t, err)
		defer db.Close()
		ctx, queue := t.Context(), f.queue.ForTenant(driver)
		tx, err := db.Begin()
		require.NoError(t, err)
		enqueue := func(e effect.Effect) error { _, err := queue.EnqueueSQL(ctx, tx, e); return err }
		cancel := func(name string) effect.Cancellation {
			outcome, err := queue.CancelSQL(ctx, tx, name)
			require.NoError(t, err)
			return outcome
		}
		const name = `o-1, "é" {'\}`
		require.ErrorIs(t, enqueue(effect.Effect{Kind: "k"}), effect.ErrInvalid)
		require.NoError(t, enqueue(effect.Effect{Kind: "k", Name: name, After: time.Hour}))
		require.ErrorIs(t, enqueue(effect.Effect{Kind: "k", Name: name}), effect.ErrExists)
		require.Equal(t, effect.NoSuchEffect, cancel("another"))
		require.Equal(t, effect.Stopped, cancel(name))
		require.NoError(t, enqueue(effect.Effect{Kind: "again", Name: name, At: time.Now().Add(time.Hour), Payload: []byte{0, 255}}))
		require.NoError(t, enqueue(effect.Effect{Kind: "keyed", Key: driver}))
		require.ErrorIs(t, enqueue(effect.Effect{Kind: "keyed", Key: driver}), effect.ErrExists)
		require.Equal(t, effect.Stopped, cancel(driver))
		require.Empty(t, f.strings(`select key from oncepost.effect where tenant = $1`, driver), "before the commit")
		require.NoError(t, tx.Commit())

		require.Equal(t, []string{`again pending \x00ff t`, "keyed cancelled f"},
			f.strings(`select concat_ws(' ', kind, state, payload, coalesce(due_at > now() + '59 min', false)) from oncepost.effect where tenant = $1 order by kind`, driver))
	}
}

func TestLocalJobThatCommitsItsSQLTransactionIsTriedAgainAndDoneOnce(t *testing.T) {
	f := newLocalFixture(t, nil)
	committed := false
	f.kind.Work = effect.WorkSQL(func(_ context.Context, tx *sql.Tx, job effect.Effect) error {
		_, err := tx.Exec(`insert into done values ($1)`, job.Key)
		if !committed {
			committed, _ = true, tx.Commit()
		}
		return err
	})
	f.run()
	f.pay("a")
	f.await("a", effectstore.Succeeded)
	require.Equal(t, []string{"a"}, f.done())
	require.Equal(t, []string{"work_failed", "succeeded"}, f.outcomes("a"))
}
