package payouts_test

import (
	"math"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

func TestOnlyAnAppliedDebitIsPaidOut(t *testing.T) {
	f := newFixture(t, keyAndLookup)
	f.Send(deposit, payout, payout, declined, rig.Command{MessageID: "too-much", AccountID: "acc-1", Delta: -500, PayoutTo: "bank-2"})
	f.payer()

	report := f.checkHistory()
	require.Empty(t, report.Violations, "%s", report)
	require.Equal(t, 2, f.provider.Counts().Calls)
	require.Equal(t, rig.Account{Balance: 70, Version: 4}, f.Accounts()["acc-1"])
	require.Contains(t, f.eventTypes(), "PayoutCompleted")
	for _, event := range f.Events() {
		if event.Type == "PayoutCompleted" {
			require.JSONEq(t, `{"message_id": "payout", "tenant": "default", "account_id": "acc-1", "delta": -30, "payout_to": "bank-1"}`, string(event.Record.Value))
			require.Contains(t, f.oncepost("inspect", payout.MessageID), event.ID)
		}
	}
}

func TestPaidMoneyIsNeverRefunded(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.provider.Script(kit.Fault{DropReply: true}, kit.Fault{Status: http.StatusUnauthorized},
		kit.Fault{Status: http.StatusConflict}, kit.Fault{Status: http.StatusTooManyRequests, RetryAfter: "1"})
	f.Send(deposit, payout)
	f.payer()

	f.requirePaidOnce()
	require.Equal(t, 5, f.provider.Counts().Calls)
}

func TestOperatorDeclinesAnUnknownPayoutOnce(t *testing.T) {
	f := newFixture(t, neither)
	f.provider.Script(kit.Fault{Status: http.StatusBadGateway})
	f.Send(deposit, payout)
	f.payer()
	key := f.unknownKey()
	refused := func(cause string, args ...string) {
		result := f.Run(rig.OncepostProgram, rig.Args(append([]string{"effect"}, args...)...))
		require.NotZero(t, result.ExitCode)
		require.Contains(t, result.Stderr, cause)
	}

	refused("--yes", "resolve", key, "--as", "declined")
	refused("may act twice", "retry", "--state", "unknown")
	refused("succeeded or declined", "resolve", key, "--as", "pending", "--yes")
	refused("no such effect", "show", "missing")
	refused("say which effects", "retry")
	f.oncepost("effect", "resolve", " "+key+"\n", "--as", "Declined", "--yes", "--actor", "on-call", "--reason", "ticket 12")
	f.await("declined", 1)
	refused("cannot be changed", "resolve", key, "--as", "declined", "--yes")
	refused("cannot be changed", "retry", key, "--yes")

	require.Equal(t, rig.Account{Balance: 100, Version: 3}, f.Accounts()["acc-1"])
	require.Equal(t, 1, f.Count("oncepost.outbox where type = 'PayoutFailed'"))
	require.Equal(t, 1, f.Count("oncepost.audit where (actor, action, reason) = ('on-call', 'effect resolve', 'ticket 12')"))
	require.Regexp(t, `(?s)502 Bad Gateway.*on-call +resolved +as declined: ticket 12`, f.oncepost("effect", "show", key))
}

func TestRefundWaitsForRoomInTheAccount(t *testing.T) {
	f := newFixture(t, keyOnly)
	f.oncepost("effect", "pause", "--reason", "maintenance")
	f.Send(deposit, declined, rig.Command{MessageID: "fill", AccountID: "acc-1", Delta: math.MaxInt64 - 80})
	worker := f.payer()
	f.AwaitConsumed()
	require.Zero(t, f.provider.Counts().Calls)
	f.oncepost("effect", "resume")
	worker.Await("the refund fails", func() bool { return f.Count("oncepost.effect_attempt where detail like '%overflow'") > 1 })

	f.Send(rig.Command{MessageID: "spend", AccountID: "acc-1", Delta: -25})
	f.await("declined", 1)
	require.Equal(t, int64(math.MaxInt64-5), f.Accounts()["acc-1"].Balance)
	require.Equal(t, 1, f.provider.Counts().Calls)
}

func TestPayoutThatOutlivesItsReceiptIsNotDebitedAgain(t *testing.T) {
	f := newFixture(t, keyAndLookup)
	f.Send(deposit, payout)
	f.payer()
	f.await("succeeded", 1)
	_, err := f.Pool.Exec(t.Context(), `delete from oncepost.consumer_inbox`)
	require.NoError(t, err)

	f.Send(payout)
	f.AwaitConsumed()
	require.Len(t, f.Quarantine(), 1)
	require.Contains(t, f.Quarantine()[0].Cause, "this payout was debited before")
	require.Equal(t, rig.Account{Balance: 70, Version: 2}, f.Accounts()["acc-1"])
	require.Equal(t, 1, f.provider.Counts().Calls)
}
