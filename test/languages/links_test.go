package languages_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	"github.com/oncepost/oncepost/outbox"
)

func defaultSchema(t *testing.T) pg.Schema {
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	return schema
}

// made lists the events, timers and effects, each with its ID, its tenant and its message.
func (f *fixture) made() []string {
	return f.column(`
		select concat_ws(' ', message_id, what, m.tenant, id) from (
			select type as what, null as tenant, id, inbox_batch, inbox_slot from oncepost.outbox
			union all select type, tenant, id, inbox_batch, inbox_slot from oncepost.timer
			union all select kind, tenant, key, inbox_batch, inbox_slot from oncepost.effect) m
		left join oncepost.consumer_inbox on (batch, slot) = (inbox_batch, inbox_slot) order by message_id, what collate "C"`)
}

func TestWorkFromSQLGetsTheIDsThatGoWouldGiveIt(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.exec(`select oncepost.claim('first', 'm', ''), oncepost.set_result()`)
	require.NoError(t, pgx.BeginFunc(ctx, f.pool, func(tx pgx.Tx) error {
		_, err := namestore.NewStore(defaultSchema(t)).Rename(ctx, tx, "first", "shop")
		return err
	}))
	f.requireFails("55000", `renamed to "shop"`, `select oncepost.claim('first', 'm', ''), oncepost.set_result()`)
	f.requireDuplicate(claimed{}, `'shop', 'm', ''`)

	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	queue, err := effect.NewQueue(effect.QueueConfig{})
	require.NoError(t, err)
	report := f.inbox("shop").Do(ctx, inbox.Identity{ID: "é-1", Tenant: "acme", Source: "/till"}, nil, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		err := errors.Join(
			events.Enqueue(ctx, tx, outbox.Event{Topic: "t", Type: "A"}, outbox.Event{Topic: "t", Type: "B", ID: "own"}),
			events.Schedule(ctx, tx, outbox.Timer{Name: "n", After: time.Hour, Event: outbox.Event{Topic: "t", Type: "C"}}))
		for _, e := range []effect.Effect{{Kind: "d"}, {Kind: "e", Name: "named"}, {Kind: "f", Key: "own"}, {Kind: "g"}} {
			_, enqueueErr := queue.Enqueue(ctx, tx, e)
			err = errors.Join(err, enqueueErr)
		}
		return inbox.Result{}, err
	})
	require.NoError(t, report.Cause)
	byGo := f.made()
	require.Len(t, byGo, 7)

	f.exec(`truncate oncepost.consumer_inbox, oncepost.inbox_batch, oncepost.outbox, oncepost.timer, oncepost.effect`)
	f.exec(`select oncepost.claim('shop', 'é-1', '', 'acme', '/till', sent_at => '2026-01-01Z');
		select oncepost.enqueue('t', 'A', null, null), oncepost.enqueue('t', 'B', null, null, id => 'own');
		select oncepost.schedule('n', now() + '1 hour', 't', 'C', null, null);
		select oncepost.enqueue_effect('d'), oncepost.enqueue_effect('e', name => 'named'), oncepost.enqueue_effect('f', key => 'own');
		select oncepost.set_result('ok');
		select oncepost.enqueue_effect('g')`)
	require.Equal(t, byGo, f.made())
	require.Equal(t, 4, f.count(`oncepost.effect where origin_at = '2026-01-01Z'`))

	stories, err := admin.New(f.pool, defaultSchema(t), nil).Inspect(ctx, admin.MessageQuery{MessageID: "é-1"})
	require.NoError(t, err)
	require.Len(t, stories, 1)
	require.Equal(t, []int{2, 1, 4}, []int{len(stories[0].Events), len(stories[0].Timers), len(stories[0].Effects)})
	require.Equal(t, "ok", stories[0].Result)

	// The receipt has been pruned and the effect has not, so no call would be made.
	f.exec(`truncate oncepost.consumer_inbox`)
	f.requireFails(keyTaken, "an earlier effect", `select oncepost.claim('shop', 'é-1', '', 'acme', '/till'), oncepost.enqueue_effect('d')`)
}

func TestAClaimIsInTheStoryOfEachKeyThatItUsed(t *testing.T) {
	f := newFixture(t)
	f.exec(`select oncepost.claim('shop', 'other', ''), oncepost.set_result();
		select oncepost.claim('shop', 'm', '', key => 'own-é'), oncepost.enqueue('t', 'T', 'event', 'v'), oncepost.enqueue('t', 'T', 'event', 'v'),
			oncepost.enqueue_effect('c', name => 'effect'), oncepost.set_result(),
			oncepost.schedule('n', now(), 't', 'T', 'timer', 'v'), oncepost.enqueue('t', 'T', 'last', 'v')`)
	for _, key := range []string{"own-é", "event", "effect", "timer", "last"} {
		story, err := admin.New(f.pool, defaultSchema(t), nil).InspectKey(t.Context(), admin.KeyQuery{Key: key})
		require.NoError(t, err)
		require.Empty(t, story.Unknown)
		var messages []string
		for _, entry := range story.Entries {
			if entry.Message != nil {
				messages = append(messages, entry.Message.MessageID)
			}
		}
		require.Equal(t, []string{"m"}, messages, key)
	}
}

func TestEachClaimOfATransactionHasItsOwnWork(t *testing.T) {
	f := newFixture(t)
	work := func(id, tenant string) string {
		return `select oncepost.claim('shop', '` + id + `', '', ` + tenant + `), oncepost.enqueue('t', 'E', 'k', 'v'), oncepost.enqueue_effect('c'), oncepost.set_result();`
	}
	f.exec(work("a", `'acme'`))
	f.exec(work("b", `null`))
	f.exec(`select oncepost.enqueue_effect('outside', key => 'k')`)
	alone := f.made()

	f.exec(`truncate oncepost.consumer_inbox, oncepost.inbox_batch, oncepost.outbox, oncepost.effect`)
	f.exec(`begin; set constraints all immediate;` + work("a", `'acme'`) +
		`savepoint s; select oncepost.claim('shop', 'undone', ''), oncepost.enqueue('t', 'E', 'k', 'v'); rollback to s;` +
		work("b", `null`) + `select oncepost.claim('shop', 'a', '', 'acme'); commit;
		select oncepost.enqueue_effect('outside', key => 'k')`)
	require.Equal(t, alone, f.made())
	require.Equal(t, 2, f.count(`oncepost.receipt`))
}

func TestSQLCancelsAnEffectAsGoDoes(t *testing.T) {
	f := newFixture(t)
	cancel := func(arguments string) string { return f.column(`select oncepost.cancel_effect(` + arguments + `)`)[0] }
	const later = `select oncepost.enqueue_effect('job', name => 'n', at => now() + '1 hour', tenant => 'acme')`
	key := f.column(later)[0]
	require.Equal(t, 1, f.count(`oncepost.effect where due_at > now() + '59 min' and created_at = due_at and recorded_at <= now()`))
	f.requireFails(keyTaken, "from the name 'n'", later)
	require.Equal(t, "no_such_effect", cancel(`'n'`))
	require.Equal(t, "stopped", cancel(`'n', 'acme'`))
	require.Equal(t, "stopped", cancel(`'`+key+`', 'acme'`))

	// The name is free again. The job that takes it cannot stop itself.
	f.exec(`create table answer (answer text); select oncepost.enqueue_effect('job', 'now', name => 'n', tenant => 'acme')`)
	runner, err := effect.New(f.pool, effect.Config{Logger: testenv.Logger(t), Kinds: []effect.Kind{{
		Name: "job",
		Work: func(ctx context.Context, tx pgx.Tx, job effect.Effect) error {
			_, err := tx.Exec(ctx, `insert into answer select $1 || ' ' || oncepost.cancel_effect('n')`, string(job.Payload))
			return err
		},
	}}})
	require.NoError(t, err)
	testenv.Background(t, runner.Run)
	testenv.Eventually(t, "the job", func() bool { return f.count(`answer`) > 0 })
	require.Equal(t, []string{"now too_late"}, f.column(`table answer`))
	require.Equal(t, "already_succeeded", cancel(`'n', 'acme'`))
}

func TestLiteralsAreStoredAsTheyAreWritten(t *testing.T) {
	f := newFixture(t)
	for arguments, want := range map[string][][]byte{
		`'a\\b', '{"a": "\"\n\u00e9"}', headers => array['h', '\x41']`: {[]byte(`a\\b`), []byte(`{"a": "\"\n\u00e9"}`), []byte(`\x41`)},
		`'\x41', '\101'`: {[]byte(`\x41`), []byte(`\101`), nil},
		`'a\\b', '\x00ff'::bytea, headers => array['h', 'c\\d']`:         {[]byte(`a\\b`), {0, 255}, []byte(`c\\d`)},
		`'\x00ff'::bytea, '"\""'`:                                        {{0, 255}, []byte(`"\""`), nil},
		`1::text::varchar, '{"a":  1}'::json`:                            {[]byte(`1`), []byte(`{"a":  1}`), nil},
		`null, '{"a":1}'::jsonb`:                                         {nil, []byte(`{"a": 1}`), nil},
		`'', null`:                                                       {{}, nil, nil},
		`'\x00', '\x01'::bytea, headers => '{h,"\\x02"}'`:                {{0}, {1}, {2}},
		`'k'::bytea, 'v'::bytea, headers => array['h', '\x02']::bytea[]`: {[]byte("k"), []byte("v"), {2}},
	} {
		f.exec(`truncate oncepost.outbox; select oncepost.enqueue('t', 'T', ` + arguments + `), oncepost.schedule('n', now(), 't', 'T', ` + arguments + `)`)
		for _, table := range []string{"outbox", "timer"} {
			require.Equal(t, want, testenv.Value[[][]byte](t, f.pool, `select array[key, value, headers[2]] from oncepost.`+table), arguments)
		}
	}
}
