package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
)

func database(t *testing.T) (string, *pgxpool.Pool, *outbox.Outbox) {
	t.Helper()
	url := testenv.DatabaseURL(t)
	pool := testenv.Pool(t, url)
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	return url, pool, events
}

// inEveryWay gives test each way to enqueue an event in a transaction of its own.
func inEveryWay(t *testing.T, test func(t *testing.T, pool *pgxpool.Pool, enqueue func(outbox.Event) error)) {
	t.Helper()
	t.Parallel()
	url, pool, events := database(t)
	ctx := t.Context()
	withDriver := func(driver string) func(outbox.Event) error {
		db, err := sql.Open(driver, url)
		require.NoError(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return func(event outbox.Event) error {
			tx, err := db.BeginTx(ctx, nil)
			require.NoError(t, err)
			return errors.Join(events.EnqueueSQL(ctx, tx, event), tx.Commit())
		}
	}
	for name, enqueue := range map[string]func(outbox.Event) error{
		"pgx": func(event outbox.Event) error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return events.Enqueue(ctx, tx, event) })
		},
		"database/sql with pgx": withDriver("pgx"),
		"database/sql with pq":  withDriver("postgres"),
		"SQL function":          func(event outbox.Event) error { return callFunction(ctx, pool, event) },
	} {
		t.Run(name, func(t *testing.T) { test(t, pool, enqueue) })
	}
}

func callFunction(ctx context.Context, pool *pgxpool.Pool, e outbox.Event) error {
	var headers [][]byte
	for _, header := range e.Headers {
		headers = append(headers, []byte(header.Name), header.Value)
	}
	_, err := pool.Exec(ctx, `select oncepost.enqueue($1, $2, $3::bytea, $4::bytea, $5, $6, $7)`,
		e.Topic, e.Type, e.Key, e.Value, e.ID, e.ContentType, headers)
	if strings.HasPrefix(pg.Code(err), "22") {
		return errors.Join(outbox.ErrInvalid, err)
	}
	return err
}

// take empties the outbox and returns what it held.
func take(t *testing.T, pool *pgxpool.Pool) []outbox.Event {
	t.Helper()
	rows, _ := pool.Query(t.Context(), `
		with taken as (delete from oncepost.outbox returning *)
		select id, type, topic, key, value, coalesce(content_type, ''), headers from taken order by seq`)
	events, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (e outbox.Event, err error) {
		var headers [][]byte
		err = row.Scan(&e.ID, &e.Type, &e.Topic, &e.Key, &e.Value, &e.ContentType, &headers)
		for i := 0; i < len(headers); i += 2 {
			e.Headers = append(e.Headers, outbox.Header{Name: string(headers[i]), Value: headers[i+1]})
		}
		return e, err
	})
	require.NoError(t, err)
	return events
}

func valid(change func(*outbox.Event)) outbox.Event {
	event := outbox.Event{ID: "e", Type: "T", Topic: "orders", Key: []byte("k"), Value: []byte("v")}
	change(&event)
	return event
}

func withHeader(name string, value []byte) outbox.Event {
	return valid(func(e *outbox.Event) { e.Headers = []outbox.Header{{Name: name, Value: value}} })
}

var exactEvents = map[string]outbox.Event{
	"null key and value":  valid(func(e *outbox.Event) { e.Key, e.Value = nil, nil }),
	"empty key and value": valid(func(e *outbox.Event) { e.Key, e.Value = []byte{}, []byte{} }),
	"binary":              valid(func(e *outbox.Event) { e.Key, e.Value = []byte("\x00\xff"), []byte(`\x00'); --`) }),
	"repeated headers": valid(func(e *outbox.Event) {
		e.Headers = []outbox.Header{{Name: "b", Value: []byte("\x00\"}\\")}, {Name: "a"}, {Name: "b", Value: []byte{}}, {Name: "é", Value: []byte("NULL")}}
	}),
	"longest names": valid(func(e *outbox.Event) {
		e.ID, e.Type, e.Topic, e.ContentType = strings.Repeat("é", 512), strings.Repeat("t", 255), strings.Repeat("a", 249), strings.Repeat("c", 255)
	}),
	"largest": withHeader("h", make([]byte, 1_000_000-15)),
}

func TestEveryWayStoresAnEventExactly(t *testing.T) {
	inEveryWay(t, func(t *testing.T, pool *pgxpool.Pool, enqueue func(outbox.Event) error) {
		for name, event := range exactEvents {
			require.NoError(t, enqueue(event), name)
			require.Equal(t, []outbox.Event{event}, take(t, pool), name)
		}
	})
}

func TestEveryWayRefusesWhatCouldNeverBeSent(t *testing.T) {
	cases := map[string]outbox.Event{
		"no topic":           valid(func(e *outbox.Event) { e.Topic = "" }),
		"topic of dots":      valid(func(e *outbox.Event) { e.Topic = ".." }),
		"space in the topic": valid(func(e *outbox.Event) { e.Topic = "my orders" }),
		"line end in topic":  valid(func(e *outbox.Event) { e.Topic = "orders\n" }),
		"accent in topic":    valid(func(e *outbox.Event) { e.Topic = "café" }),
		"long topic":         valid(func(e *outbox.Event) { e.Topic = strings.Repeat("a", 250) }),
		"no type":            valid(func(e *outbox.Event) { e.Type = "" }),
		"long type":          valid(func(e *outbox.Event) { e.Type = strings.Repeat("é", 128) }),
		"NUL in the type":    valid(func(e *outbox.Event) { e.Type = "a\x00" }),
		"long ID":            valid(func(e *outbox.Event) { e.ID = strings.Repeat("i", 1025) }),
		"ID not UTF-8":       valid(func(e *outbox.Event) { e.ID = "\xff" }),
		"long content type":  valid(func(e *outbox.Event) { e.ContentType = strings.Repeat("c", 256) }),
		"unnamed header":     withHeader("", nil),
		"long header name":   withHeader(strings.Repeat("h", 256), nil),
		"header not UTF-8":   withHeader("\xff", nil),
		"NUL in a header":    withHeader("a\x00", nil),
		"the relay's header": withHeader("Content-Type", []byte("text/plain")),
		"a byte too large":   withHeader("h", make([]byte, 1_000_000-14)),
	}
	inEveryWay(t, func(t *testing.T, pool *pgxpool.Pool, enqueue func(outbox.Event) error) {
		for name, event := range cases {
			require.ErrorIs(t, enqueue(event), outbox.ErrInvalid, name)
		}
		require.Empty(t, take(t, pool))
	})
}

func TestEventsWithoutAnIDGetDistinctOnes(t *testing.T) {
	inEveryWay(t, func(t *testing.T, pool *pgxpool.Pool, enqueue func(outbox.Event) error) {
		event := valid(func(e *outbox.Event) { e.ID = "" })
		require.NoError(t, errors.Join(enqueue(event), enqueue(event)))
		stored := take(t, pool)
		require.Len(t, stored[0].ID, 36)
		require.NotEqual(t, stored[0].ID, stored[1].ID)
	})
}

func TestEventsShareTheFateOfTheirTransaction(t *testing.T) {
	t.Parallel()
	_, pool, events := database(t)
	ctx, undo := t.Context(), errors.New("undo")
	enqueueThen := func(id string, result error) func(pgx.Tx) error {
		return func(tx pgx.Tx) error {
			require.NoError(t, events.Enqueue(ctx, tx, valid(func(e *outbox.Event) { e.ID = id })))
			return result
		}
	}
	require.ErrorIs(t, pgx.BeginFunc(ctx, pool, enqueueThen("rolled back", undo)), undo)
	require.NoError(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		require.ErrorIs(t, pgx.BeginFunc(ctx, tx, enqueueThen("in a savepoint", undo)), undo)
		require.ErrorIs(t, events.Enqueue(ctx, tx, withHeader("beside an invalid one", nil), outbox.Event{}), outbox.ErrInvalid)
		return enqueueThen("kept", nil)(tx)
	}))
	require.Equal(t, []outbox.Event{valid(func(e *outbox.Event) { e.ID = "kept" })}, take(t, pool))
}

func TestTriggerEnqueuesTextAsItIsWritten(t *testing.T) {
	t.Parallel()
	_, pool, _ := database(t)
	_, err := pool.Exec(t.Context(), `
		create table orders (id int, note text);
		create function announce() returns trigger language plpgsql as $$ begin
			perform oncepost.enqueue('orders', 'OrderPlaced', new.id::text, to_json(new)::text, id => 'a', headers => array['tenant', 'é']);
			return new;
		end $$;
		create trigger announce after insert on orders for each row execute function announce();
		insert into orders values (7, E'two\nlines');
		select oncepost.enqueue('orders', 'Noted', null, '"\x41"', id => 'b')`)
	require.NoError(t, err)
	require.Equal(t, []outbox.Event{
		{
			ID: "a", Type: "OrderPlaced", Topic: "orders", Key: []byte("7"), Value: []byte(`{"id":7,"note":"two\nlines"}`),
			Headers: []outbox.Header{{Name: "tenant", Value: []byte("é")}},
		},
		{ID: "b", Type: "Noted", Topic: "orders", Value: []byte(`"\x41"`)},
	}, take(t, pool))

	for argument, cause := range map[string]string{`headers => array['alone']`: "pairs", `trace_parent => 'x'`: "traceparent", `max_bytes => 2`: "max_bytes"} {
		_, err := pool.Exec(t.Context(), `select oncepost.enqueue('orders', 'T', 'k', 'v', `+argument+`)`)
		require.ErrorContains(t, err, cause)
	}
}

func TestProgramThatOnlyEnqueuesLinksNoKafkaClient(t *testing.T) {
	t.Parallel()
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(linked), "github.com/jackc/pgx")
	require.NotContains(t, string(linked), "franz-go")
}
