package inbox_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/pg"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
)

// ownTx is a caller's transaction from either driver.
type ownTx struct {
	claim            func(id inbox.Identity, amount int) (*inbox.Claim, error)
	commit, rollback func() error
}

func eachDriver(t *testing.T, test func(t *testing.T, b *bank, begin func() ownTx)) {
	t.Run("pgx", func(t *testing.T) {
		b := newBank(t)
		box := b.inboxOn(nil, inbox.Config{})
		test(t, b, func() ownTx {
			tx, err := b.pool.Begin(t.Context())
			require.NoError(t, err)
			return ownTx{
				claim: func(id inbox.Identity, amount int) (*inbox.Claim, error) {
					return box.Claim(t.Context(), tx, id, content(amount))
				},
				commit:   func() error { return tx.Commit(t.Context()) },
				rollback: func() error { return tx.Rollback(t.Context()) },
			}
		})
	})
	t.Run("database/sql", func(t *testing.T) {
		b := newBank(t)
		box, db := b.inboxOn(nil, inbox.Config{}), stdlib.OpenDBFromPool(b.pool)
		defer db.Close()
		test(t, b, func() ownTx {
			tx, err := db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			return ownTx{commit: tx.Commit, rollback: tx.Rollback, claim: func(id inbox.Identity, amount int) (*inbox.Claim, error) {
				return box.ClaimSQL(t.Context(), tx, id, content(amount))
			}}
		})
	})
}

func (tx ownTx) mustClaim(t *testing.T, id inbox.Identity, isNew bool) *inbox.Claim {
	t.Helper()
	claim, err := tx.claim(id, 30)
	require.NoError(t, err)
	require.Equal(t, isNew, claim.New)
	return claim
}

func TestAClaimTellsNewDuplicateAndConflictApart(t *testing.T) {
	eachDriver(t, func(t *testing.T, b *bank, begin func() ownTx) {
		tx := begin()
		tx.mustClaim(t, payment, true)
		require.NoError(t, tx.rollback())
		b.requireState(0, 0)

		stored := inbox.Result{Value: []byte("\x00\xff no"), Refused: true, Repeat: true}
		tx = begin()
		first := tx.mustClaim(t, payment, true)
		require.Equal(t, inbox.Result{Repeat: true}, tx.mustClaim(t, payment, false).Result)
		require.NoError(t, first.SetResult(t.Context(), inbox.Result{Value: stored.Value, Refused: true}))
		require.Equal(t, stored, tx.mustClaim(t, payment, false).Result, "in the same transaction")
		require.NoError(t, tx.commit())

		tx = begin()
		_, err := tx.claim(payment, 31)
		require.ErrorIs(t, err, inbox.ErrConflict)
		duplicate := tx.mustClaim(t, payment, false)
		require.Equal(t, stored, duplicate.Result)
		require.ErrorIs(t, duplicate.SetResult(t.Context(), inbox.Result{}), inbox.ErrInvalid)
		require.NoError(t, tx.commit())

		require.Equal(t, stored, pay(t, b.inbox(inbox.Config{}), payment, 30).Result)
		b.requireState(0, 1)
	})
}

func TestNoResultAndAnEmptyOneStayDistinct(t *testing.T) {
	eachDriver(t, func(t *testing.T, b *bank, begin func() ownTx) {
		empty := inbox.Identity{ID: "empty"}
		tx := begin()
		tx.mustClaim(t, payment, true)
		require.NoError(t, tx.mustClaim(t, empty, true).SetResult(t.Context(), inbox.Result{Value: []byte{}}))
		require.Nil(t, tx.mustClaim(t, payment, false).Result.Value)
		require.Equal(t, []byte{}, tx.mustClaim(t, empty, false).Result.Value)
		require.NoError(t, tx.commit())
		b.requireState(0, 2)
	})
}

func TestAClaimWaitsForTheTransactionThatHoldsItsIdentity(t *testing.T) {
	eachDriver(t, func(t *testing.T, b *bank, begin func() ownTx) {
		holder, first := b.hold(payment, 30)
		tx := begin()
		var second *inbox.Claim
		claimed := make(chan error)
		go func() {
			var err error
			second, err = tx.claim(payment, 30)
			claimed <- err
		}()
		b.awaitWaiting("transactionid", 1)
		require.NoError(t, first.SetResult(t.Context(), inbox.Result{Value: []byte("done")}))
		require.NoError(t, holder.Commit(t.Context()))
		require.NoError(t, <-claimed)
		require.Equal(t, inbox.Result{Value: []byte("done"), Repeat: true}, second.Result)
		require.NoError(t, tx.commit())
	})
}

func TestAReceiptFromTheMiddleOfAConsumersBatchIsReplayed(t *testing.T) {
	b := newBank(t)
	entries := []*inboxstore.Entry{{Result: []byte("first")}, {Result: []byte("second"), Refused: true}}
	for _, entry := range entries {
		entry.Identity.Tenant, entry.Identity.MessageID, entry.Hash = "default", string(entry.Result), inboxstore.HashOf(content(30))
	}
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	var claims, results pgx.Batch
	claim := inboxstore.NewStore(schema, "bank").QueueClaim(&claims, entries)
	require.NoError(t, b.pool.SendBatch(t.Context(), &claims).Close())
	claim.QueueResults(&results, nil)
	require.NoError(t, b.pool.SendBatch(t.Context(), &results).Close())

	report := requireOutcome(t, inbox.Refused, pay(t, b.inbox(inbox.Config{}), inbox.Identity{ID: "second"}, 30))
	require.Equal(t, "second", string(report.Result.Value))
}
