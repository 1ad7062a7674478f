package effect_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/migrations"
)

type sharedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *sharedLog) await(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, "the log to say "+text, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), text)
	})
}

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
	var log sharedLog
	f.kind.Provider.Call = func(context.Context, effect.Effect) (effect.Answer, error) { return effect.Answer{}, io.EOF }
	stop := f.runOn(f.pool, effect.Config{Schema: "billing", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	log.await(t, "oncepost effect resume --schema billing")
	f.resume()
	log.await(t, show)
	stop()

	require.NoError(t, f.resolve(key, effectstore.Answer{}))
	require.ErrorContains(t, f.resolve(key, effectstore.Answer{}), show)
}
