package effect_test

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/migrations"
)

func TestHintsNameTheSchemaAndQuoteTheKey(t *testing.T) {
	const key, show = "a;b", "oncepost effect show 'a;b' --schema billing"
	f := newFixture(t, neither)
	require.NoError(t, migrations.Apply(t.Context(), f.pool, "billing"))
	schema, err := pg.ParseSchema("billing")
	require.NoError(t, err)
	f.store = effectstore.New(schema)
	f.queue, err = effect.NewQueue(effect.QueueConfig{Schema: "billing"})
	require.NoError(t, err)

	f.pay(key)
	require.ErrorContains(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		_, err := f.queue.Enqueue(ctx, tx, payout(key, key))
		return err
	}), show)
	require.ErrorContains(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		return f.store.Retry(ctx, tx, operator, key, effectstore.Unknown)
	}), show)
	require.ErrorContains(t, f.resolve("b", effectstore.Answer{}), "oncepost effect list --schema billing, or oncepost inspect MESSAGE_ID --schema billing")

	f.pause(true)
	require.ErrorContains(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		return f.store.Resume(ctx, tx, operator, effectstore.Pause{})
	}), "oncepost effect resume --schema billing")
	var log testenv.LogBuffer
	awaitLog := func(text string) {
		testenv.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(log.String(), text) })
	}
	f.kind.Provider.Call = func(context.Context, effect.Effect) (effect.Answer, error) { return effect.Answer{}, io.EOF }
	stop := f.runOn(f.pool, effect.Config{Schema: "billing", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	awaitLog("oncepost effect resume --schema billing")
	f.resume()
	awaitLog(show)
	stop()

	require.NoError(t, f.resolve(key, effectstore.Answer{}))
	require.ErrorContains(t, f.resolve(key, effectstore.Answer{}), show)
}
