package location_test

import (
	"context"
	"testing"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/location"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/migrations"
)

func TestOneRestorePausesEffectsOnce(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(ctx, pool, ""))
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	effects, operator := effectstore.New(schema), installstore.By{Actor: "on-call", Reason: "a test"}
	commit := func(work func(pgx.Tx) error) { require.NoError(t, pgx.BeginFunc(ctx, pool, work)) }
	paused := func() *effectstore.Pause {
		pause, err := effects.Paused(ctx, pool)
		require.NoError(t, err)
		return pause
	}
	resume := func(cause string) {
		pause := paused()
		require.NotNil(t, pause, cause)
		commit(func(tx pgx.Tx) error { return effects.Resume(ctx, tx, operator, *pause) })
	}

	// The relay remembers its heartbeats, so it needs no word from Kafka to see that they are lost.
	relay := location.NewMonitor(pool, schema, "the relay", uuid.UUID.String, testenv.Logger(t))
	kafka := location.Kafka{Read: func(context.Context, string) ([]string, error) { return nil, nil }}
	compareAndBeat := func() {
		require.NoError(t, relay.Await(ctx, kafka))
		beating, stop := context.WithCancel(ctx)
		kafka.Write = func(context.Context, location.Heartbeat) *bool { stop(); return nil }
		require.ErrorIs(t, relay.Run(beating, kafka), context.Canceled)
	}
	const loseBeats = `update oncepost.heartbeat set beat = 0`
	restore := func() { testenv.Exec(t, pool, `update oncepost.location set only_row = true;`+loseBeats) }
	check := func() {
		_, err := locationstore.New(pool, schema).Check(ctx)
		require.NoError(t, err)
	}
	noticeLate := func() {
		compareAndBeat()
		commit(func(tx pgx.Tx) error {
			_, err := positionstore.NewStore(schema).PauseEffects(ctx, tx, "a position is behind")
			return err
		})
	}

	compareAndBeat()
	for range 2 {
		restore()
		check()
		resume("a restore")
		noticeLate()
		require.Nil(t, paused())
	}

	restore()
	commit(func(tx pgx.Tx) error { return effects.Pause(ctx, tx, operator, true) })
	resume("an operator who came before any process")
	noticeLate()
	require.Nil(t, paused())

	testenv.Exec(t, pool, loseBeats)
	compareAndBeat()
	resume("a server that went back without a restart")

	restore()
	check()
	resume("a restore")
	testenv.Exec(t, pool, `update oncepost.installation set resumed_at = now() - interval '16 minutes'`)
	compareAndBeat()
	resume("a loss that was found long after the resume")
}
