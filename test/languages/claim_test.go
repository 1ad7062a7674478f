package languages_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/request"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
)

func answer(result inbox.Result) inbox.Func {
	return func(context.Context, pgx.Tx) (inbox.Result, error) { return result, nil }
}

func TestAnIdentityClaimedFromSQLAndGoAppliesOnce(t *testing.T) {
	f := newFixture(t)
	box, ctx := f.inbox("shop"), t.Context()

	f.exec(`select oncepost.claim('shop', 'sql', 'a', tenant => 'acme', source => '/till'); select oncepost.set_result('no\n', refused => true)`)
	id := inbox.Identity{ID: "sql", Tenant: "acme", Source: "/till"}
	require.Equal(t, inbox.Result{Value: []byte(`no\n`), Refused: true, Repeat: true}, box.Do(ctx, id, []byte("a"), answer(inbox.Result{})).Result)
	require.Equal(t, inbox.Conflict, box.Do(ctx, id, []byte("b"), answer(inbox.Result{})).Outcome)
	f.requireDuplicate(claimed{Refused: true, Result: []byte(`no\n`)}, `'shop', 'sql', 'a', 'acme', '/till'`)

	require.Equal(t, inbox.Applied, box.Do(ctx, inbox.Identity{ID: "go"}, []byte{0, 255}, answer(inbox.Result{Value: []byte{}})).Outcome)
	f.requireDuplicate(claimed{Result: []byte{}}, `'shop', 'go', $1::bytea`, []byte{0, 255})
	f.requireFails(conflict, "other content", `select oncepost.claim('shop', 'go', 'b', tenant => '')`)

	// As a batch of messages stores them.
	f.exec(`insert into oncepost.consumer_inbox values (100, 2, 'shop', 'default', '', 'kafka', sha256('a'));
		insert into oncepost.inbox_batch (id, consumer, refused, results, content_hash) values (100, 'shop', '{f,t}', '{one,two}', '')`)
	f.requireDuplicate(claimed{Refused: true, Result: []byte("two")}, `'shop', 'kafka', 'a'`)

	// As erasing a message from quarantine leaves it.
	f.exec(`update oncepost.inbox_batch set erased = '{2}', results[2] = null where id = 100;
		update oncepost.consumer_inbox set payload_hash = decode(repeat('00', 32), 'hex') where batch = 100`)
	f.requireDuplicate(claimed{Refused: true, Erased: true}, `'shop', 'kafka', 'anything'`)

	owned := request.With(ctx, &request.Details{Sender: request.Sender{Caller: "ann"}})
	require.Equal(t, inbox.Applied, box.Do(owned, inbox.Identity{ID: "ann's"}, []byte("a"), answer(inbox.Result{Value: []byte("secret")})).Outcome)
	f.requireFails(conflict, "only its sender", `select oncepost.claim('shop', 'ann''s', 'a')`)

	for _, other := range []string{`'till', 'go', 'b'`, `'shop', 'go', 'b', tenant => 'acme'`, `'shop', 'go', 'b', source => '/till'`} {
		f.exec(`select oncepost.claim(` + other + `); select oncepost.set_result()`)
		f.requireDuplicate(claimed{}, other)
	}
}

func TestJSONContentIsComparedAsGoComparesIt(t *testing.T) {
	f := newFixture(t)
	for _, text := range []string{
		`{"b": [1, 30.0, 3e1, -0.0, 0.00120, -1500, 1e-7, 123456789012345678901234567890.5], "a": {"z": null, "y": true}, "c": {}, "d": []}`,
		`{"a b": 1, "a": 2, "a!": 3, "é": 4, "\n": 5, "\"": 6, "": 7, "Z": 8}`, `"\u00e9\/\\ \u001f\u007f\b\t\u2028<\ud83d\ude00"`,
		strings.Repeat("[", 64) + strings.Repeat("]", 64),
	} {
		fingerprint, err := inbox.JSONFingerprint([]byte(text))
		require.NoError(t, err)
		require.Equal(t, inbox.Applied, f.inbox("shop").Do(t.Context(), inbox.Identity{ID: text}, fingerprint, answer(inbox.Result{})).Outcome)
		f.requireDuplicate(claimed{}, `'shop', $1, $1::text::json`, text)
		f.requireFails(conflict, "other content", `select oncepost.claim('shop', $1, '[1]'::jsonb)`, text)
	}
}

func TestACarelessCallerStoresNothing(t *testing.T) {
	f := newFixture(t)
	f.exec(`create table done (); select oncepost.claim('shop', 'old', ''); select oncepost.set_result()`)
	const claimNew, claimOld = `select oncepost.claim('shop', 'new', '');`, `select oncepost.claim('shop', 'old', '');`
	for sql, message := range map[string]string{
		claimNew:               "cannot commit without its result",
		claimNew + `reset all`: "cannot commit without its result",
		claimNew + `select oncepost.claim('shop', 'b', '')`:              "has no result yet",
		`select (oncepost.claim('shop', 'new', '')).*`:                   "has no result yet",
		claimNew + `select oncepost.set_result(), oncepost.set_result()`: "has one already",
		`select oncepost.set_result('r')`:                                "has claimed nothing",
		claimOld + `select oncepost.set_result('r')`:                     "is a duplicate",
		claimOld + `select oncepost.enqueue('t', 'T', 'k', 'v')`:         "is a duplicate",
		claimOld + `select oncepost.enqueue_effect('charge')`:            "is a duplicate",
	} {
		f.requireFails(outOfOrder, message, `insert into done default values;`+sql)
	}
	require.Zero(t, f.count(`done`))
	require.Equal(t, []string{"old"}, f.column(`select message_id from oncepost.receipt`))
	require.Zero(t, f.count(`oncepost.open_claim`))
}

func TestInputPastALimitIsRefused(t *testing.T) {
	f := newFixture(t)
	f.exec(`select oncepost.claim(repeat('c', 255), repeat('é', 512), '', repeat('t', 255), repeat('s', 1024));
		select oncepost.enqueue_effect(repeat('k', 255), repeat('p', 1048576), name => repeat('n', 1024), at => now() + '99 years');
		select oncepost.set_result(repeat('r', 1048576))`)
	for call, message := range map[string]string{
		`claim(null, 'm', '')`:                                           "consumer name",
		`claim(repeat('c', 256), 'm', '')`:                               "consumer name",
		`claim('c', '', '')`:                                             "message ID",
		`claim('c', repeat('é', 513), '')`:                               "message ID",
		`claim('c', 'm', null)`:                                          "content is null",
		`claim('c', 'm', null::jsonb)`:                                   "content is null",
		`claim('c', 'm', '', repeat('t', 256))`:                          "tenant",
		`claim('c', 'm', '', source => repeat('s', 1025))`:               "source",
		`claim('c', 'm', '', sent_at => 'infinity')`:                     "100 years",
		`claim('c', 'm', (repeat('[', 65) || repeat(']', 65))::jsonb)`:   "limit of 64",
		`claim('c', 'm', ''), oncepost.set_result(repeat('r', 1048577))`: "limit of 1048576",
		`claim('c', 'm', ''), oncepost.set_result('', null)`:             "true or false",
		`set_retention('c', '0')`:                                        "above zero",
		`enqueue_effect('a b', key => 'k')`:                              "the kind 'a b'",
		`enqueue_effect('c', key => E'k\n')`:                             "the key",
		`enqueue_effect('c', key => repeat('k', 256))`:                   "the key",
		`enqueue_effect('c', key => 'k', name => 'n')`:                   "not both",
		`enqueue_effect('c')`:                                            "give a key or a name",
		`enqueue_effect('c', name => repeat('n', 1025))`:                 "the name",
		`enqueue_effect('c', repeat('p', 1048577), 'k')`:                 "payload",
		`enqueue_effect('c', key => 'k', at => now() + '101 years')`:     "100 years",
		`enqueue_effect('c', key => 'k', tenant => '')`:                  "tenant",
		`enqueue_effect('c', key => 'k', trace_parent => 'x')`:           "traceparent",
		`cancel_effect('')`:                                              "name or key",
	} {
		f.requireFails(invalid, message, `select oncepost.`+call)
	}
}

func TestASecondClaimWaitsForTheFirst(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	for _, c := range []struct {
		id     string
		level  pgx.TxIsoLevel
		commit bool
		want   claimed
		code   string
	}{
		{id: "committed", level: pgx.ReadCommitted, commit: true, want: claimed{Result: []byte("first")}},
		{id: "rolled back", level: pgx.ReadCommitted, want: claimed{New: true}},
		{id: "repeatable read", level: pgx.RepeatableRead, commit: true, code: "40001"},
		{id: "serializable", level: pgx.Serializable, commit: true, code: "40001"},
	} {
		first, second := f.begin(c.level), f.begin(c.level)
		_, err := first.Exec(ctx, `select oncepost.claim('shop', $1, ''), oncepost.set_result('first')`, c.id)
		require.NoError(t, err)
		var got claimed
		ended := make(chan error)
		go func() {
			var err error
			got, err = claim(ctx, second, `'shop', $1, ''`, c.id)
			ended <- err
		}()
		testenv.Eventually(t, "the second claim to wait", func() bool {
			return f.count(`pg_stat_activity where datname = current_database() and wait_event = 'transactionid'`) == 1
		})
		if c.commit {
			require.NoError(t, first.Commit(ctx))
		} else {
			require.NoError(t, first.Rollback(ctx))
		}
		require.Equal(t, c.code, pg.Code(<-ended), c.id)
		require.Equal(t, c.want, got, c.id)
		require.NoError(t, second.Rollback(ctx))
	}

	// Claims of different identities do not fail each other.
	both := map[string]pgx.Tx{"a": f.begin(pgx.Serializable), "b": f.begin(pgx.Serializable)}
	for _, step := range []string{`select oncepost.claim('shop', $1, '')`, `select oncepost.enqueue_effect('c', $1)`, `select oncepost.set_result($1)`} {
		for id, tx := range both {
			_, err := tx.Exec(ctx, step, id)
			require.NoError(t, err)
		}
	}
	for _, tx := range both {
		require.NoError(t, tx.Commit(ctx))
	}
}

func TestReceiptsFromSQLExpireAfterTheirRetention(t *testing.T) {
	f := newFixture(t)
	f.exec(`select oncepost.claim('shop', age, ''), oncepost.set_result(age) from unnest(array['1 hour', '3 hours']) age;
		update oncepost.inbox_batch set received_at = now() - convert_from(results[1], 'UTF8')::interval;
		select oncepost.set_retention('shop', '1 min'); select oncepost.set_retention('shop', '2 hours')`)
	_, err := inboxstore.NewStore(defaultSchema(t), "shop").NewPruner(f.pool).Prune(t.Context(), 0, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"1 hour"}, f.column(`select message_id from oncepost.receipt`))
	require.Equal(t, 1, f.count(`oncepost.inbox_batch`))
}

func TestAClaimInAMovedDatabaseKeepsTheStoredResults(t *testing.T) {
	f := newFixture(t)
	f.exec(`select oncepost.claim('shop', 'before', ''), oncepost.set_result('before')`)
	// What logical replication leaves: the rows written again, and the sequences at their start.
	f.exec(`update oncepost.location set only_row = true; alter sequence oncepost.inbox_batch_id restart`)
	f.exec(`select oncepost.claim('shop', 'after', ''), oncepost.set_result('after')`)
	f.requireDuplicate(claimed{Result: []byte("before")}, `'shop', 'before', ''`)
	f.requireDuplicate(claimed{Result: []byte("after")}, `'shop', 'after', ''`)
}
