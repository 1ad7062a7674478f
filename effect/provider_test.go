package effect_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/test/kit"
)

func TestAnswerCommitsWithItsFollowUp(t *testing.T) {
	f := newFixture(t, keyAndLookup)
	f.pay("a")
	f.enqueue(payout("b", "closed"))
	f.run()

	f.requirePaidOnce("a")
	require.JSONEq(t, `{"status": "paid", "charge": 1}`, string(f.story("a").Answer))
	f.await("b", effectstore.Declined)
	require.Equal(t, []string{"refunded"}, f.followUps("b"))
	require.Equal(t, 2, f.provider.Counts().Calls)
	require.Zero(t, f.provider.Counts().Lookups)
}

func TestDroppedReplyChargesOnce(t *testing.T) {
	for name, c := range map[string]struct {
		able  abilities
		calls int
	}{"key and look-up": {keyAndLookup, 1}, "key only": {keyOnly, 2}, "look-up only": {lookupOnly, 1}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.able)
			f.provider.Script(kit.Fault{DropReply: true})
			f.pay("a")
			f.run()

			f.requirePaidOnce("a")
			require.Equal(t, []string{"ambiguous", "succeeded"}, f.outcomes("a"))
			require.Equal(t, 1, f.provider.Counts().Dropped)
			require.Equal(t, c.calls, f.provider.Counts().Calls)
		})
	}
}

func TestLateChargeAfterNotFoundChargesOnce(t *testing.T) {
	for name, able := range map[string]abilities{"key and look-up": keyAndLookup, "look-up only": lookupOnly} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, able)
			slow := newGate(t)
			f.provider.Script(kit.Fault{Before: slow.wait})
			f.kind.Timeout = time.Second
			f.pay("a")
			f.run()

			testenv.Eventually(t, "a look-up finds nothing", func() bool { return f.provider.Counts().NotFound > 0 })
			slow.open()
			f.requirePaidOnce("a")
			require.Contains(t, f.story("a").History[0].Detail, "no answer within 1s")
			if able == lookupOnly {
				require.Equal(t, 1, f.provider.Counts().Calls)
			}
		})
	}
}

func TestRefusedRetryRefundsNothing(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.provider.Script(kit.Fault{DropReply: true}, kit.Fault{Status: http.StatusUnauthorized}, kit.Fault{Status: http.StatusConflict},
		kit.Fault{Status: http.StatusTooManyRequests}, kit.Fault{Status: http.StatusBadRequest}, kit.Fault{Status: http.StatusBadGateway})
	f.pay("a")
	f.run()

	f.requirePaidOnce("a")
	require.Equal(t, 7, f.provider.Counts().Calls)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	f := newFixture(t, keyAndLookup)
	f.provider.Script(kit.Fault{Status: http.StatusTooManyRequests, RetryAfter: "600"})
	f.pay("a")
	f.run()

	testenv.Eventually(t, "the attempt ends", func() bool {
		history := f.story("a").History
		return len(history) == 1 && history[0].EndedAt != nil
	})
	story := f.story("a")
	require.Equal(t, 10*time.Minute, story.DueAt.Sub(*story.History[0].EndedAt))

	require.NoError(t, f.transact(func(ctx context.Context, tx pgx.Tx) error {
		return f.store.Retry(ctx, tx, operator, "a", effectstore.Pending)
	}))
	f.requirePaidOnce("a")
	require.Contains(t, f.story("a").History[2].Detail, "lookup", "hastening must not forget the ambiguous attempt")
}

func TestExpiredKeyIsNeverSentAgain(t *testing.T) {
	for name, able := range map[string]abilities{"key and look-up": keyAndLookup, "key only": keyOnly} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, able)
			f.kind.MaxAttempts = 4
			f.provider.Script(kit.Fault{DropReply: true, After: func() {
				// The call began so long ago that a repeat could end after the key's hour.
				f.exec(`update oncepost.effect set claimed_at = claimed_at - interval '59 minutes 45 seconds'`)
				f.provider.ExpireKeys()
			}})
			f.pay("a")
			f.run()

			f.await("a", effectstore.Unknown)
			require.Equal(t, 1, f.provider.Counts().Calls)
			require.Len(t, f.provider.Charges(), 1)
			require.Empty(t, f.followUps("a"))
			if able.lookup {
				require.Equal(t, []string{"ambiguous", "not_found", "not_found", "unknown"}, f.outcomes("a"))
			}
		})
	}
}

func TestKeyNearTheEndOfItsLifetimeIsNotSentAgain(t *testing.T) {
	f := newFixture(t, abilities{lifetime: 24 * time.Hour})
	f.provider.Script(kit.Fault{DropReply: true, After: func() {
		f.exec(`update oncepost.effect set claimed_at = claimed_at - interval '23 hours 50 minutes'`)
	}}, kit.Fault{Before: f.provider.ExpireKeys}) // a repeat is held up on its way until the key has expired
	f.pay("a")
	f.run()

	testenv.Eventually(t, "the last attempt", func() bool { return f.story("a").DueAt == nil })
	require.NoError(t, f.provider.CheckOnce())
	require.Equal(t, effectstore.Unknown, f.story("a").State)
}

func TestKeyLifetimeCountsFromTheFirstCall(t *testing.T) {
	f := newFixture(t, keyOnly)
	fortyMinutesPass := kit.Fault{DropReply: true, After: func() {
		f.exec(`update oncepost.effect set claimed_at = claimed_at - interval '40 minutes', ambiguous_since = ambiguous_since - interval '40 minutes'`)
	}}
	f.provider.Script(fortyMinutesPass, fortyMinutesPass)
	f.pay("a")
	f.run()

	f.await("a", effectstore.Unknown)
	require.Equal(t, 2, f.provider.Counts().Calls)
}

func TestProviderWithNoAbilitiesIsCalledAtMostOnce(t *testing.T) {
	f := newFixture(t, neither)
	f.provider.Script(kit.Fault{DropReply: true})
	f.pay("a")
	f.run()
	f.await("a", effectstore.Unknown)

	f.pay("marker")
	f.requirePaidOnce("marker")
	require.Equal(t, 2, f.provider.Counts().Calls)
	require.Equal(t, effectstore.Unknown, f.story("a").State)
	require.Empty(t, f.followUps("a"))
}

func TestUnsentCallsAreRepeatedWithoutLimit(t *testing.T) {
	f := newFixture(t, neither)
	var refused atomic.Int64
	call := f.kind.Provider.Call
	f.kind.MaxAttempts = 1
	f.kind.Provider.Call = func(ctx context.Context, e effect.Effect) (effect.Answer, error) {
		if refused.Add(1) <= 3 {
			return effect.Answer{}, effect.NotSent(errors.New("connection refused"))
		}
		return call(ctx, e)
	}
	f.pay("a")
	f.run()

	f.requirePaidOnce("a")
	require.Equal(t, []string{"not_sent", "not_sent", "not_sent", "succeeded"}, f.outcomes("a"))
}

func TestNotSentDoesNotUndoAnAmbiguousAttempt(t *testing.T) {
	f := newFixture(t, lookupOnly)
	var lookups atomic.Int64
	f.kind.MaxAttempts = 3
	f.kind.Provider.Lookup = func(context.Context, effect.Effect) (effect.Answer, error) {
		if lookups.Add(1) == 1 {
			return effect.Answer{}, effect.NotSent(errors.New("connection refused"))
		}
		return effect.Answer{}, effect.ErrNotFound
	}
	f.provider.Script(kit.Fault{DropReply: true})
	f.pay("a")
	f.run()

	f.await("a", effectstore.Unknown)
	require.Equal(t, []string{"ambiguous", "not_sent", "not_found", "unknown"}, f.outcomes("a"))
	require.Equal(t, 1, f.provider.Counts().Calls)
}

func TestPanicInACallIsAmbiguous(t *testing.T) {
	f := newFixture(t, neither)
	f.kind.Provider.Call = func(context.Context, effect.Effect) (effect.Answer, error) { panic("bad \x00\xff bytes") }
	f.pay("a")
	f.run()

	f.await("a", effectstore.Unknown)
	require.Contains(t, f.story("a").Detail, `panic: bad \x00\xff bytes`)
}
