package location_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// runPayouts is a stranger's effect runner, written from the public API. It has
// no consumer beside it, and is told nothing about restores.
func (d *drill) runPayouts() (stop func()) {
	d.t.Helper()
	bank, err := effect.NewHTTP(effect.HTTPConfig{URL: d.provider.URL + "/payouts"})
	require.NoError(d.t, err)
	events, err := outbox.New(outbox.Config{})
	require.NoError(d.t, err)
	topic := d.EventsTopic

	call := func(ctx context.Context, payout effect.Effect) (effect.Answer, error) {
		var debit rig.Command
		err := json.Unmarshal(payout.Payload, &debit)
		if err == nil {
			payout.Payload, err = json.Marshal(struct {
				Destination string `json:"destination"`
				Amount      int64  `json:"amount"`
			}{debit.PayoutTo, -debit.Delta})
		}
		if err != nil {
			return effect.Answer{}, effect.NotSent(err)
		}
		return bank.Call(ctx, payout)
	}
	complete := func(ctx context.Context, tx pgx.Tx, payout effect.Effect, _ effect.Answer) error {
		var debit rig.Command
		if err := json.Unmarshal(payout.Payload, &debit); err != nil {
			return err
		}
		return events.Enqueue(ctx, tx, outbox.Event{Topic: topic, Type: "PayoutCompleted", Key: []byte(debit.AccountID), Value: payout.Payload})
	}
	runner, err := effect.New(testenv.Pool(d.t, d.DatabaseURL), effect.Config{
		Lease: 8 * time.Second, Logger: testenv.Logger(d.t),
		Kinds: []effect.Kind{{
			Name: "payout", Provider: effect.Provider{Call: call, Lookup: bank.Lookup}, FollowUp: complete,
			MaxAttempts: 3, MinBackoff: 50 * time.Millisecond, MaxBackoff: 200 * time.Millisecond,
		}},
	})
	require.NoError(d.t, err)
	return testenv.Background(d.t, runner.Run)
}

// requestsOnly is a service with only HTTP input.
type requestsOnly struct {
	*drill
	api         api
	stopPayouts func()
}

func openRequestsOnly(t *testing.T, databaseURL string) *requestsOnly {
	t.Helper()
	s := &requestsOnly{drill: newDrill(t, databaseURL), api: api(rig.FreeAddr(t))}
	s.start()
	s.sendRequests(s.api)
	s.awaitProgress()
	return s
}

// start starts the runner first, so that it cannot count on the relay to have noticed anything.
func (s *requestsOnly) start() {
	s.t.Helper()
	s.stopPayouts = s.runPayouts()
	s.keepUp(serve(s.t, s.Ledger, s.api), s.Relay())
}

func (s *requestsOnly) kill() {
	s.t.Helper()
	s.traffic.stop()
	s.drill.kill()
	s.stopPayouts()
}

// leavePayoutsWaiting stops the runner until some payouts wait, for a backup to hold.
func (s *requestsOnly) leavePayoutsWaiting() {
	s.t.Helper()
	s.stopPayouts()
	s.await("payouts to wait", func() bool { return s.Count(unfinished) >= 3 })
}

// recoverFromRestore has the clients send the lost requests again: half before effects are resumed, and half after.
func (s *requestsOnly) recoverFromRestore(restoredAt time.Time) {
	s.t.Helper()
	s.awaitPause(restoredAt)
	kept := map[string]bool{}
	for _, id := range s.Receipts() {
		kept[id] = true
	}
	var lost []history.Sent
	for _, sent := range s.traffic.history() {
		if !kept[sent.MessageID] {
			lost, kept[sent.MessageID] = append(lost, sent), true
		}
	}
	early, late := lost[:len(lost)/2], lost[len(lost)/2:]
	require.Positive(s.t, s.sendAgain(early), "lost payouts that had been made")
	s.await("the relay to go on by itself", func() bool { return s.Pending() == 0 })
	s.resume(restoredAt)
	require.Positive(s.t, s.sendAgain(late), "lost payouts that had been made")
	s.continueTraffic()
	s.awaitProgress()
	s.verify()
	require.Empty(s.t, s.DescribeGroup().Members)
}

// sendAgain returns how many of the requests are for payouts that the provider has made.
func (s *requestsOnly) sendAgain(lost []history.Sent) (paid int) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	charges := s.provider.Charges()
	for _, sent := range lost {
		replayed, err := s.api.change(ctx, sent.Command)
		require.NoError(s.t, err)
		require.False(s.t, replayed)
		for _, charge := range charges {
			if charge.Destination == sent.PayoutTo {
				paid++
			}
		}
	}
	return paid
}

func TestPointInTimeRestoreOfAServiceWithOnlyHTTPInput(t *testing.T) {
	t.Parallel()
	server := startServer(t, servers.PostgresConfig{ArchiveWAL: true})
	s := openRequestsOnly(t, server.DatabaseURL(database))
	backup := closedAtEnd(t)(server.Backup(t.Context()))
	s.awaitProgress()
	s.leavePayoutsWaiting()
	require.NoError(t, server.CreateRestorePoint(t.Context(), "before-the-mistake"))
	s.stopPayouts = s.runPayouts()
	for range 3 {
		s.awaitProgress()
	}

	s.kill()
	require.NoError(t, server.Kill())
	restoredAt := time.Now()
	backup.Port = server.Port
	require.NoError(t, backup.RecoverTo(t.Context(), "before-the-mistake"))
	s.start()
	s.recoverFromRestore(restoredAt)
}
