package consumer_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
)

func tombstone(key string) *kgo.Record { return &kgo.Record{Key: []byte(key)} }

func tombstoneWithID(id, key string) *kgo.Record {
	r := record(id, key, "")
	r.Value = nil
	return r
}

func TestUnhandledTombstonesAreKeptAndStopNothing(t *testing.T) {
	f := newFixture(t, 1)
	f.config.MaxFailures, f.config.MaxHeld = 3, 3
	f.config.Handler = consumer.Handle(consumer.JSON, f.note)
	var records []*kgo.Record
	for i := range 10 {
		records = append(records, tombstone("k"), tombstoneWithID(fmt.Sprint(i), "k"))
	}
	f.send(append(records, record("again", "k", `"v"`))...)
	f.start()
	f.settle()
	require.Equal(t, []string{"again"}, f.done())
	require.Equal(t, len(records), one[int](f, `select count(*) from oncepost.quarantine where value is null and cause like '%tombstone%'`))
}

func (f *fixture) noteTombstone(ctx context.Context, tx pgx.Tx, m *consumer.Message[consumer.Tombstone]) error {
	_, err := tx.Exec(ctx, `insert into done (id) values ($1)`, "delete "+string(m.Record.Key))
	return err
}

func TestHandledTombstonesApplyOnceInTheirKeysOrder(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Handle", "HandleBatch"} {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t, 1)
			if kind == "HandleBatch" {
				f.config.Handler = consumer.HandleBatch(f.decode, f.noteAll)
			}
			f.config.Handler = f.config.Handler.OnTombstone(f.noteTombstone)
			f.send(record("a1", "a", "v"), tombstone("a"), record("a2", "a", ""), tombstone("a"),
				tombstoneWithID("c1", "c"), tombstoneWithID("c1", "c"),
				record("b1", "b", "poison"), tombstone("b"), record("b2", "b", "v"))
			stop := f.start()
			f.settle()
			want := []string{"a1", "delete a", "a2", "delete a", "delete c"}
			require.Equal(t, want, f.done())

			f.mended.Store(true)
			f.operate(f.store.Retry, `reason = 'failed'`)
			f.settle()
			want = append(want, "b1", "delete b", "b2")
			require.Equal(t, want, f.done())

			stop()
			f.exec(`update oncepost.consumer_position set next_offset = 0, leader_epoch = -1, revision = revision + 1`)
			f.start()
			f.settle()
			require.Equal(t, want, f.done())
			require.Empty(t, f.quarantine())
		})
	}
}

func TestATombstoneThatWasPassedDeletesNothingLater(t *testing.T) {
	f := newFixture(t, 1)
	f.send(tombstone("k"), record("made again", "k", "v"))
	stop := f.start()
	f.settle()
	stop()

	f.config.Handler = f.config.Handler.OnTombstone(f.noteTombstone)
	f.start()
	for range 2 {
		f.operate(f.store.Retry, `true`)
		f.settle()
	}
	require.Equal(t, []string{"made again"}, f.done())
	require.Contains(t, one[string](f, `select cause from oncepost.quarantine where holds is null`), "later messages of its key")
}
