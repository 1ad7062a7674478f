package kit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/migrations"
)

// deliveryTimeout bounds one delivery. Only a failing test takes this long.
const deliveryTimeout = 2 * time.Minute

// Kit is one running consumer. Use it from the test's own goroutine.
type Kit struct {
	t      testing.TB
	pool   *pgxpool.Pool
	schema pg.Schema
	config consumer.Config
	client *kgo.Client
	faulty *faultyPool
	// running ends, with the cause, when the consumer does.
	running context.Context
}

// New creates oncepost's tables if they are missing, and runs a consumer until
// the test ends. Your own tables must exist, and nothing else may be using
// oncepost's meanwhile. The server must take TCP connections without TLS.
//
// The consumer gets a pool of its own with the settings and hooks of yours. It
// keeps your config, except that Brokers, KafkaOptions and Start are replaced,
// and Name and Group are made unique, so that an earlier run does not count.
// Each topic has one partition.
func New(t testing.TB, pool *pgxpool.Pool, config consumer.Config) *Kit {
	t.Helper()
	k := &Kit{t: t, pool: pool, config: config}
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
	running, ended := context.WithCancelCause(context.Background())
	k.running = running
	go func() { ended(c.Run(k.t.Context())) }()
	k.t.Cleanup(func() { <-running.Done() })
	return nil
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

// Deliver sends the records in order, and returns once each has an outcome. A
// record with no Topic goes to the first of the config's. It fails the test if
// the partition pauses, or the handler reports outages for two minutes.
func (k *Kit) Deliver(records ...*kgo.Record) Result {
	k.t.Helper()
	result, err := k.deliver(records)
	if err != nil {
		k.t.Fatalf("kit: %v", err)
	}
	return result
}

// deliver sends each series once the one before it is done.
func (k *Kit) deliver(series ...[]*kgo.Record) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(k.running, deliveryTimeout, fmt.Errorf("no outcome after %s; the log says what the consumer waits for", deliveryTimeout))
	defer cancel()
	before, err := k.readLastRows(ctx)
	if err != nil {
		return Result{}, err
	}
	for _, records := range series {
		ends, err := k.produce(ctx, records)
		if err == nil {
			err = k.await(ctx, ends)
		}
		if err != nil {
			return Result{}, cmp.Or(context.Cause(ctx), err)
		}
	}
	return k.resultSince(ctx, before)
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
		for {
			offsets, _ := kadm.NewClient(k.client).FetchOffsets(ctx, k.config.Group) // fails until the group exists
			offset, found := offsets.Lookup(topic, 0)
			if found && offset.At >= end {
				break
			}
			if err := errors.Join(k.checkNotPausedBefore(ctx, topic, end), outage.Sleep(ctx, 10*time.Millisecond)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Kit) checkNotPausedBefore(ctx context.Context, topic string, end int64) error {
	positions, err := positionstore.NewStore(k.schema).List(ctx, k.pool, k.config.Name)
	for _, p := range positions {
		if p.Topic == topic && p.Pause != "" && p.NextOffset < end {
			return fmt.Errorf("%s is paused: %s", p.Key, p.PauseDetail)
		}
	}
	return err
}
