package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
)

func typed(kind, id, key, value string) *kgo.Record {
	r := record(id, key, value)
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: "type", Value: []byte(kind)})
	return r
}

// routes has an ordinary handler and a batch handler, which notes the size of each call in its results.
func (f *fixture) routes() map[string]consumer.Handler {
	return map[string]consumer.Handler{
		"One": consumer.Handle(f.decode, f.note),
		"Many": consumer.HandleBatch(f.decode, func(ctx context.Context, tx pgx.Tx, batch []*message) error {
			for _, m := range batch {
				m.SetResult(fmt.Append(nil, len(batch)))
			}
			return f.noteAll(ctx, tx, batch)
		}),
	}
}

func (f *fixture) results() []string {
	return column[string](f, `select message_id || '=' || convert_from(result, 'UTF8') from oncepost.receipt where result is not null order by message_id`)
}

func TestRoutesKeepThePartitionsOrderAcrossTypes(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Handler = consumer.Route(consumer.Header("type"), f.routes(), consumer.Ignore("Noise"))
	noise := &kgo.Record{Key: []byte("k"), Value: []byte("garbage"), Headers: []kgo.RecordHeader{{Key: "type", Value: []byte("Noise")}}}
	f.send(typed("Many", "1", "k", "v"), noise, typed("Many", "2", "k", "v"), typed("One", "3", "k", "v"),
		typed("Many", "4", "k", "v"), typed("One", "3", "k", "v"), typed("Many", "5", "k", "v"), typed("One", "6", "k", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"1", "2", "3", "4", "5", "6"}, f.done())
	require.Equal(t, []string{"1=2", "2=2", "4=2", "5=2"}, f.results(), "an ignored record or a duplicate does not end a run")
	require.Equal(t, 6, one[int](f, `select count(*) from oncepost.receipt`))
	require.Empty(t, f.quarantine())
}

func TestAFailureOfOneTypeHoldsItsKeyForAllTypes(t *testing.T) {
	t.Parallel()
	for _, failing := range []string{"One", "Many"} {
		t.Run(failing, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.Handler = consumer.Route(consumer.Header("type"), f.routes())
			f.send(typed("One", "a1", "a", "v"), typed("Many", "b1", "b", "v"), typed(failing, "a2", "a", "poison"), typed("Many", "b2", "b", "v"),
				typed("Many", "a3", "a", "v"), typed("One", "a4", "a", "v"), typed("One", "b3", "b", "v"))
			f.start()
			f.settle()
			require.Equal(t, []string{"a1", "b1", "b2", "b3"}, f.done())
			require.Equal(t, []string{"a2:failed", "a3:held", "a4:held"}, f.quarantine())

			f.mended.Store(true)
			f.operate(f.store.Retry, `reason = 'failed'`)
			f.settle()
			require.Equal(t, []string{"a1", "b1", "b2", "b3", "a2", "a3", "a4"}, f.done())
		})
	}
}

func TestAnUnknownTypeHoldsItsKeyUntilADeployCoversIt(t *testing.T) {
	t.Parallel()
	for name, want := range map[string][]string{"Ignore": {"b1", "a2"}, "Fallback": {"b1", "a1", "a2"}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.Handler = consumer.Route(consumer.Header("type"), f.routes())
			f.send(typed("New", "a1", "a", "v"), typed("One", "a2", "a", "v"), typed("One", "b1", "b", "v"))
			stop := f.start()
			f.settle()
			stop()
			require.Equal(t, []string{"a1:undecodable", "a2:held"}, f.quarantine())
			require.Contains(t, one[string](f, `select cause from oncepost.quarantine where message_id = 'a1'`), `no route takes its type "New"`)

			option := consumer.Ignore("New")
			if name == "Fallback" {
				option = consumer.Fallback(consumer.Handle(f.decode, f.note))
			}
			f.config.Handler = consumer.Route(consumer.Header("type"), f.routes(), option)
			f.start()
			f.await("the quarantine to empty", `not exists (select from oncepost.quarantine)`)
			require.Equal(t, want, f.done())
		})
	}
}

func TestTypesAreFoundAsProducersWriteThem(t *testing.T) {
	f := newFixture(t, 1)
	named := func(name string) consumer.Handler {
		return consumer.Handle(f.decode, func(_ context.Context, _ pgx.Tx, m *message) error {
			m.SetResult([]byte(name))
			return nil
		})
	}
	byHeader := consumer.Route(consumer.Header("type"), map[string]consumer.Handler{
		"Placed": named("placed"), "paid": named("lower"), "PAID": named("upper"),
		"Versioned": consumer.Route(consumer.JSONField("v").Or("1"), map[string]consumer.Handler{"1": named("v1"), "2": named("v2")}),
	})
	f.config.Handler = consumer.Route(consumer.CloudEventsType(), map[string]consumer.Handler{"com.example.Sent": named("sent")}, consumer.Fallback(byHeader))
	withHeader := func(id, name, value string) *kgo.Record {
		r := record(id, id, "v")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		return r
	}
	f.send(typed("placed", "a", "a", "v"), typed(" \"Placed\"\r\n", "b", "b", "v"), typed("PAID", "c", "c", "v"), typed(`"paid"`, "d", "d", "v"),
		typed("Versioned", "e", "e", `{"v": 2}`), typed("Versioned", "f", "f", `{}`),
		withHeader("g", "ce_type", "com.example.Sent"), withHeader("h", "ce-type", "com.example.Sent"),
		record("i", "i", `{"specversion": "1.0", "id": "i", "type": "com.example.Sent", "data": {}}`),
		typed("Paid", "ambiguous", "x", "v"), record("untyped", "y", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"a=placed", "b=placed", "c=upper", "d=lower", "e=v2", "f=v1", "g=sent", "h=sent", "i=sent"}, f.results())
	require.Equal(t, []string{`its type "Paid" could be "PAID" or "paid"`, `find its type: header "type" is missing`},
		column[string](f, `select cause from oncepost.quarantine where holds is not null order by id`))
}

func TestAnIDThatComesAgainAsAnotherTypeIsAConflict(t *testing.T) {
	f := newFixture(t, 1)
	f.send(typed("One", "before routes", "k", "v"))
	stop := f.start()
	f.settle()
	stop()

	f.config.Handler = consumer.Route(consumer.Header("type"), f.routes())
	f.send(typed("One", "before routes", "k", "v"), typed("One", "o-1", "k", "v"), typed("Many", "o-1", "k", "v"))
	f.start()
	f.settle()
	f.send(typed("one", "o-1", "k", "v"), typed("Many", "o-1", "k", "v"))
	f.settle()
	require.Equal(t, []string{"before routes", "o-1"}, f.done())
	require.Equal(t, []string{"o-1:conflict", "o-1:conflict"}, f.quarantine())
	require.Equal(t, "001f47b23108deaefec378f1967b7741b6dd4ad278abe5586aa8637694a0e09c", one[string](f, `select encode(payload_hash, 'hex') from oncepost.receipt where message_id = 'o-1'`), "this is stored data")
}

func TestRoutesCannotSeeEachOthersSettings(t *testing.T) {
	f := newFixture(t, 1)
	setting := func(ctx context.Context, tx pgx.Tx, m *message) error {
		var found string
		err := tx.QueryRow(ctx, `select coalesce(current_setting('app.who', true), ''), set_config('app.who', $1, true)`, m.ID).Scan(&found, nil)
		m.SetResult([]byte("saw:" + found))
		return err
	}
	batchSetting := func(ctx context.Context, tx pgx.Tx, batch []*message) error { return setting(ctx, tx, batch[0]) }
	f.config.Handler = consumer.Route(consumer.Header("type"), map[string]consumer.Handler{
		"One": consumer.Handle(f.decode, setting), "A": consumer.HandleBatch(f.decode, batchSetting), "B": consumer.HandleBatch(f.decode, batchSetting),
	})
	f.send(typed("A", "1", "k", "v"), typed("B", "2", "k", "v"), typed("One", "3", "k", "v"), typed("A", "4", "k", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"1=saw:", "2=saw:", "3=saw:", "4=saw:"}, f.results())
	require.Equal(t, 1, one[int](f, `select count(distinct batch) from oncepost.receipt`), "they should have shared a transaction")
}

func TestARoutedBatchHandlerCanPostponeOneMessage(t *testing.T) {
	f := newFixture(t, 1)
	routes := f.routes()
	routes["Many"] = consumer.HandleBatch(f.decode, func(ctx context.Context, tx pgx.Tx, batch []*message) error {
		for _, m := range batch {
			if m.Value == "early" {
				return consumer.Postpone(time.Hour, errors.New("too early"))
			}
		}
		return f.noteAll(ctx, tx, batch)
	})
	f.config.Handler = consumer.Route(consumer.Header("type"), routes)
	f.send(typed("One", "1", "a", "v"), typed("Many", "2", "a", "v"), typed("Many", "3", "b", "early"), typed("Many", "4", "a", "v"), typed("One", "5", "b", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"1", "2", "4"}, f.done())
	require.Equal(t, []string{"3:postponed", "5:held"}, f.quarantine())
}

func TestTombstonesGoToTheirRouteOrElseToTheRouter(t *testing.T) {
	f := newFixture(t, 1)
	routes := f.routes()
	routes["One"] = routes["One"].OnTombstone(func(ctx context.Context, tx pgx.Tx, m *consumer.Message[consumer.Tombstone]) error {
		_, err := tx.Exec(ctx, `insert into done (id) values ($1)`, "One deletes "+string(m.Record.Key))
		return err
	})
	f.config.Handler = consumer.Route(consumer.Header("type"), routes, consumer.Ignore("Noise")).OnTombstone(f.noteTombstone)
	ofType := func(kind, key string) *kgo.Record {
		return &kgo.Record{Key: []byte(key), Headers: []kgo.RecordHeader{{Key: "type", Value: []byte(kind)}}}
	}
	f.send(typed("Many", "1", "a", "v"), tombstone("a"), ofType("One", "b"), ofType("Many", "c"), ofType("Noise", "d"))
	f.start()
	f.settle()
	require.Equal(t, []string{"1", "delete a", "One deletes b", "delete c"}, f.done())
	require.Empty(t, f.quarantine())
}

func TestNewRefusesARouteThatCannotWork(t *testing.T) {
	f := newFixture(t, 1)
	by, good := consumer.Header("type"), f.config.Handler
	for want, handler := range map[string]consumer.Handler{
		"needs a field":          consumer.Route(consumer.Field{}, f.routes()),
		"at least one handler":   consumer.Route(by, nil, consumer.Ignore("a")),
		"only one Fallback":      consumer.Route(by, nil, consumer.Fallback(good), consumer.Fallback(good)),
		"a type with no name":    consumer.Route(by, map[string]consumer.Handler{"": good}),
		`ignores the type "One"`: consumer.Route(by, f.routes(), consumer.Ignore("One")),
		`the route "a": Handler`: consumer.Route(by, map[string]consumer.Handler{"a": {}}),
		"the Fallback: Handler":  consumer.Route(by, f.routes(), consumer.Fallback(consumer.Handler{})),
	} {
		f.config.Handler = handler
		_, err := consumer.New(f.pool, f.config)
		require.ErrorContains(t, err, want)
	}
}
