package requests_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

var credit = change(owner, "k", "acc-1", `{"delta": 30}`)

func TestAServerKilledAtAnyPointCreditsOnceOnRetry(t *testing.T) {
	for point, retry := range map[failpoint.Point]int{
		failpoint.AfterClaim: 201, failpoint.AfterBusinessWrite: 201, failpoint.AfterOutboxWrite: 201, failpoint.AfterCommit: 200,
	} {
		t.Run(string(point), func(t *testing.T) {
			l := newLedger(t)
			doomed := serve(t, l, rig.CrashAt(point, 1))
			_, err := doomed.try(credit)
			require.Error(t, err)
			doomed.AwaitFailpoint()

			s := serve(t, l)
			require.JSONEq(t, `{"message_id":"k","tenant":"default","account_id":"acc-1","delta":30,"balance":30,"version":1}`, s.expect(retry, credit).body)
			s.expect(409, change(owner, "k", "acc-1", `{"delta": 31}`))
			requireAccount(t, l, "acc-1", 30, 1)
			require.Equal(t, 1, l.Pending())
		})
	}
}

func TestControlWithNoInboxALostReplyCreditsTwice(t *testing.T) {
	l := newLedger(t)
	doomed := serve(t, l, rig.CrashAt(failpoint.AfterCommit, 1))
	_, err := doomed.try(credit)
	require.Error(t, err)
	doomed.AwaitFailpoint()
	serve(t, l, rig.Sabotage(failpoint.NoInbox)).expect(201, credit)
	requireAccount(t, l, "acc-1", 60, 2)
}

func TestASwallowedCommitReplyCreditsOnce(t *testing.T) {
	l := newLedger(t)
	proxy := l.Proxy()
	s := serve(t, l, rig.Through(proxy), rig.Admin())
	fault := proxy.LoseCommitReply("ledger.account")
	first := s.expect(201, credit)
	require.True(t, fault.Fired())
	require.Equal(t, 1.0, s.Metric("oncepost_inbox_unknown_commits_total"))

	require.Equal(t, first.body, s.expect(200, credit).body)
	s.expect(409, change(owner, "k", "acc-1", `{"delta": 31}`))
	requireAccount(t, l, "acc-1", 30, 1)
	require.Equal(t, []string{"k"}, l.Receipts())
}

func TestWithThePrimaryUnreachableTheAnswerIsUnknown(t *testing.T) {
	l := newLedger(t)
	proxy := l.Proxy()
	s := serve(t, l, rig.Through(proxy), rig.Args("--wait", "2s", "--database-pool-size", "1"))
	release, fault := lockAccounts(t, l), proxy.LoseCommitReply("ledger.account")
	pending := s.start(credit)
	awaitWaiting(t, l, 1)
	proxy.Refuse(true)
	release()

	unknown := pending()
	require.True(t, fault.Fired())
	require.Equal(t, 503, unknown.status)
	require.Equal(t, [2]string{"unknown", "k"}, [2]string{unknown.Outcome, unknown.Key})
	require.Equal(t, "unknown", s.expect(503, credit).Outcome, "a retry in the outage must not claim a rollback")
	s.expect(503, get(owner, "/v1/accounts/acc-1"))

	proxy.Refuse(false)
	found := s.expect(200, get(owner, unknown.header.Get("Location")))
	require.Equal(t, found.body, s.expect(200, credit).body)
	requireAccount(t, l, "acc-1", 30, 1)
}

func TestOneOperationOverHTTPAndKafkaAtOnceAppliesOnce(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l, rig.Args("--wait", "60s", "--handler-timeout", "2m"))
	worker := l.Worker(rig.Admin())
	overKafka := func(key string, delta int64) { l.Send(rig.Command{MessageID: key, AccountID: "acc-1", Delta: delta}) }
	overKafka("warm-up", 1)
	l.AwaitConsumed()

	// Each side in turn holds the claim while the other waits for it.
	release := lockAccounts(t, l)
	pending := s.start(change(owner, "http-first", "acc-1", `{"delta": "30"}`))
	awaitWaiting(t, l, 1)
	overKafka("http-first", 30)
	awaitWaiting(t, l, 2)
	release()
	require.Equal(t, 201, pending().status)
	l.AwaitConsumed()
	require.Equal(t, 1, worker.Messages("duplicate"))

	release = lockAccounts(t, l)
	overKafka("kafka-first", 30)
	awaitWaiting(t, l, 1)
	pending = s.start(change(owner, "kafka-first", "acc-1", `{"delta": 3e1}`))
	awaitWaiting(t, l, 2)
	release()
	replay := pending()
	require.Equal(t, 200, replay.status)

	overKafka("too-much", -1000)
	l.Relay()
	l.AwaitDrained()
	require.Equal(t, "insufficient_funds", s.expect(422, change(owner, "too-much", "acc-1", `{"delta": -1000}`)).Reason)
	s.expect(409, change(owner, "kafka-first", "acc-1", `{"delta": 31}`))
	requireAccount(t, l, "acc-1", 61, 3)
	events := l.Events()
	require.Len(t, events, 4)
	require.Equal(t, string(events[2].Record.Value), replay.body)
	require.Empty(t, l.Quarantine())
}

func TestARefusalIsFinalForItsKey(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	early := change(owner, "k", "acc-2", `{"delta": 30}`)
	first := s.expect(422, early)
	require.Equal(t, [2]string{"refused", "account_missing"}, [2]string{first.Outcome, first.Reason})
	s.expect(201, open(owner, "acc-2"))
	s.expect(200, open(owner, "acc-2"))
	require.Equal(t, first.body, s.expect(422, early).body)
	require.Equal(t, first.body, s.expect(422, get(agent, "/v1/operations/k")).body)
	require.Zero(t, s.expect(200, get(agent, "/v1/accounts/acc-2")).Balance)
	require.Equal(t, 1, l.Pending())
}

func TestSpellingsOfOneChangeAreRepeatsAndBadOnesStoreNothing(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	for _, body := range []string{
		``, `null`, `[]`, `{}`, `{"delta": 0}`, `{"delta": 30.5}`, `{"delta": 1e19}`, `{"delta": 1, "delta": 30}`, `{"delta": 30} x`,
		`{"delta": 30, "account_id": "acc-2"}`, `{"delta": 30, "payout_to": "bank"}`,
		`{"delta": 30, "x": ` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`,
	} {
		s.expect(400, change(owner, "k", "acc-1", body))
	}
	s.expect(400, change(owner, "", "acc-1", `{"delta": 30}`))
	s.expect(400, change(owner, "k", "acc%00", `{"delta": 30}`))
	s.expect(401, change("unknown", "k", "acc-1", `{"delta": 30}`))
	require.Empty(t, l.Receipts())

	first := s.expect(201, credit)
	for _, body := range []string{`{"Delta":30.0}`, "\ufeff{\r\n\t\"delta\": \"30\"\r\n}", `{"note": [1], "tenant": "other", "account_id": "acc-1", "delta": 3e1}`} {
		require.Equal(t, first.body, s.expect(200, change(owner, `"k"`, "acc-1", body)).body)
	}
	s.expect(409, change(owner, "k", "acc-2", `{"delta": 30}`))
	requireAccount(t, l, "acc-1", 30, 1)
}

func TestTwoTenantsWithOneKeyNeverSeeEachOther(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l)
	const content = `{"account_id": "acc-1", "delta": 5}`
	ours := s.expect(201, credit)
	intent := s.expect(201, approve(owner, "approval", content)).ID
	s.expect(201, execute(owner, intent, "", content))

	for _, path := range []string{"/v1/accounts/acc-1", "/v1/operations/k", "/v1/operations/approval", "/v1/intents/" + intent} {
		s.expect(200, get(owner, path))
		s.expect(404, get(stranger, path))
	}
	s.expect(404, execute(stranger, intent, "", content))
	require.Equal(t, "account_missing", s.expect(422, change(stranger, "early", "acc-1", `{"delta": 30, "tenant": "default"}`)).Reason)
	require.Contains(t, s.expect(404, get(owner, "/v1/operations/early")).Detail, "in flight")

	s.expect(201, open(stranger, "acc-1"))
	theirs := s.expect(201, change(stranger, "k", "acc-1", `{"delta": 7}`))
	require.Equal(t, "other", theirs.Tenant)
	require.NotEqual(t, intent, s.expect(201, approve(stranger, "approval", content)).ID)
	require.Equal(t, theirs.body, s.expect(200, get(stranger, "/v1/operations/k")).body)
	require.Equal(t, ours.body, s.expect(200, get(owner, "/v1/operations/k")).body)
	require.Equal(t, ours.body, s.expect(200, credit).body)
	require.EqualValues(t, 7, s.expect(200, get(stranger, "/v1/accounts/acc-1")).Balance)
	require.EqualValues(t, 35, s.expect(200, get(owner, "/v1/accounts/acc-1")).Balance)
}

func TestSIGTERMLetsARequestInFlightFinish(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l, rig.Args("--wait", "20s", "--handler-timeout", "40s"))
	release := lockAccounts(t, l)
	pending := s.start(credit)
	awaitWaiting(t, l, 1)
	s.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "the server takes no new request", func() bool {
		_, err := s.try(get(owner, "/v1/accounts/acc-1"))
		return err != nil
	})
	release()
	require.Equal(t, 201, pending().status)
	require.Zero(t, s.Wait())
	requireAccount(t, l, "acc-1", 30, 1)
}

func TestSIGTERMAnswersARequestThatWouldOutlastTheGracePeriod(t *testing.T) {
	l := newLedger(t)
	s := serve(t, l, rig.Args("--wait", "60s", "--handler-timeout", "120s", "--grace-period", "6s"))
	lockAccounts(t, l)
	pending := s.start(credit)
	awaitWaiting(t, l, 1)
	s.Signal(syscall.SIGTERM)
	require.Equal(t, 503, pending().status)
	require.Zero(t, s.Wait())
	requireAccount(t, l, "acc-1", 0, 0)
}

func TestTheServerServesItsDocumentAndAnswersStrayRequestsWithProblems(t *testing.T) {
	s := serve(t, newLedger(t))
	document, err := os.ReadFile(documentPath)
	require.NoError(t, err)
	served, err := s.try(get("", "/openapi.yaml"))
	require.NoError(t, err)
	require.Equal(t, string(document), served.body)

	for r, status := range map[request]int{
		get(owner, "/v2"): 404, get(owner, "/v1/accounts//acc-1"): 404, get(owner, "/v1/intents"): 405,
	} {
		a, err := s.try(r)
		require.NoError(t, err)
		require.Equal(t, status, a.status)
		require.Equal(t, "application/problem+json", a.header.Get("Content-Type"))
	}
}

func TestControlTheDocumentCheckCatchesWrongAnswers(t *testing.T) {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/accounts/acc-1", nil)
	require.NoError(t, err)
	const account = `{"tenant":"a","account_id":"acc-1","balance":0,"version":0}`
	header := http.Header{"Content-Type": {"application/json"}}
	require.NoError(t, checkAgainstDocument(r, answer{status: 200, header: header, body: account}))
	require.Error(t, checkAgainstDocument(r, answer{status: 202, header: header, body: account}))
	require.Error(t, checkAgainstDocument(r, answer{status: 200, header: header, body: `{"balance":0}`}))
}
