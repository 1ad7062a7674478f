package effect_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/internal/txn"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/kit"
)

var operator = installstore.By{Actor: "on-call", Reason: "asked the provider"}

// abilities are what a test declares of its provider.
type abilities struct {
	lifetime time.Duration
	lookup   bool
}

var (
	keyAndLookup = abilities{time.Hour, true}
	keyOnly      = abilities{lifetime: time.Hour}
	lookupOnly   = abilities{lookup: true}
	neither      = abilities{}
)

// fixture is a database, a provider, and payouts whose follow-up enqueues "paid" or "refunded".
type fixture struct {
	t        *testing.T
	url      string
	pool     *pgxpool.Pool
	store    *effectstore.Store
	queue    *effect.Queue
	events   *outbox.Outbox
	provider *kit.Provider
	kind     effect.Kind
}

func newFixture(t *testing.T, able abilities) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, url: testenv.DatabaseURL(t)}
	f.pool = testenv.Pool(t, f.url)
	require.NoError(t, migrations.Apply(t.Context(), f.pool, ""))
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	f.store = effectstore.New(schema)
	f.queue, err = effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	f.events, err = outbox.New(outbox.Config{})
	require.NoError(t, err)

	f.provider = kit.NewProvider(t, kit.ProviderConfig{
		IgnoreKeys: able.lifetime == 0, NoLookup: !able.lookup,
		Decline: func(p kit.Payout) bool { return p.Destination == "closed" },
	})
	caller := newHTTP(t, f.provider.URL+"/payouts")
	f.kind = effect.Kind{
		Name: "payout", Provider: effect.Provider{Call: caller.Call, KeyLifetime: able.lifetime},
		FollowUp: f.followUp, MinBackoff: time.Millisecond, MaxBackoff: 10 * time.Millisecond, MaxAttempts: 1000,
	}
	if able.lookup {
		f.kind.Provider.Lookup = caller.Lookup
	}
	return f
}

func newHTTP(t *testing.T, url string) *effect.HTTP {
	t.Helper()
	// Without idle connections, a request fails only for the reason that its test gives.
	caller, err := effect.NewHTTP(effect.HTTPConfig{URL: url, Transport: &http.Transport{DisableKeepAlives: true}})
	require.NoError(t, err)
	return caller
}

func serveURL(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func (f *fixture) followUp(ctx context.Context, tx pgx.Tx, e effect.Effect, answer effect.Answer) error {
	event := outbox.Event{Type: "paid", Topic: "payouts", Key: []byte(e.Key), Value: answer.Body}
	if answer.Declined {
		event.Type = "refunded"
	}
	return f.events.Enqueue(ctx, tx, event)
}

func (f *fixture) run() (stop func()) { return f.runOn(f.pool, effect.Config{}) }

func (f *fixture) runOn(pool *pgxpool.Pool, config effect.Config) (stop func()) {
	f.t.Helper()
	config.Kinds, config.Logger = append(config.Kinds, f.kind), cmp.Or(config.Logger, testenv.Logger(f.t))
	runner, err := effect.New(pool, config)
	require.NoError(f.t, err)
	return testenv.Background(f.t, runner.Run)
}

func payout(key, destination string) effect.Effect {
	return effect.Effect{Kind: "payout", Key: key, Payload: fmt.Appendf(nil, `{"destination": %q, "amount": 30}`, destination)}
}

// pay enqueues a payout whose destination is its key.
func (f *fixture) pay(key string) { f.enqueue(payout(key, key)) }

func (f *fixture) enqueue(e effect.Effect) {
	f.t.Helper()
	require.NoError(f.t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		_, err := f.queue.Enqueue(ctx, tx, e)
		return err
	}))
}

// handle enqueues as the handler of a message does.
func (f *fixture) handle(ctx context.Context, operation txn.Operation, e effect.Effect) (key string, err error) {
	tx, err := txn.Begin(ctx, f.pool, txn.Options{Profile: new(txn.Profile), Timeout: time.Minute}, nil)
	require.NoError(f.t, err)
	defer tx.Close(ctx)
	err = tx.Call(ctx, &operation, func(ctx context.Context, tx pgx.Tx) (err error) {
		key, err = f.queue.Enqueue(ctx, tx, e)
		return err
	})
	if err != nil {
		return key, err
	}
	return key, tx.Commit(ctx, nil)
}

func (f *fixture) transact(do func(context.Context, pgx.Tx) error) error {
	return pgx.BeginFunc(f.t.Context(), f.pool, func(tx pgx.Tx) error { return do(f.t.Context(), tx) })
}

func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	_, err := f.pool.Exec(f.t.Context(), sql, args...)
	require.NoError(f.t, err)
}

func (f *fixture) strings(sql string, args ...any) []string {
	f.t.Helper()
	rows, _ := f.pool.Query(f.t.Context(), sql, args...)
	found, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(f.t, err)
	return found
}

func (f *fixture) story(key string) effectstore.Story {
	f.t.Helper()
	story, err := f.store.Story(f.t.Context(), f.pool, key)
	require.NoError(f.t, err)
	return story
}

func (f *fixture) await(key string, state effectstore.State) {
	f.t.Helper()
	testenv.Eventually(f.t, key+" is "+string(state), func() bool { return f.story(key).State == state })
}

func (f *fixture) outcomes(key string) (outcomes []string) {
	for _, attempt := range f.story(key).History {
		outcomes = append(outcomes, string(attempt.Outcome))
	}
	return outcomes
}

// followUps are the events that the key's follow-ups have committed.
func (f *fixture) followUps(key string) []string {
	return f.strings(`select type from oncepost.outbox where key = $1 order by seq`, []byte(key))
}

func (f *fixture) requirePaidOnce(key string) {
	f.t.Helper()
	f.await(key, effectstore.Succeeded)
	require.NoError(f.t, f.provider.CheckOnce())
	require.Contains(f.t, f.provider.Charges(), kit.Payout{Key: key, Destination: key, Amount: 30})
	require.Equal(f.t, []string{"paid"}, f.followUps(key))
}

func (f *fixture) resolve(key string, answer effectstore.Answer) error {
	return f.transact(func(ctx context.Context, tx pgx.Tx) error { return f.store.Resolve(ctx, tx, operator, key, answer) })
}

// gate holds whoever calls wait until open is called, or the test ends.
type gate struct {
	arrived, opened chan struct{}
	arrive, open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{arrived: make(chan struct{}), opened: make(chan struct{})}
	g.arrive, g.open = sync.OnceFunc(func() { close(g.arrived) }), sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) wait() {
	g.arrive()
	<-g.opened
}

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	testenv.Eventually(t, what, func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	})
}
