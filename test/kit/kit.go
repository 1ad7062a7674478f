package kit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/polling"
	kitstore "github.com/oncepost/oncepost/internal/store/kit"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/relay"
)

// deliveryTimeout bounds one delivery or advance. Only a failing test takes this long.
const deliveryTimeout = 2 * time.Minute

// Kit is one service under test: its consumer, its request handlers and its effect
// runner, or any of them. Use it from the test's own goroutine.
type Kit struct {
	// RelayFormat is how [Kit.Advance] sends events to the consumer. Set it if your relay is not at its default.
	RelayFormat relay.Format

	t      testing.TB
	pool   *pgxpool.Pool
	schema pg.Schema
	store  *kitstore.Store
	config consumer.Config
	// client is nil without a consumer.
	client *kgo.Client
	// faulty is the pool of the consumer and the runner.
	faulty *faultyPool
	// service is nil until a request needs it.
	service *service
	// running ends, with the cause, when the consumer or the runner does.
	running context.Context
	ended   context.CancelCauseFunc

	// watcher paces the consumer's checks of its positions. runner is nil until RunEffects.
	watcher, runner *poller
	effectKinds     []string
	answers         *answerLoser
	// started is what the database had before the kit, and published the events since then that the consumer got.
	started   kitstore.Mark
	published []int64
}

// New creates oncepost's tables if they are missing, and runs a consumer until
// the test ends. Your own tables must exist, and nothing else may be using
// oncepost's meanwhile. The server must take TCP connections without TLS.
//
// The consumer gets a pool of its own with the settings and hooks of yours. It
// keeps your config, except that Brokers, KafkaOptions and Start are replaced,
// and Name and Group are made unique, so that an earlier run does not count.
// Each topic has one partition. The timers that the test leaves are cancelled when it ends.
func New(t testing.TB, pool *pgxpool.Pool, config consumer.Config) *Kit {
	t.Helper()
	k := newKit(t, pool, config)
	if err := k.startConsumer(k.startFakeKafka); err != nil {
		t.Fatalf("kit: %v", err)
	}
	return k
}

// NewOnKafka is [New] on a real cluster: that of the config's Brokers and KafkaOptions.
// Each of its Topics must be new, empty and of one partition.
func NewOnKafka(t testing.TB, pool *pgxpool.Pool, config consumer.Config) *Kit {
	t.Helper()
	k := newKit(t, pool, config)
	if err := k.startConsumer(k.checkTopics); err != nil {
		t.Fatalf("kit: %v", err)
	}
	return k
}

// NewWithoutConsumer is [New] for a service that has only requests, effects or
// timers. The schema holds oncepost's tables, and is "oncepost" if empty.
func NewWithoutConsumer(t testing.TB, pool *pgxpool.Pool, schema string) *Kit {
	t.Helper()
	return newKit(t, pool, consumer.Config{Schema: schema})
}

func newKit(t testing.TB, pool *pgxpool.Pool, config consumer.Config) *Kit {
	t.Helper()
	config.Name, config.Start = "kit-"+unique(), consumer.Start{}
	config.Group = config.Name
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	k := &Kit{t: t, pool: pool, config: config, watcher: &poller{}, answers: &answerLoser{}}
	k.running, k.ended = context.WithCancelCause(context.Background())
	if err := k.openDatabase(); err != nil {
		t.Fatalf("kit: %v", err)
	}
	return k
}

func (k *Kit) openDatabase() (err error) {
	if k.schema, err = pg.ParseSchema(k.config.Schema); err != nil {
		return err
	}
	if err := migrations.Apply(k.t.Context(), k.pool, k.config.Schema); err != nil {
		return err
	}
	if k.faulty, err = newFaultyPool(k.t, k.pool.Config(), handlerTransactions); err != nil {
		return err
	}
	k.store = kitstore.New(k.pool, k.schema, k.config.Name)
	if k.started, err = k.store.Mark(k.t.Context()); err != nil {
		return err
	}
	k.t.Cleanup(func() {
		// The test may have closed its own pool by now.
		if err := kitstore.New(k.faulty.pool, k.schema, k.config.Name).DeleteTimers(context.Background(), k.started); err != nil {
			k.t.Logf("kit: the test's timers are still waiting: %v", err)
		}
	})
	return nil
}

func (k *Kit) startConsumer(prepareKafka func() error) error {
	if len(k.config.Topics) == 0 {
		return errors.New("the config needs a name in Topics; for a service with no consumer, use NewWithoutConsumer")
	}
	if err := prepareKafka(); err != nil {
		return err
	}
	c, err := consumer.New(k.faulty.pool, k.config)
	if err != nil {
		return err
	}
	k.run(polling.With(k.t.Context(), k.watcher.after), c.Run)
	return nil
}

// run starts a part that ends with the test.
func (k *Kit) run(ctx context.Context, part func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() { k.ended(part(ctx)) })
	k.t.Cleanup(running.Wait)
}

func unique() string { return strings.ToLower(rand.Text()[:10]) }

// observe returns what the work added to the database, with the answers that it put in the result.
func (k *Kit) observe(work func(context.Context, *Result) error) (result Result, before kitstore.Mark, err error) {
	ctx, cancel := context.WithTimeoutCause(k.running, deliveryTimeout, fmt.Errorf("no outcome after %s; the log says what is waited for", deliveryTimeout))
	defer cancel()
	if before, err = k.store.Mark(ctx); err != nil {
		return result, before, cmp.Or(context.Cause(ctx), err)
	}
	if err := work(ctx, &result); err != nil {
		return result, before, err
	}
	changes, err := k.store.Since(ctx, before, k.service != nil)
	result.setChanges(changes)
	return result, before, err
}

func (k *Kit) mustObserve(work func(context.Context, *Result) error) Result {
	k.t.Helper()
	result, _, err := k.observe(work)
	if err != nil {
		k.t.Fatalf("kit: %v", err)
	}
	return result
}
