package scenario

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const (
	payoutCount     = 1000
	payoutsAtOnce   = 100
	providerLatency = 200 * time.Millisecond
	idealPayoutRate = float64(payoutsAtOnce * time.Second / providerLatency)
)

var (
	shareOfIdeal   = measure.Figure{Name: "share of the ideal rate"}
	callsAtOnce    = measure.Figure{Name: "calls at once"}
	consumedBeside = measure.Figure{Name: "share of commands applied meanwhile"}

	payouts = &measure.Trial{Name: "oncepost, payouts", Run: runPayouts}
)

var payoutsScenario = measure.Scenario{
	Name: "payouts",
	Rows: []measure.Row{
		{Label: "payouts: 200 ms provider, 100 at a time, pool of 4", Of: payouts.Rate()},
		{Label: "payouts / the ideal 500 a second", Of: payouts.Get(shareOfIdeal), Target: measure.AtLeast(0.9)},
		{Label: "most calls at the provider at once", Of: payouts.Get(callsAtOnce), Target: measure.AtLeast(payoutsAtOnce)},
		{Label: "commands applied / commands sent, during the payouts", Of: payouts.Get(consumedBeside), Target: measure.AtLeast(0.9)},
	},
}

// runPayouts times a backlog of payouts from the first claim to the last
// follow-up, while commands arrive at the steady rate.
func runPayouts(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	if err := warmBroker(ctx, l); err != nil {
		return nil, err
	}
	provider := fakeprovider.New(fakeprovider.Config{Latency: providerLatency})
	server := httptest.NewServer(provider)
	defer server.Close()
	db, err := newLedger(ctx, l, lab.Server{})
	if err != nil {
		return nil, err
	}
	topic, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	// The pause lets the backlog build up, so that joining the group is not timed.
	if err := l.Run(ctx, db, "oncepost", "effect", "pause"); err != nil {
		return nil, err
	}
	n := max(l.Scaled(payoutCount), payoutsAtOnce)
	var debits []*kgo.Record
	for i := range n {
		debits = append(debits, ledgerCommand(topic, "deposit", i, `"delta":30`), ledgerCommand(topic, "payout", i, fmt.Sprintf(`"delta":-30,"payout_to":"bank-%d"`, i)))
	}
	if err := topic.Kafka.ProduceSync(ctx, debits...).FirstErr(); err != nil {
		return nil, err
	}
	payer := ledgerWorker.with("--provider-url", server.URL, "--payout-concurrency", strconv.Itoa(payoutsAtOnce), "--database-pool-size", "4")
	worker, err := payer.start(ctx, l, db.URL, topic.Name, "ledger.events")
	if err != nil {
		return nil, err
	}
	if err := l.AwaitSQL(ctx, db, "the debits", `select count(*) = $1 from oncepost.effect`, n); err != nil {
		return nil, err
	}
	if err := l.Run(ctx, db, "oncepost", "effect", "resume"); err != nil {
		return nil, err
	}

	sent, err := creditWhile(ctx, topic, l.Patience, func() error {
		return l.AwaitSQL(ctx, db, "the payouts", `select not exists (select from oncepost.effect where state in ('pending', 'running', 'answered'))`)
	})
	if err != nil {
		return nil, err
	}
	var began, ended time.Time
	var applied, completed int
	err = db.QueryRow(ctx, `
		select min(started_at), max(ended_at),
		       (select count(*) from oncepost.receipt where message_id like 'credit-%' and received_at <= max(a.ended_at)),
		       (select count(*) from oncepost.outbox where type = 'PayoutCompleted')
		from oncepost.effect_attempt a`).Scan(&began, &ended, &applied, &completed)
	if charged := len(provider.Charges()); err == nil && (charged != n || completed != n) {
		err = fmt.Errorf("%d payouts made %d charges and %d events", n, charged, completed)
	}
	offered := 0
	for _, at := range sent {
		if !at.IsZero() && at.Before(ended) {
			offered++
		}
	}
	rate := float64(n) / ended.Sub(began).Seconds()
	_, stopErr := worker.Stop()
	return measure.Figures{
		measure.Rate: rate, shareOfIdeal: rate / idealPayoutRate,
		callsAtOnce: float64(provider.Counts().MostAtOnce), consumedBeside: float64(applied) / float64(max(offered, 1)),
	}, errors.Join(err, stopErr, provider.CheckOnce())
}

// creditWhile sends credits steadily until wait returns, and says when each was sent.
func creditWhile(ctx context.Context, topic *lab.Topic, patience time.Duration, wait func() error) ([]time.Time, error) {
	credits := make([]*kgo.Record, int(patience.Seconds()*steadyRate))
	for i := range credits {
		credits[i] = ledgerCommand(topic, "credit", i, `"delta":1`)
	}
	sent := make([]time.Time, len(credits))
	sending, stop := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- sendSteadily(sending, topic.Kafka, credits, sent) }()
	err := wait()
	stop()
	if sendErr := <-done; !errors.Is(sendErr, context.Canceled) {
		err = errors.Join(err, sendErr)
	}
	return sent, err
}

func ledgerCommand(topic *lab.Topic, kind string, n int, fields string) *kgo.Record {
	account := load.Account(n % load.Accounts)
	return &kgo.Record{Topic: topic.Name, Key: []byte(account), Value: fmt.Appendf(nil, `{"message_id":"%s-%d","account_id":%q,%s}`, kind, n, account, fields)}
}
