package effect_test

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

func TestAClaimThatWasPlannedOnEmptyTablesReadsLittleOnceTheyHaveGrown(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.exec(`select oncepost.check_location()`)
	f.exec(`vacuum analyze oncepost.effect, oncepost.effect_attempt, oncepost.consumer_inbox`)
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	// With one connection, what its backend has counted is the claim's.
	pool, store := testenv.Pool(t, f.pool.Config().ConnString()+"&pool_max_conns=1"), effectstore.New(schema)
	claim := func() int {
		claims, err := store.Claim(t.Context(), pool, effectstore.ClaimRequest{
			Server: f.strings(`select oncepost.server_key()`)[0], Kinds: []string{"payout"}, Limits: []int{10}, Token: uuid.New(), Runner: "test", Lease: time.Hour,
		})
		require.NoError(t, err)
		return len(claims.Effects)
	}
	rowsRead := func() int {
		testenv.Exec(t, pool, `select pg_stat_force_next_flush()`)
		return testenv.Column[int](t, pool, `
			select (select sum(seq_tup_read) from pg_stat_user_tables) + (select sum(idx_tup_read) from pg_stat_user_indexes)`)[0]
	}
	require.Zero(t, claim())

	f.exec(`
		insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash) select n, 2, 'c', 't', n, '' from generate_series(1, 5000) n;
		insert into oncepost.effect (key, kind, inbox_batch, inbox_slot, attempts) select n, 'payout', n, 2, 200 from generate_series(1, 5000) n;
		insert into oncepost.effect_attempt (key, number, actor) select n, 2, 'test' from generate_series(1, 5000) n`)
	before := rowsRead()
	require.Equal(t, 10, claim())
	require.Less(t, rowsRead()-before, 1000)
	require.Equal(t, []string{"4990"}, f.strings(`select count(*)::text from oncepost.effect_attempt where number = 2`), "old attempts are trimmed")
}
