package consumer_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
)

func TestAnIdentityTakesEffectOnce(t *testing.T) {
	f := newFixture(t, 1)
	round := func() {
		f.send(record("a", "k", `{"n": 30, "x": 1}`), record("a", "k", `{"x":1.0,"n":3e1}`+"\r\n"), record("a", "k", `{"n": 31, "x": 1}`),
			record("b", "k", `{"n": 30, "x": 1}`))
	}
	round()
	f.start()
	f.settle()
	round()
	f.settle()
	require.Equal(t, []string{"a", "b"}, f.done())
	require.Equal(t, []string{"a:conflict", "a:conflict"}, f.quarantine())
}

func TestOneIDOnTwoPartitionsAppliesOnce(t *testing.T) {
	f := newFixture(t, 4)
	for p := range int32(4) {
		var records []*kgo.Record
		for i := range 200 {
			records = append(records, record(fmt.Sprint((i*7+int(p)*50)%200), "k", "v"))
		}
		f.sendTo(p, records...)
	}
	f.start()
	f.settle()
	require.Len(t, f.done(), 200)
	require.Empty(t, f.quarantine())
}

func TestABacklogSharesTransactionsWithinTheBounds(t *testing.T) {
	f := newFixture(t, 1)
	f.config.BatchSize, f.config.BatchBytes, f.config.BatchTime = 10, 2500, time.Hour
	var records []*kgo.Record
	for i := range 36 {
		records = append(records, record(fmt.Sprint(i), "k", fmt.Sprintf("%*s", 1+i/30*1000, "v")))
	}
	f.send(records...)
	f.start()
	f.settle()
	require.Equal(t, []int{10, 10, 10, 3, 3}, column[int](f, `select count(*) from done group by xid order by xid`))
}

func TestASlowBatchIsCutShortAndLosesNothing(t *testing.T) {
	f := newFixture(t, 1)
	f.config.BatchTime = time.Nanosecond
	f.send(record("a", "k", "v"), record("a", "k", "v"), record("b", "k", "v"), record("x", "other", "garbage"), record("c", "k", "v"), record("b", "k", "w"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a", "b", "c"}, f.done())
	require.Equal(t, 3, one[int](f, `select count(distinct xid) from done`))
	require.Equal(t, []string{"x:undecodable", "b:conflict"}, f.quarantine())
	require.Equal(t, []int{0, 2, 4}, column[int](f, `select "offset" from oncepost.receipt order by message_id`))
}

func TestARefusalCommitsAndIsFinal(t *testing.T) {
	f := newFixture(t, 1)
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		if m.SetResult([]byte("yes to " + m.ID)); m.Value == "no" {
			m.Refuse([]byte("no to " + m.ID))
		}
		return nil
	})
	f.send(record("a", "k", "no"), record("b", "k", "yes"), record("a", "k", "no"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a", "b"}, f.done())
	require.Equal(t, []string{"true no to a", "false yes to b"},
		column[string](f, `select refused || ' ' || convert_from(result, 'utf8') from oncepost.receipt order by message_id`))
}

func TestEventsCommitWithTheirMessageAndKeepTheirIDs(t *testing.T) {
	enqueue := func(f *fixture, ctx context.Context, tx pgx.Tx, m *message, kind string) error {
		return f.events.Enqueue(ctx, tx, outbox.Event{Type: m.ID + kind, Topic: "out"})
	}
	run := func(handler func(*fixture) consumer.Handler) (types, ids []string) {
		f := fixtureOn(t, 1)
		f.config.Handler = handler(f)
		f.send(record("a", "1", "v"), record("bad", "2", "poison"), record("b", "3", "v"))
		f.start()
		f.settle()
		return column[string](f, `select type from oncepost.outbox order by seq`), column[string](f, `select id from oncepost.outbox order by seq`)
	}
	work := func(f *fixture, ctx context.Context, tx pgx.Tx, m *message) error {
		require.NoError(t, enqueue(f, ctx, tx, m, "-first"))
		nested, err := tx.Begin(ctx)
		require.NoError(t, err)
		require.NoError(t, enqueue(f, ctx, nested, m, "-undone"))
		require.NoError(t, nested.Rollback(ctx))
		require.NoError(t, enqueue(f, ctx, tx, m, "-last"))
		return f.note(ctx, tx, m)
	}
	t.Parallel()
	types, ids := run(func(f *fixture) consumer.Handler {
		return consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error { return work(f, ctx, tx, m) })
	})
	require.Equal(t, []string{"a-first", "a-last", "b-first", "b-last"}, types)
	_, batchIDs := run(func(f *fixture) consumer.Handler {
		return consumer.HandleBatch(f.decode, func(ctx context.Context, tx pgx.Tx, messages []*message) error {
			require.ErrorContains(t, enqueue(f, ctx, tx, messages[0], "-unnamed"), "must name the message")
			for _, m := range messages {
				if err := work(f, m.Context(ctx), tx, m); err != nil {
					return err
				}
			}
			return nil
		})
	})
	require.Equal(t, ids, batchIDs)
	require.NotEqual(t, ids[0], ids[1])
}

func TestOffsetsAreCommittedOnlyAfterTheTransaction(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout = time.Hour
	entered, proceed := make(chan struct{}), make(chan struct{})
	f.before(func(_ context.Context, _ pgx.Tx, m *message) error {
		if m.ID == "slow" {
			close(entered)
			<-proceed
		}
		return nil
	})
	admin := f.admin()
	committed := func() int64 {
		offsets, _ := admin.FetchOffsets(t.Context(), f.config.Group)
		offset, _ := offsets.Lookup(f.topic, 0)
		return offset.At
	}
	f.config.BatchSize = 1
	f.send(record("a", "k", "v"), record("slow", "k", "v"))
	f.start()
	<-entered
	testenv.Eventually(t, "the first offset is committed", func() bool { return committed() > 0 })
	require.EqualValues(t, 1, committed())
	close(proceed)
	testenv.Eventually(t, "the second offset is committed", func() bool { return committed() == 2 })
	require.Equal(t, []string{"a", "slow"}, f.done())
}

func TestWhereANewConsumerStarts(t *testing.T) {
	t.Parallel()
	noon := time.Now().Add(-time.Hour)
	for name, c := range map[string]struct {
		start     consumer.Start
		committed int64
		want      []string
	}{
		"earliest":                 {want: []string{"0", "1", "2", "new"}},
		"latest":                   {start: consumer.StartAtLatest(), want: []string{"new"}},
		"a time":                   {start: consumer.StartAt(noon.Add(time.Minute)), want: []string{"1", "2", "new"}},
		"a time after all":         {start: consumer.StartAt(noon.Add(10 * time.Minute)), want: []string{"new"}},
		"another program's commit": {start: consumer.StartAtLatest(), committed: 2, want: []string{"2", "new"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.Start = c.start
			for i := range 3 {
				r := record(fmt.Sprint(i), "k", "v")
				r.Timestamp = noon.Add(time.Duration(i) * time.Minute)
				f.send(r)
			}
			if c.committed > 0 {
				offsets := kadm.Offsets{}
				offsets.AddOffset(f.topic, 0, c.committed, -1)
				require.NoError(t, f.admin().CommitAllOffsets(t.Context(), f.config.Group, offsets))
			}
			f.start()
			f.settle()
			f.send(record("new", "k", "v"))
			f.settle()
			require.Equal(t, c.want, f.done())
		})
	}
}

func TestEveryCompressionCodecIsRead(t *testing.T) {
	f := newFixture(t, 1)
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for i, codec := range codecs {
		r := record(fmt.Sprint(i), "k", fmt.Sprintf("%5000d", i))
		r.Topic = f.topic
		require.NoError(t, testenv.Client(t, kgo.ProducerBatchCompression(codec)).ProduceSync(t.Context(), r).FirstErr())
		require.EqualValues(t, i, r.Attrs.CompressionType())
	}
	f.start()
	f.settle()
	require.Equal(t, []int{0, 1, 2, 3, 4}, column[int](f, `select convert_from(value, 'utf8')::int from done order by seq`))
}

func TestATopicThatAppearsLaterIsConsumed(t *testing.T) {
	f := newFixture(t, 1)
	later := testenv.Name(t, "later")
	f.config.Topics = append(f.config.Topics, later)
	f.send(record("a", "k", "v"))
	f.start()
	f.settle()
	testenv.Cluster(f.config.Brokers).CreateTopic(t, later, 2)
	f.topic = later
	f.send(record("b", "k", "v"))
	testenv.Eventually(t, "the new topic's message is applied", func() bool { return len(f.done()) == 2 })
}

func TestRunSaysWhatToRunOnAnUnmigratedSchema(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Schema = "elsewhere"
	c, err := consumer.New(f.pool, f.config)
	require.NoError(t, err)
	require.ErrorContains(t, c.Run(t.Context()), "oncepost migrate --schema elsewhere")
	require.False(t, one[bool](f, `select exists (select from pg_namespace where nspname = 'elsewhere')`))
}

func TestNewRefusesWhatWouldBreakAGuarantee(t *testing.T) {
	f := newFixture(t, 1)
	option := func(o kgo.Opt) func(*consumer.Config) {
		return func(c *consumer.Config) { c.KafkaOptions = []kgo.Opt{o} }
	}
	for want, change := range map[string]func(*consumer.Config){
		"no Kafka brokers":        func(c *consumer.Config) { c.Brokers = []string{" "} },
		"Group is required":       func(c *consumer.Config) { c.Group = "" },
		"Handler is required":     func(c *consumer.Config) { c.Handler = consumer.Handler{} },
		"would merge":             func(c *consumer.Config) { c.Identity = consumer.Header("id").Or("none") },
		"Timeout -1s is negative": func(c *consumer.Config) { c.Timeout = -time.Second },
		"kgo.FetchIsolationLevel": option(kgo.FetchIsolationLevel(kgo.ReadUncommitted())),
		"autocommit":              option(kgo.AutoCommitMarks()),
		"kgo.ConsumeTopics":       option(kgo.ConsumeTopics("other")),
		"kgo.ConsumeStartOffset":  option(kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd())),
		"revoked":                 option(kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) {})),
	} {
		config := f.config
		change(&config)
		_, err := consumer.New(f.pool, config)
		require.ErrorContains(t, err, want)
	}
	f.config.KafkaOptions = []kgo.Opt{kgo.ClientID("mine"), kgo.InstanceID("one"), kgo.FetchMaxWait(time.Second)}
	f.send(record("a", "k", "v"))
	f.start()
	admin := f.admin()
	testenv.Eventually(t, "a static member commits", func() bool {
		offsets, _ := admin.FetchOffsets(t.Context(), f.config.Group)
		offset, _ := offsets.Lookup(f.topic, 0)
		return offset.At == 1
	})
	require.Equal(t, []string{"a"}, f.done())
}
