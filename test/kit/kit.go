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
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/polling"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/relay"
)

// deliveryTimeout bounds one delivery or advance. Only a failing test takes this long.
const deliveryTimeout = 2 * time.Minute

// Kit is one running consumer. Use it from the test's own goroutine.
type Kit struct {
	// RelayFormat is how [Kit.Advance] sends events to the consumer. Set it if your relay is not at its default.
	RelayFormat relay.Format

	t      testing.TB
	pool   *pgxpool.Pool
	schema pg.Schema
	config consumer.Config
	client *kgo.Client
	faulty *faultyPool
	// running ends, with the cause, when the consumer or the runner does.
	running context.Context
	ended   context.CancelCauseFunc

	// watcher paces the consumer's checks of its positions. runner is nil until RunEffects.
	watcher, runner *poller
	effectKinds     []string
	// started is what the database had before the kit, and published the events since then that the consumer got.
	started   lastRows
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
	k := &Kit{t: t, pool: pool, config: config, watcher: &poller{}}
	if err := k.start(); err != nil {
		t.Fatalf("kit: %v", err)
	}
	return k
}

func (k *Kit) start() (err error) {
	if k.schema, err = pg.ParseSchema(k.config.Schema); err != nil {
		return err
	}
	if err := migrations.Apply(k.t.Context(), k.pool, k.config.Schema); err != nil {
		return err
	}
	if k.faulty, err = newFaultyPool(k.t, k.pool.Config()); err != nil {
		return err
	}
	if k.started, err = k.readLastRows(k.t.Context()); err != nil {
		return err
	}
	k.t.Cleanup(func() {
		if err := k.cancelTimersSince(context.Background(), k.started.at); err != nil {
			k.t.Logf("kit: the test's timers are still waiting: %v", err)
		}
	})
	if err := k.startKafka(); err != nil {
		return err
	}
	k.config.Name, k.config.Start = "kit-"+unique(), consumer.Start{}
	k.config.Group = k.config.Name
	k.config.Logger = cmp.Or(k.config.Logger, slog.New(slog.NewTextHandler(k.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	c, err := consumer.New(k.faulty.pool, k.config)
	if err != nil {
		return err
	}
	k.running, k.ended = context.WithCancelCause(context.Background())
	k.run(polling.With(k.t.Context(), k.watcher.after), c.Run)
	return nil
}

// run starts a part that ends with the test.
func (k *Kit) run(ctx context.Context, part func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() { k.ended(part(ctx)) })
	k.t.Cleanup(running.Wait)
}

func (k *Kit) startKafka() error {
	if len(k.config.Topics) == 0 {
		return errors.New("the config needs a name in Topics")
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, k.config.Topics...))
	if err != nil {
		return err
	}
	k.t.Cleanup(cluster.Close)
	k.config.Brokers, k.config.KafkaOptions = cluster.ListenAddrs(), []kgo.Opt{kgo.FetchMaxWait(20 * time.Millisecond)}
	// Flushing by hand makes one delivery arrive as one batch.
	if k.client, err = kgo.NewClient(kgo.SeedBrokers(k.config.Brokers...), kgo.ManualFlushing()); err == nil {
		k.t.Cleanup(k.client.Close)
	}
	return err
}

func unique() string { return strings.ToLower(rand.Text()[:10]) }

// Deliver sends the records in order, and returns once each has an outcome or is
// postponed. A record with no Topic goes to the first of the config's. It fails the
// test if the partition pauses, or the handler reports outages for two minutes.
func (k *Kit) Deliver(records ...*kgo.Record) Result {
	k.t.Helper()
	result, err := k.observe(func(ctx context.Context) error { return k.send(ctx, records, sendOnce) })
	if err != nil {
		k.t.Fatalf("kit: %v", err)
	}
	return result
}

// observe returns what the work added to the database.
func (k *Kit) observe(work func(context.Context) error) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(k.running, deliveryTimeout, fmt.Errorf("no outcome after %s; the log says what the consumer waits for", deliveryTimeout))
	defer cancel()
	before, err := k.readLastRows(ctx)
	if err != nil {
		return Result{}, cmp.Or(context.Cause(ctx), err)
	}
	if err := work(ctx); err != nil {
		return Result{}, err
	}
	return k.resultSince(ctx, before)
}

// repetition turns records into the series in which they are sent.
type repetition func([]*kgo.Record) [][]*kgo.Record

func sendOnce(records []*kgo.Record) [][]*kgo.Record { return [][]*kgo.Record{records} }

// send sends each series once the one before it is done.
func (k *Kit) send(ctx context.Context, records []*kgo.Record, repeat repetition) error {
	for _, series := range repeat(records) {
		ends, err := k.produce(ctx, series)
		if err == nil {
			err = k.await(ctx, ends)
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

// produce returns the offset that follows the records, by topic.
func (k *Kit) produce(ctx context.Context, records []*kgo.Record) (map[string]int64, error) {
	sent, outcome := make([]*kgo.Record, len(records)), kgo.AbortingFirstErrPromise(k.client)
	for i, r := range records {
		sent[i] = &kgo.Record{Topic: cmp.Or(r.Topic, k.config.Topics[0]), Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}
		k.client.Produce(ctx, sent[i], outcome.Promise())
	}
	if err := errors.Join(k.client.Flush(ctx), outcome.Err()); err != nil {
		return nil, fmt.Errorf("produce to %v: %w", k.config.Topics, err)
	}
	ends := map[string]int64{}
	for _, r := range sent {
		ends[r.Topic] = r.Offset + 1
	}
	return ends, nil
}

// await goes by Kafka's offsets, which move only once an unknown commit is settled.
func (k *Kit) await(ctx context.Context, ends map[string]int64) error {
	for topic, end := range ends {
		isStuck := func(p positionstore.Position) bool { return p.Topic == topic && p.NextOffset < end }
		for {
			offsets, _ := kadm.NewClient(k.client).FetchOffsets(ctx, k.config.Group) // fails until the group exists
			offset, found := offsets.Lookup(topic, 0)
			if found && offset.At >= end {
				break
			}
			if err := errors.Join(k.checkNotPaused(ctx, isStuck), outage.Sleep(ctx, 10*time.Millisecond)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Kit) checkNotPaused(ctx context.Context, matters func(positionstore.Position) bool) error {
	positions, err := positionstore.NewStore(k.schema).List(ctx, k.pool, k.config.Name)
	for _, p := range positions {
		if p.Pause != "" && matters(p) {
			return fmt.Errorf("%s is paused: %s", p.Key, p.PauseDetail)
		}
	}
	return err
}
