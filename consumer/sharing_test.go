package consumer_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
)

// step is a handler's work for message n. In its SQL, {n} is that number and {role} a role with few rights.
type step func(ctx context.Context, tx pgx.Tx, n int, expand func(string) string) error

// always runs SQL for every message, and odd for every other one.
func always(sql string, arguments ...any) step {
	return func(ctx context.Context, tx pgx.Tx, _ int, expand func(string) string) error {
		_, err := tx.Exec(ctx, expand(sql), arguments...)
		return err
	}
}

func odd(s step) step { return when(func(n int) bool { return n%2 == 1 }, s) }

func when(applies func(n int) bool, s step) step {
	return func(ctx context.Context, tx pgx.Tx, n int, expand func(string) string) error {
		if !applies(n) {
			return nil
		}
		return s(ctx, tx, n, expand)
	}
}

func enqueue(label string) step {
	return func(ctx context.Context, tx pgx.Tx, n int, _ func(string) string) error {
		events, err := outbox.New(outbox.Config{})
		if err != nil {
			return err
		}
		return events.Enqueue(ctx, tx, outbox.Event{Type: "T", Topic: "t", Key: []byte("k"), Value: fmt.Append(nil, label, n)})
	}
}

func ignoringError(s step) step {
	return func(ctx context.Context, tx pgx.Tx, n int, expand func(string) string) error {
		_ = s(ctx, tx, n, expand)
		return nil
	}
}

var (
	observe    = always(`select public.observe('{n}')`)
	setOnlyOdd = func(sql string, arguments ...any) []step {
		return []step{odd(always(sql, arguments...)), observe, enqueue("e")}
	}
	insertEntry = always(`insert into entry values ({n})`)
)

const sharingSchema = `
	create table seen (seq bigint generated always as identity, what text, xid xid8 default pg_current_xact_id());
	create table entry (n int);
	create schema other;
	grant usage on schema other to public;
	grant select, insert on seen, entry to public;
	create function observe(label text) returns void language sql as $$
		insert into public.seen (what) values (concat_ws(' ', label, current_user = session_user, current_setting('search_path'),
			nullif(current_setting('app.tenant', true), ''), current_setting('app.region'), current_setting('timezone'), current_setting('work_mem')))
	$$;`

func onInsert(kind, body string) string {
	return `create function on_entry() returns trigger language plpgsql as $$ begin ` + body + `; return null; end $$;
		create ` + map[string]string{"": "trigger", "deferred": "constraint trigger"}[kind] + ` on_entry after insert on entry ` +
		map[string]string{"deferred": "initially deferred"}[kind] + ` for each row execute function on_entry();`
}

type sharingCase struct {
	schema string
	steps  []step
	// unshared is a part of the logged cause, if each message must get its own transaction.
	unshared string
}

var sharingCases = map[string]sharingCase{
	"nothing": {steps: []step{enqueue("e"), observe}},
	"hazards that the handler does not reach": {
		schema: `create table elsewhere (n int unique deferrable initially deferred);
			create function unused() returns text language sql as $$ select set_config(current_user, '', true) $$;
			alter table entry add unique (n) deferrable initially immediate;` + onInsert("", `update entry set n = n where false`),
		steps: []step{insertEntry, always(`select 'set constraints; notify' /* set role x */ from elsewhere`), observe},
	},
	"SET LOCAL search_path":     {steps: setOnlyOdd(`set local search_path = other, public`)},
	"SET LOCAL ROLE":            {steps: setOnlyOdd(`SET LOCAL ROLE {role}`)},
	"several in one string":     {steps: setOnlyOdd("/* tenant */ Set\tLocal \"App\".Tenant TO 't{n}';\r\nset local time zone 'Asia/Tokyo'; set local role {role}")},
	"set_config":                {steps: setOnlyOdd(`select pg_catalog.set_config('app.tenant', $1, true)`, "t")},
	"a name in an argument":     {steps: setOnlyOdd(`select set_config($1, $2, true)`, "app.tenant", "t")},
	"what AfterConnect has set": {steps: setOnlyOdd(`set local app.region = 'south'`)},
	"a DO block":                {steps: setOnlyOdd(`do $$ begin perform set_config('app.tenant', 't{n}', true); end $$`)},
	"a setting that builds up":  {steps: []step{always(`select set_config('app.tenant', concat(current_setting('app.tenant', true), 'x'), true)`), observe}},
	"one of two, set again":     {steps: []step{always(`set local app.tenant = 't{n}'`), odd(always(`set local work_mem = '9MB'`)), observe}},
	"the role, set every time":  {steps: []step{always(`set local role {role}`), always(`set local app.tenant = 't{n}'`), enqueue("e"), observe}},
	"a fixed setting that is sometimes replaced or rolled back": {steps: []step{
		when(func(n int) bool { return n%4 == 0 }, always(`savepoint a`)), always(`set local app.tenant = 'fixed'`),
		when(func(n int) bool { return n%4 == 0 }, always(`rollback to a`)), observe,
		when(func(n int) bool { return n%3 == 0 }, always(`set local app.tenant = 't{n}'`)), observe}},
	"a released savepoint's SET": {steps: setOnlyOdd(`savepoint a; set local app.tenant = 't{n}'; release a`)},
	"a function that calls a function": {
		schema: `create function inner_set(t text) returns void language plpgsql as $$
				begin execute format('set local role %I', '{role}'); perform set_config('app.tenant', t, true); end $$;
			create function other."Enter"(t text) returns void begin atomic select inner_set(t); end;`,
		steps: setOnlyOdd(`select other."Enter"('t{n}')`),
	},
	"a trigger that sets":                  {schema: onInsert("", `set local app.tenant = 'by trigger'`), steps: setOnlyOdd(`insert into entry values ({n})`)},
	"a view that sets":                     {schema: `create view setter as select set_config('app.tenant', 'by view', true)`, steps: setOnlyOdd(`table setter`)},
	"a statement prepared in AfterConnect": {steps: setOnlyOdd("enter-tenant", "t")},
	"a pgx batch": {steps: []step{func(ctx context.Context, tx pgx.Tx, n int, expand func(string) string) error {
		var batch pgx.Batch
		if n%3 > 0 {
			batch.Queue(`select set_config('app.tenant', $1, true), set_config('role', $2, true)`, fmt.Sprint("t", n), expand("{role}"))
		}
		batch.Queue(`select public.observe($1)`, strconv.Itoa(n))
		return tx.SendBatch(ctx, &batch).Close()
	}, enqueue("e")}},
	"a cursor that is closed": {steps: []step{always(`declare c cursor for select 1; close c`), observe}},

	"a function of the user's called enqueue": {
		schema: `create function other.enqueue(t text) returns text language sql as $$ select set_config('app.tenant', t, true) $$`,
		steps:  setOnlyOdd(`select other.enqueue('t{n}')`),
	},
	"a trigger's condition": {
		schema: `create function pass() returns trigger language plpgsql as $$ begin return null; end $$;
			create trigger pass after insert on entry for each row when (set_config('app.tenant', 'when', true) = '') execute function pass()`,
		steps: setOnlyOdd(`insert into entry values ({n})`),
	},
	"words that only look like commands": {steps: []step{observe, always(`merge into entry using (select 1 as notify) s on true
		when matched then do nothing when not matched then insert values (case when false then 0 else notify end)`)}},

	"enqueue in dynamic SQL": {steps: []step{enqueue("go"), observe, always(`do $$ begin execute 'insert into ' || 'entry' ||
		' select length(oncepost.enqueue(''t'', ''T'', ''k''::text, ''sql{n}''))'; end $$`)}},
	"a SQL savepoint": {steps: []step{enqueue("kept"), always(`SAVEPOINT a`), enqueue("dropped"), odd(ignoringError(always(`select 1/0`))),
		always(`ROLLBACK TO SAVEPOINT a`), enqueue("after"), observe}},
	"a pgx savepoint": {steps: []step{enqueue("kept"), func(ctx context.Context, tx pgx.Tx, n int, expand func(string) string) error {
		_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			return cmp.Or(enqueue("inner")(ctx, tx, n, expand), odd(always(`select 1/0`))(ctx, tx, n, expand))
		})
		return nil
	}, observe}},
	"enqueue in SQL": {steps: []step{enqueue("go"), always(`select oncepost.enqueue('t', 'T', 'k'::text, 'sql{n}')`), enqueue("last"), observe}},
	"a trigger that enqueues": {
		schema: onInsert("", `perform oncepost.enqueue('t', 'T', 'k'::text, 'trigger' || new.n)`),
		steps:  []step{enqueue("go"), when(func(n int) bool { return n > 4 }, insertEntry), observe},
	},

	"a deferred trigger": {
		schema: onInsert("deferred", `perform public.observe('deferred ' || new.n)`), unshared: "on_entry is deferred",
		steps: []step{always(`set local app.tenant = 't{n}'`), odd(always(`set local role {role}`)), insertEntry, enqueue("e")},
	},
	"a deferred check": {
		schema: onInsert("deferred", `if (select sum(n) from entry) < 0 then raise 'overdrawn'; end if`), unshared: "on_entry is deferred",
		steps: []step{always(`insert into entry values (case when {n} = 3 then -100 when {n} = 4 then 100 else 1 end)`), observe},
	},
	"SET CONSTRAINTS": {
		schema: `alter table entry add unique (n) deferrable`, unshared: "SET CONSTRAINTS",
		steps: []step{odd(always(`set constraints all deferred`)), always(`insert into entry values (0), (0); delete from entry`), observe},
	},
	"a temporary table": {unshared: "temporary table work", steps: []step{
		always(`create temp table if not exists work (n int) on commit delete rows; insert into work values (1)`),
		always(`select observe(count(*)::text) from work`)}},
	"a table dropped on commit": {unshared: "temporary table work", steps: []step{always(`create temp table work (n int) on commit drop`), observe}},
	"a cursor left open":        {unshared: "cursor open", steps: []step{always(`declare c cursor for select 1`), observe}},
	"a computed name":           {unshared: "whose name", steps: setOnlyOdd(`select set_config('app.' || $1, 't', true)`, "tenant")},
	"NOTIFY in a trigger":       {schema: onInsert("", `perform pg_notify('entries', '')`), unshared: "NOTIFY", steps: []step{insertEntry, observe}},
	"an exception handler for any error": {
		schema: onInsert("", `update entry set n = n; return null; exception when others then null`), unshared: "catches errors",
		steps: []step{insertEntry, observe},
	},
	"the connection of a result": {unshared: "tx.Conn", steps: []step{odd(func(ctx context.Context, tx pgx.Tx, _ int, _ func(string) string) error {
		rows, _ := tx.Query(ctx, `select 1`)
		rows.Close()
		_, err := rows.Conn().Exec(ctx, `set local app.tenant = 'raw'`)
		return err
	}), observe}},
	"dynamic SQL": {
		schema:   `create function run(command text) returns void language plpgsql as $$ begin execute command; end $$`,
		unshared: "the function run", steps: setOnlyOdd(`select run('set local role {role}')`),
	},
	"an earlier message's savepoint": {unshared: "savepoint", steps: []step{odd(always(`savepoint a`)), observe,
		when(func(n int) bool { return n == 4 }, always(`rollback to a`))}},
	"the connection itself": {unshared: "tx.Conn", steps: []step{enqueue("e"), odd(func(ctx context.Context, tx pgx.Tx, n int, expand func(string) string) error {
		_, err := tx.Conn().Exec(ctx, expand(`select oncepost.enqueue('t', 'T', 'k'::text, 'raw{n}'); set local role {role}`))
		return err
	}), observe}},
}

// wrapped is a user's wrapper around the transaction, as tracing libraries make.
type wrapped struct{ pgx.Tx }

const sharingMessages = 12

// The handler is run twice: by a consumer, and on another database in one plain transaction for each message.
func TestAMessageLeavesWhatItWouldInATransactionOfItsOwn(t *testing.T) {
	t.Parallel()
	role := testenv.Role(t)
	for name, c := range sharingCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.check(t, role, "cache_statement")
		})
	}
	for _, mode := range []string{"cache_describe", "describe_exec"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			sharingCases["a function that calls a function"].check(t, role, mode)
		})
	}
}

func (c sharingCase) check(t *testing.T, role, mode string) {
	handle := func(ctx context.Context, tx pgx.Tx, n int) error {
		expand := strings.NewReplacer("{n}", strconv.Itoa(n), "{role}", role).Replace
		for _, step := range c.steps {
			if err := step(ctx, wrapped{tx}, n, expand); err != nil {
				return err
			}
		}
		return nil
	}
	schema := strings.ReplaceAll(sharingSchema+c.schema, "{role}", role)
	plain := &fixture{t: t, pool: sharingPool(t, mode)}
	require.NoError(t, migrations.Apply(t.Context(), plain.pool, ""))
	plain.exec(schema + `; grant usage on schema oncepost to public; grant insert on oncepost.outbox to public`)
	failed := []string{}
	var records []*kgo.Record
	for n := 1; n <= sharingMessages; n++ {
		id := strconv.Itoa(n)
		records = append(records, record(id, id, id))
		if pgx.BeginFunc(t.Context(), plain.pool, func(tx pgx.Tx) error { return handle(t.Context(), tx, n) }) != nil {
			failed = append(failed, id+":failed")
		}
	}
	require.LessOrEqual(t, len(failed), sharingMessages/2, "the case itself is broken")

	f := fixtureWith(t, sharingPool(t, mode))
	f.exec(schema)
	log := f.recordLog()
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (int, error) { return strconv.Atoi(string(r.Value)) },
		func(ctx context.Context, tx pgx.Tx, m *consumer.Message[int]) error { return handle(ctx, tx, m.Value) })
	f.send(records...)
	f.start()
	f.settle()

	require.Equal(t, failed, f.quarantine())
	for _, query := range []string{`select what from seen order by seq`, `select convert_from(value, 'UTF8') from oncepost.outbox order by seq`} {
		require.Equal(t, column[string](plain, query), column[string](f, query), query)
	}
	const warning = "a transaction of its own"
	if transactions := one[int](f, `select count(distinct xid) from seen`); c.unshared == "" {
		require.Less(t, transactions, sharingMessages/2, "messages still share transactions")
		require.NotContains(t, log.String(), warning)
	} else {
		require.Equal(t, 1, strings.Count(log.String(), warning))
		require.Contains(t, log.String(), c.unshared)
	}
}

func sharingPool(t *testing.T, mode string) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(testenv.DatabaseURL(t) + "&pool_max_conns=2&default_query_exec_mode=" + mode)
	require.NoError(t, err)
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `set app.region = 'north'; set work_mem = '5MB'`)
		_, prepareErr := conn.Prepare(ctx, "enter-tenant", `select set_config('app.tenant', $1, true)`)
		return errors.Join(err, prepareErr)
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}
