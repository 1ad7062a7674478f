package drills

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// depositor credits one account over HTTP.
type depositor struct {
	address, account string
	// acknowledged is read only once run has returned.
	acknowledged []history.Sent
	count        atomic.Int64
}

const depositorToken = "depositor"

func serveDepositors(t *testing.T, l *rig.Ledger) (address string) {
	tokens, address := filepath.Join(t.TempDir(), "tokens.json"), rig.FreeAddr(t)
	entry := fmt.Appendf(nil, `[{"sha256": "%x", "tenant": "default", "roles": ["write"]}]`, sha256.Sum256([]byte(depositorToken)))
	require.NoError(t, os.WriteFile(tokens, entry, 0o600))
	l.Start(rig.LedgerProgram, rig.Args("serve", "--listen", address, "--tokens-file", tokens, "--events-topic", l.EventsTopic)).AwaitLog("serving")
	return address
}

// post returns the status, or 0 if there was no answer.
func (d *depositor) post(ctx context.Context, key string) int {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+d.address+"/v1/accounts/"+d.account+"/changes", strings.NewReader(`{"delta": 1}`))
	if err != nil {
		return 0
	}
	request.Header = http.Header{"Authorization": {"Bearer " + depositorToken}, "Idempotency-Key": {key}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// run repeats each request until it is acknowledged, and never afterwards.
func (d *depositor) run(ctx context.Context) error {
	for n := 0; outage.Sleep(ctx, 20*time.Millisecond) == nil; {
		key := fmt.Sprintf("%s-%d", d.account, n)
		if status := d.post(context.WithoutCancel(ctx), key); status == http.StatusCreated || status == http.StatusOK {
			d.acknowledged = append(d.acknowledged, history.Sent{Command: credit(key, d.account, 1)})
			n = int(d.count.Add(1))
		}
	}
	return nil
}

func TestAFailoverAfterCancelledWaitsLosesAndInventsNothing(t *testing.T) {
	t.Parallel()
	for _, transactional := range []bool{false, true} {
		t.Run(fmt.Sprint("transactional=", transactional), func(t *testing.T) {
			t.Parallel()
			failOverAfterCancelledWaits(t, transactional)
		})
	}
}

func failOverAfterCancelledWaits(t *testing.T, transactional bool) {
	pair, err := servers.StartPostgresPair(t.Context(), servers.PostgresConfig{Settings: []string{"shared_buffers=16MB"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pair.Close()) })
	l := rig.NewLedgerOn(t, pair.URL("postgres"), testenv.Brokers(t), testenv.Topic(t, 4), testenv.Topic(t, 4))
	workload := l.Load(20, history.Mix{Duplicates: 0.1, Payouts: 0.2})
	l.Open("steady", "impatient")
	provider := kit.NewProvider(t, kit.ProviderConfig{Decline: func(p kit.Payout) bool { return strings.HasPrefix(p.Destination, history.DeclinedPrefix) }})
	l.Worker(rig.Args("--provider-url", provider.URL, "--payout-lease", "2s"))
	l.Relay(rig.Args(fmt.Sprint("--transactional=", transactional)))
	address := serveDepositors(t, l)
	steady, impatient := &depositor{address: address, account: "steady"}, &depositor{address: address, account: "impatient"}
	stopDeposits := testenv.Background(t, steady.run)
	underTraffic := func(what string, cond func() bool) {
		testenv.Eventually(t, what, func() bool {
			l.SendAll(workload.Take(5))
			return cond()
		})
	}
	awaitProgress := func() {
		deposits, charges, events := steady.count.Load(), len(provider.Charges()), l.End(l.EventsTopic)
		underTraffic("deposits, payouts and events", func() bool {
			return steady.count.Load() > deposits+5 && len(provider.Charges()) > charges+5 && l.End(l.EventsTopic) > events+50
		})
	}
	awaitProgress()

	// The standby is cut off, and someone cancels the commits that hang. One client sends a request, and never repeats it.
	rig.CutOffStandby(t, pair)
	impatience, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	answer := make(chan int, 1)
	go func() { answer <- impatient.post(impatience, "never-happened") }()
	cancelled := 0
	underTraffic("cancelled waits", func() bool {
		cancelled += l.Count(`(select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep') c`)
		return cancelled > 25 && l.Accounts()["impatient"].Balance == 1
	})
	giveUp()
	assert.NotContains(t, []int{http.StatusCreated, http.StatusOK}, <-answer)
	assert.Less(t, l.Committed(), l.Position(), "the offsets of messages that only the primary has")

	require.NoError(t, pair.Primary.Kill())
	require.NoError(t, pair.Promote(t.Context()))
	l.Pool.Reset()
	require.Zero(t, l.Accounts()["impatient"].Balance, "the failover lost a commit that had been visible")
	require.NoError(t, pair.RebuildStandby(t.Context()))

	awaitProgress()
	stopDeposits()
	l.AwaitConsumed()
	testenv.Eventually(t, "every payout to finish", func() bool { return l.Count("oncepost.effect where finished_at is null") == 0 })
	l.AwaitDrained()
	run := l.History()
	run.Transactional, run.Sent = transactional, append(run.Sent, steady.acknowledged...)
	for _, charge := range provider.Charges() {
		run.Charges = append(run.Charges, history.Charge{Destination: charge.Destination, Amount: charge.Amount})
	}
	report := history.Check(run)
	require.Empty(t, report.Violations, "%s", report)
	require.Zero(t, l.Count("oncepost.audit where action = 'restore detected'"), "nothing that had left the database was lost")
	t.Log(report)
}
