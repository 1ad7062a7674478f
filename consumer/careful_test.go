package consumer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

const childVariable = "ONCEPOST_TEST_MORTAL_WORKER"

// mortal is a worker in a process of its own, which some values kill.
type mortal struct {
	URL, Group, Topic string
	Batch             bool
	BatchSize         int
	Timeout           time.Duration
}

// TestMortalWorker is the body of that process, and otherwise checks that a stop is not taken for a death.
func TestMortalWorker(t *testing.T) {
	settings := os.Getenv(childVariable)
	if settings == "" {
		f := newFixture(t, 1)
		for range 3 {
			stop := f.start()
			f.await("the worker has the partition", `exists (select from oncepost.consumer_owner where owner is not null)`)
			stop()
		}
		require.True(t, one[bool](f, `select deaths = 0 and owner is null from oncepost.consumer_owner`))
		return
	}
	var m mortal
	require.NoError(t, json.Unmarshal([]byte(settings), &m))
	f := &fixture{t: t, pool: testenv.Pool(t, m.URL)}
	decode := func(r *kgo.Record) (string, error) {
		if string(r.Value) == "kills the decoder" {
			os.Exit(3)
		}
		return f.decode(r)
	}
	handle := func(ctx context.Context, tx pgx.Tx, m *message) error {
		switch m.Value {
		case "kills the handler":
			os.Exit(3)
		case "meets an outage": // until the table has a row
			if _, err := f.pool.Exec(ctx, `insert into calls default values`); err != nil {
				return err
			}
			var up bool
			if err := tx.QueryRow(ctx, `select exists (select from service), pg_sleep(0.5)`).Scan(&up, nil); err != nil || !up {
				return consumer.Transient(errors.New("the service is down"))
			}
		case "slow": // until the test lets go of its lock
			if _, err := tx.Exec(ctx, `select pg_advisory_xact_lock(1)`); err != nil {
				return err
			}
		}
		return f.note(ctx, tx, m)
	}
	config := consumer.Config{
		Brokers: testenv.Brokers(t), Group: m.Group, Topics: []string{m.Topic}, Name: "test", Identity: consumer.Header("id"),
		Handler: consumer.Handle(decode, handle), BatchSize: m.BatchSize, Timeout: m.Timeout, MaxAttempts: 1, RetryInterval: time.Millisecond,
		// A static member gets its partitions back at once.
		KafkaOptions: []kgo.Opt{kgo.InstanceID("mortal")},
	}
	if m.Batch {
		config.Handler = consumer.HandleBatch(decode, func(ctx context.Context, tx pgx.Tx, messages []*message) (err error) {
			for _, m := range messages {
				err = errors.Join(err, handle(ctx, tx, m))
			}
			return err
		})
	}
	c, err := consumer.New(f.pool, config)
	require.NoError(t, err)
	require.NoError(t, c.Run(t.Context()))
}

// startMortal returns the process, and a channel that is closed when it has ended.
func (f *fixture) startMortal(m mortal) (*os.Process, <-chan struct{}) {
	m.URL, m.Group, m.Topic = f.pool.Config().ConnString(), f.config.Group, f.topic
	settings, err := json.Marshal(m)
	require.NoError(f.t, err)
	cmd := exec.CommandContext(f.t.Context(), os.Args[0], "-test.run=^TestMortalWorker$", "-test.timeout=5m")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), childVariable+"="+string(settings)), f.t.Output(), f.t.Output()
	require.NoError(f.t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // it is meant to die
	}()
	f.t.Cleanup(func() { <-ended })
	return cmd.Process, ended
}

// supervise restarts the worker until so many messages have applied, and returns how often it died.
func (f *fixture) supervise(m mortal, applied int) (deaths int) {
	for ; deaths < 12; deaths++ {
		_, ended := f.startMortal(m)
		finished := false
		testenv.Eventually(f.t, "a death or the end", func() bool {
			select {
			case <-ended:
				return true
			default:
				finished = len(f.done()) >= applied && one[bool](f, `select not exists (select from oncepost.consumer_owner where suspect_deaths > 0)`)
				return finished
			}
		})
		if finished {
			break
		}
	}
	return deaths
}

func TestAMessageThatKillsTheProcessIsQuarantinedWithinSixDeaths(t *testing.T) {
	t.Parallel()
	for value, batch := range map[string]bool{"kills the handler": true, "kills the decoder": false} {
		t.Run(value, func(t *testing.T) {
			f := newFixture(t, 3)
			records := keyed("m", 500, 500, "v")
			records[250].Value = []byte(value)
			f.send(records...)
			require.LessOrEqual(t, f.supervise(mortal{Batch: batch, Timeout: 3 * time.Second}, 499), 6)
			f.settle()
			require.Len(t, f.done(), 499)
			require.Equal(t, []string{"m250:failed"}, f.quarantine())
			require.True(t, one[bool](f, `select retry_at is null and cause like 'it kills the process%' from oncepost.quarantine`))

			f.send(keyed("later", 300, 300, "v")...)
			f.settle()
			require.Less(t, one[int](f, `select count(distinct xid::text) from done where id like 'later%'`), 100, "batches did not come back")
		})
	}
}

func TestRetriesOfOtherMessagesDoNotHideAKiller(t *testing.T) {
	f := newFixture(t, 1)
	f.send(keyed("failing", 3, 3, "poison")...)
	process, ended := f.startMortal(mortal{})
	f.settle()
	require.NoError(t, process.Kill())
	<-ended
	f.send(record("killer", "k", "kills the handler"), record("after", "other", "v"))
	require.LessOrEqual(t, f.supervise(mortal{Timeout: 3 * time.Second}, 1), 6)
	require.True(t, one[bool](f, `select cause like 'it kills the process%' from oncepost.quarantine where message_id = 'killer'`))
}

// The kills come so soon after each start that the same slow message is running every time.
func TestKillsFromOutsideDoNotFrameASlowMessage(t *testing.T) {
	f := newFixture(t, 1)
	f.send(slices.Concat([]*kgo.Record{record("slow", "k", "slow")}, keyed("m", 20, 20, "v"))...)
	lock, err := f.pool.Begin(t.Context())
	require.NoError(t, err)
	defer func() { _ = lock.Rollback(context.Background()) }()
	_, err = lock.Exec(t.Context(), `select pg_advisory_xact_lock(1)`)
	require.NoError(t, err)

	waits := 0
	for kill := range 8 {
		process, ended := f.startMortal(mortal{})
		f.await("the worker is at the slow message", fmt.Sprintf(`exists (select from oncepost.consumer_owner where deaths = %d and (activity = 'waiting' or exists (
			select from pg_stat_activity where datname = current_database() and wait_event = 'advisory')))`, kill))
		waits += one[int](f, `select count(*) from oncepost.consumer_owner where activity = 'waiting'`)
		require.NoError(t, process.Kill())
		<-ended
		// A backend that waits for a lock does not notice that its client has gone.
		f.exec(`select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'`)
	}
	require.Equal(t, 2, waits)
	require.NoError(t, lock.Rollback(t.Context()))
	require.Zero(t, f.supervise(mortal{}, 21))
	require.Empty(t, f.quarantine())
}

func TestUnreadableRecordsInQuarantineDoNotHideAKiller(t *testing.T) {
	f := newFixture(t, 1)
	f.config.KafkaOptions = []kgo.Opt{kgo.InstanceID("mortal")}
	f.send(keyed("unreadable", 5, 5, "garbage")...)
	stop := f.start()
	f.settle()
	stop()
	f.send(record("killer", "k", "kills the handler"), record("after", "other", "v"))
	require.LessOrEqual(t, f.supervise(mortal{BatchSize: 5, Timeout: 2 * time.Second}, 1), 6)
}

func TestAnUnreadableRecordThatKillsANewDecoderIsFound(t *testing.T) {
	f := newFixture(t, 1)
	f.config.KafkaOptions = []kgo.Opt{kgo.InstanceID("mortal")}
	f.config.Handler = consumer.Handle(func(*kgo.Record) (string, error) { return "", errors.New("the old decoder reads nothing") }, f.note)
	f.send(slices.Concat(keyed("unreadable", 6, 6, "garbage"), []*kgo.Record{record("killer", "k", "kills the decoder"), record("mended", "other", "v")})...)
	stop := f.start()
	f.settle()
	stop()
	require.LessOrEqual(t, f.supervise(mortal{BatchSize: 5, Timeout: 2 * time.Second}, 1), 6)
}

// A health check may restart a worker again and again while a service that it needs is down.
func TestKillsDuringAnOutageDoNotFrameTheMessageThatWaits(t *testing.T) {
	f := newFixture(t, 1)
	f.exec(`create table calls (); create table service ()`)
	f.send(record("healthy", "k", "meets an outage"))
	for range 6 {
		f.exec(`delete from calls`)
		process, ended := f.startMortal(mortal{Timeout: 3 * time.Second})
		f.await("the message has run once, and runs again", `count(*) >= 2 or exists (select from oncepost.quarantine) from calls`)
		require.NoError(t, process.Kill())
		<-ended
	}
	require.Empty(t, column[string](f, `select cause from oncepost.quarantine`))
	f.exec(`insert into service default values`)
	require.Zero(t, f.supervise(mortal{}, 1))
}

func TestASuspectThatWaitsOutAnOutageDelaysNoOtherPartition(t *testing.T) {
	f := newFixture(t, 2)
	f.config.Timeout = 5 * time.Minute
	var calls atomic.Int32
	f.before(func(ctx context.Context, _ pgx.Tx, m *message) error {
		if m.ID != "waits" {
			return nil
		}
		if calls.Add(1) > 1 {
			<-ctx.Done()
		}
		return consumer.Transient(errors.New("the service is down"))
	})
	testenv.Exec(t, f.pool, `insert into oncepost.consumer_owner (consumer, topic, partition, deaths) values ('test', $1, 0, 2)`, f.topic)
	f.sendTo(0, record("waits", "k", "v"))
	f.start()
	testenv.Eventually(t, "a second call", func() bool { return calls.Load() > 1 })
	f.sendTo(1, keyed("m", 10, 10, "v")...)
	f.awaitDone(10)
}
