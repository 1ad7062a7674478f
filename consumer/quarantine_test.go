package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/migrations"
)

func TestAFailingMessageHoldsOnlyItsKey(t *testing.T) {
	f := newFixture(t, 1)
	f.send(record("a1", "a", "v"), record("a2", "a", "poison"), record("b1", "b", "v"), record("a3", "a", "v"), record("c1", "c", "garbage"))
	stop := f.start()
	f.settle()
	stop()
	f.start()
	f.send(record("a4", "a", "v"), record("b3", "b", "v"))
	f.settle()
	require.Equal(t, []string{"a1", "b1", "b3"}, f.done())
	require.Equal(t, []string{"a2:failed", "a3:held", "c1:undecodable", "a4:held"}, f.quarantine())

	f.operate(f.store.Retry, `true`)
	f.settle()
	require.Equal(t, []string{"a2:failed", "a3:held", "c1:undecodable", "a4:held"}, f.quarantine(), "a retry that fails again changes nothing")

	f.mended.Store(true)
	f.operate(f.store.Retry, `message_id = 'a4'`)
	f.settle()
	require.Equal(t, []string{"a1", "b1", "b3"}, f.done(), "a held message cannot jump its line")

	f.operate(f.store.Retry, `message_id = 'a2'`)
	f.send(record("a5", "a", "v"))
	f.settle()
	require.Equal(t, []string{"a1", "b1", "b3", "a2", "a3", "a4", "a5"}, f.done())
	require.Equal(t, []string{"c1:undecodable"}, f.quarantine())
}

func TestDiscardingReleasesTheLineUpToTheNextFailure(t *testing.T) {
	f := newFixture(t, 1)
	f.send(record("1", "k", "poison"), record("2", "k", "v"), record("3", "k", "poison"), record("4", "k", "v"))
	f.start()
	f.settle()
	f.operate(f.store.Discard, `message_id = '1'`)
	f.settle()
	require.Equal(t, []string{"2"}, f.done())
	require.Equal(t, []string{"3:failed", "4:held"}, f.quarantine())
}

func TestANullKeyHoldsNothingAndAnEmptyKeyDoes(t *testing.T) {
	f := newFixture(t, 1)
	keyless := func(r *kgo.Record) *kgo.Record { r.Key = nil; return r }
	f.send(keyless(record("n1", "", "poison")), record("e1", "", "poison"), keyless(record("n2", "", "v")), record("e2", "", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"n2"}, f.done())
	require.Equal(t, []string{"n1:failed", "e1:failed", "e2:held"}, f.quarantine())
}

func TestHoldingCanBeTurnedOff(t *testing.T) {
	f := newFixture(t, 1)
	f.config.DisableHolding = true
	f.send(record("1", "k", "poison"), record("2", "k", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"2"}, f.done())
	require.Equal(t, []string{"1:failed"}, f.quarantine())
}

func TestABadDeployPausesAndAFixedOneRecoversEverything(t *testing.T) {
	t.Parallel()
	for _, value := range []string{"garbage", "poison"} {
		t.Run(value, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.MaxFailures = 5
			var ids []string
			var records []*kgo.Record
			for i := range 20 {
				ids = append(ids, fmt.Sprint(i))
				records = append(records, record(ids[i], ids[i], value))
			}
			f.send(records...)
			stop := f.start()
			f.awaitPause(positionstore.Failures)
			stop()
			require.Len(t, f.quarantine(), 5)

			f.mended.Store(true)
			f.start()
			f.operate(f.store.Retry, `true`)
			f.settle()
			require.Equal(t, ids, f.done())
			require.Empty(t, f.quarantine())
		})
	}
}

func TestARunOfBrokenRecordsHasAWayPast(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxFailures = 3
	for i := range 10 {
		f.send(record(fmt.Sprint(i), "k", "garbage"))
	}
	f.send(record("good", "other", "v"))
	f.start()
	f.awaitPause(positionstore.Failures)
	require.NoError(t, pgx.BeginFunc(t.Context(), f.pool, func(tx pgx.Tx) error {
		_, err := f.store.Resume(t.Context(), tx, positionstore.Key{Consumer: "test", Topic: f.topic}, 100)
		return err
	}))
	f.settle()
	require.Equal(t, []string{"good"}, f.done())
	require.Len(t, f.quarantine(), 10)
}

func TestTooManyHeldRecordsPauseThePartition(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxHeld, f.config.BatchSize = 4, 2
	f.send(record("bad", "k", "poison"))
	var ids []string
	for i := range 9 {
		ids = append(ids, fmt.Sprint(i))
		f.send(record(ids[i], "k", "v"))
	}
	f.start()
	f.awaitPause(positionstore.TooManyHeld)
	require.LessOrEqual(t, len(f.quarantine()), f.config.MaxHeld+f.config.BatchSize)
	f.operate(f.store.Discard, `reason = 'failed'`)
	f.settle()
	require.Equal(t, ids, f.done())
}

func TestQuarantineKeepsARecordByteForByte(t *testing.T) {
	f := newFixture(t, 1)
	var mended atomic.Bool
	replayed := make(chan kgo.Record, 10)
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
		if !mended.Load() {
			return "", fmt.Errorf("cannot read %s", r.Value)
		}
		return "", nil
	}, func(ctx context.Context, tx pgx.Tx, m *message) error {
		replayed <- *m.Record
		return f.note(ctx, tx, m)
	})
	id := func(id string) kgo.RecordHeader { return kgo.RecordHeader{Key: "id", Value: []byte(id)} }
	sent := []*kgo.Record{
		{Key: []byte("\x00\xff"), Value: []byte("\xc3\x28\x00"), Headers: []kgo.RecordHeader{
			{Key: "h", Value: []byte("2")}, id("odd"), {Key: "h", Value: []byte("\x00")}, {Key: "\x00", Value: nil}, {Key: "", Value: []byte{}}, id("odd"),
		}},
		{Headers: []kgo.RecordHeader{id("null")}},
		{Key: []byte{}, Value: []byte{}, Headers: []kgo.RecordHeader{id("empty")}},
	}
	f.send(sent...)
	f.start()
	f.settle()
	require.Equal(t, []string{"odd:undecodable", "null:undecodable", "empty:undecodable"}, f.quarantine())
	mended.Store(true)
	f.operate(f.store.Retry, `true`)
	f.settle()
	for _, want := range sent {
		got := <-replayed
		require.Equal(t, want.Key, got.Key)
		require.Equal(t, want.Value, got.Value)
		require.Equal(t, want.Headers, got.Headers)
		require.Equal(t, want.Offset, got.Offset)
		require.Equal(t, want.Timestamp.UnixMilli(), got.Timestamp.UnixMilli())
	}
}

func TestARecordWithNoUsableIdentityIsQuarantined(t *testing.T) {
	f := newFixture(t, 1)
	twice := record("one", "k", "v")
	twice.Headers = append(twice.Headers, kgo.RecordHeader{Key: "id", Value: []byte("other")})
	longest := strings.Repeat("é", 512)
	f.send(&kgo.Record{Value: []byte("v")}, twice, record("", "k", "v"), record("a\x00", "k", "v"), record("\xff", "k", "v"),
		record(longest+"x", "k", "v"), record(longest, "l", "v"), record(`'); drop table done; --`, "l", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{longest, `'); drop table done; --`}, f.done())
	causes := column[string](f, `select cause from oncepost.quarantine where reason = 'no_identity' order by id`)
	require.Len(t, causes, 6)
	for i, want := range []string{`header "id" is missing`, "two different values", "is empty", "NUL", "UTF-8", "over the limit of 1024"} {
		require.Contains(t, causes[i], want)
	}
}

// Whatever the records, the batch size and the moment of the repair, each key's
// messages apply once and in order.
func TestEachKeyKeepsItsOrderThroughFailuresAndReplay(t *testing.T) {
	t.Parallel()
	type step struct{ key, kind int }
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{rapid.IntRange(0, 4).Draw(t, "key"), rapid.IntRange(0, 9).Draw(t, "kind")}
	}), 40, 120)
	for seed := range 6 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t, 2)
			f.config.BatchSize = rapid.IntRange(1, 60).Example(seed)
			if seed%2 == 1 {
				f.config.Handler = consumer.HandleBatch(f.decode, f.noteAll)
			}
			want, beforeRepair, blocked := map[string][]string{}, map[string][]string{}, map[string]bool{}
			var records []*kgo.Record
			script := steps.Example(seed)
			for i, s := range script {
				id, key, value := fmt.Sprint(i), fmt.Sprint(s.key), "v"
				if s.kind == 7 {
					value, blocked[key] = []string{"poison", "garbage"}[i%2], true
				}
				records = append(records, record(id, key, value))
				if s.kind == 8 {
					records = append(records, record(id, key, value))
				}
				if want[key] = append(want[key], id); !blocked[key] {
					beforeRepair[key] = append(beforeRepair[key], id)
				}
			}
			applied := func() map[string][]string {
				got := map[string][]string{}
				for _, row := range column[[]string](f, `select array[convert_from(key, 'utf8'), id] from done order by seq`) {
					got[row[0]] = append(got[row[0]], row[1])
				}
				return got
			}
			f.start()
			f.send(records...)
			f.settle()
			require.Equal(t, beforeRepair, applied())

			f.mended.Store(true)
			for i, s := range slices.Backward(script) {
				id, key := fmt.Sprint("live-", i), fmt.Sprint(s.key)
				f.send(record(id, key, "v"))
				want[key] = append(want[key], id)
				if i == len(script)-10 {
					f.operate(f.store.Retry, `reason <> 'held'`)
				} else if i < len(script)-30 {
					break
				}
			}
			f.settle()
			require.Equal(t, want, applied())
			require.Empty(t, f.quarantine())
		})
	}
}

func TestHintsInTheLogNameTheSchema(t *testing.T) {
	f := newFixture(t, 1)
	require.NoError(t, migrations.Apply(t.Context(), f.pool, "shop"))
	f.config.Schema, f.config.MaxFailures = "shop", 1
	log := f.recordLog()
	f.send(record("a", "k", "poison"))
	f.start()
	testenv.Eventually(t, "the partition pauses", func() bool { return strings.Contains(log.String(), "partition paused") })
	for _, hint := range []string{"quarantine show 1", "quarantine retry --all", "consumer resume"} {
		require.Contains(t, log.String(), "oncepost "+hint+" --schema shop")
	}
}
