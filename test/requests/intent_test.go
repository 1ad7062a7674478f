package requests_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const (
	purchase      = `{"account_id": "acc-1", "delta": 30}`
	agentPurchase = `{"account_id": "acc-1", "delta": 30, "executor": "agent"}`
)

func TestTwoCallersHeldOnOneIntentShareOneEffect(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l, rig.Args("--wait", "60s", "--handler-timeout", "2m"))
	approved := s.expect(201, approve(owner, "approval", purchase))
	require.Equal(t, approved.body, s.expect(200, approve(owner, "approval", purchase)).body)
	require.Nil(t, s.expect(200, get(agent, "/v1/intents/"+approved.ID)).Result)

	release := lockAccounts(t, l)
	one, other := s.start(execute(agent, approved.ID, "call-1", purchase)), s.start(execute(otherAgent, approved.ID, "call-2", purchase))
	awaitWaiting(t, l, 2)
	release()
	a, b := one(), other()
	require.ElementsMatch(t, []int{201, 200}, []int{a.status, b.status})
	require.Equal(t, a.body, b.body)

	s.Kill()
	s = serve(t, l)
	require.Equal(t, a.body, s.expect(200, execute(agent, approved.ID, "call-3", purchase)).body)
	require.Equal(t, a.members, *s.expect(200, get(agent, "/v1/intents/"+approved.ID)).Result)
	requireAccount(t, l, "acc-1", 30, 1)
	require.Equal(t, 1, l.Pending())
}

func TestControlAFreshKeyForEachAttemptAppliesTwice(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	s.expect(201, change(owner, "call-1", "acc-1", purchase))
	s.expect(201, change(owner, "call-2", "acc-1", purchase))
	requireAccount(t, l, "acc-1", 60, 2)
}

func TestTwoIntentsWithEqualContentBothApply(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	for _, key := range []string{"approval-1", "approval-2"} {
		s.expect(201, execute(agent, s.expect(201, approve(owner, key, purchase)).ID, "one-key", purchase))
	}
	requireAccount(t, l, "acc-1", 60, 2)
}

func TestOnlyWhatWasApprovedRunsAndOnlyForItsExecutor(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	intent := s.expect(201, approve(owner, "approval", agentPurchase)).ID
	s.expect(409, approve(owner, "approval", purchase))
	s.expect(409, change(owner, "approval", "acc-1", purchase))
	s.expect(400, approve(owner, "nobody", `{"account_id": "acc-1", "delta": 30, "executor": ""}`))
	rejections := func() {
		s.expect(409, execute(agent, intent, "", `{"account_id": "acc-1", "delta": 31}`))
		s.expect(409, execute(agent, intent, "", `{"account_id": "acc-2", "delta": 30}`))
		s.expect(404, execute(stranger, intent, "", purchase))
		s.expect(403, execute(otherAgent, intent, "", purchase))
		s.expect(403, execute(owner, intent, "", purchase))
		s.expect(404, execute(agent, "made-up", "", purchase))
		s.expect(403, approve(agent, "approval", agentPurchase))
		s.expect(403, change(agent, "k", "acc-1", purchase))
		s.expect(403, open(agent, "acc-2"))
	}
	rejections()
	requireAccount(t, l, "acc-1", 0, 0)
	s.expect(201, execute(agent, intent, "", purchase))
	rejections()
	requireAccount(t, l, "acc-1", 30, 1)
}

func TestNoCallersKeyMeetsAnIntent(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	intent := s.expect(201, approve(owner, "approval", purchase)).ID
	s.expect(201, change(owner, intent, "acc-1", purchase))
	s.expect(201, execute(agent, intent, intent, purchase))
	requireAccount(t, l, "acc-1", 60, 2)
}

func TestAnIntentsResultOutlivesItsReceipt(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	const debit = `{"account_id": "acc-1", "delta": -30}`
	refusedIntent, appliedIntent := s.expect(201, approve(owner, "debit", debit)).ID, s.expect(201, approve(owner, "credit", purchase)).ID
	refused, applied := s.expect(422, execute(agent, refusedIntent, "", debit)), s.expect(201, execute(agent, appliedIntent, "", purchase))
	s.Terminate()

	_, err := l.Pool.Exec(t.Context(), `update oncepost.inbox_batch set received_at = now() - interval '2 hours'`)
	require.NoError(t, err)
	s = serve(t, l, rig.Args("--retention", "1h"))
	testenv.Eventually(t, "the server has pruned every receipt", func() bool { return len(l.Receipts()) == 0 })

	require.Equal(t, refused.body, s.expect(422, execute(agent, refusedIntent, "", debit)).body)
	for range 2 {
		require.Equal(t, applied.body, s.expect(200, execute(agent, appliedIntent, "", purchase)).body)
	}
	requireAccount(t, l, "acc-1", 30, 1)
	require.Equal(t, 2, l.Pending())
}

func purchaseWith(members string) string {
	return `{"account_id": "acc-1", "delta": 30, ` + members + `}`
}

func TestAnExpiredIntentIsRefusedAndAnExecutedOneKeepsItsResult(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	inAnHour := purchaseWith(`"expires_in": 3600`)
	used, unused := s.expect(201, approve(owner, "used", inAnHour)), s.expect(201, approve(owner, "unused", inAnHour))
	require.Equal(t, 2, l.Count(`ledger.intent where expires_at = approved_at + interval '1 hour'`))
	require.Equal(t, used.body, s.expect(200, approve(owner, "used", purchaseWith(`"expires_in": 3.6e3`))).body, "a repeat extends nothing")
	s.expect(409, approve(owner, "used", purchaseWith(`"expires_in": 7200`)))
	s.expect(409, approve(owner, "used", purchase))
	applied := s.expect(201, execute(agent, used.ID, "", purchase))

	// The receipts go too, so that the intent's own row must answer.
	testenv.Exec(t, l.Pool, `update ledger.intent set expires_at = now(); truncate oncepost.consumer_inbox, oncepost.inbox_batch`)
	require.Equal(t, applied.body, s.expect(200, execute(agent, used.ID, "", purchase)).body)
	refused := s.expect(422, execute(agent, unused.ID, "", purchase))
	require.Equal(t, "intent_expired", refused.Reason)
	require.Equal(t, refused.body, s.expect(422, execute(agent, unused.ID, "", purchase)).body)
	require.Equal(t, "intent_expired", s.expect(200, get(agent, "/v1/intents/"+unused.ID)).Result.Reason)

	past := s.expect(201, approve(owner, "past", purchaseWith(`"expires_at": "2020-01-01T02:00:00+02:00"`)))
	require.Equal(t, "2020-01-01T00:00:00Z", s.expect(200, get(agent, "/v1/intents/"+past.ID)).ExpiresAt)
	require.Equal(t, "intent_expired", s.expect(422, execute(agent, past.ID, "", purchase)).Reason)
	requireAccount(t, l, "acc-1", 30, 1)
	require.Equal(t, []string{"AccountCredited", "ChangeRefused", "ChangeRefused"}, testenv.Column[string](t, l.Pool, `select type from oncepost.outbox order by seq`))

	for _, bad := range []string{
		`"expires_in": null`, `"expires_in": 0`, `"expires_in": 1.5`, `"expires_in": "15m"`, `"expires_in": 1e30`,
		`"expires_at": null`, `"expires_at": "tomorrow"`, `"expires_at": 1900000000`, `"expires_at": "9999-01-01T00:00:00Z"`,
		`"expires_in": 60, "expires_at": "` + time.Now().Format(time.RFC3339) + `"`,
	} {
		require.Contains(t, s.expect(400, approve(owner, "bad", purchaseWith(bad))).Detail, "expires_", bad)
	}
}
