package requests_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const (
	clients       = 64
	stormAccounts = 8
)

// storm is clients that retry every change until it is answered.
type storm struct {
	// servers are only addresses here: the processes behind them come and go.
	servers [2]*server
	over    atomic.Bool

	acknowledged, replayed atomic.Int64
	balances, versions     [stormAccounts]atomic.Int64
}

func stormAccount(n int) string { return fmt.Sprint("acc-", n) }

func (s *storm) client(ctx context.Context, id int) error {
	for n := 0; !s.over.Load(); n++ {
		account, delta, attempts := (id+n)%stormAccounts, int64(1+id*n%97), 0
		r := change(owner, fmt.Sprint(id, "-", n), stormAccount(account), fmt.Sprintf(`{"delta": %d}`, delta))
		a, err := backoff.Retry(ctx, func() (answer, error) {
			attempts++
			a, err := s.servers[(id+attempts)%2].try(r)
			if err == nil && a.undocumented == nil && a.status == 503 {
				err = fmt.Errorf("503: %s", a.body)
			}
			return a, err
		}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(90*time.Second))
		switch {
		case err != nil:
			return err
		case a.undocumented != nil:
			return a.undocumented
		case a.status == 200 && attempts > 1:
			s.replayed.Add(1)
		case a.status != 201:
			return fmt.Errorf("attempt %d at %s got %d: %s", attempts, r.key, a.status, a.body)
		}
		s.balances[account].Add(delta)
		s.versions[account].Add(1)
		s.acknowledged.Add(1)
	}
	return nil
}

// runStorm kills the two servers in turn: at each point of a request, and from outside.
func runStorm(t *testing.T, kills int, options ...rig.Option) (*rig.Ledger, *storm) {
	l, s := rig.NewLedger(t), new(storm)
	for n := range stormAccounts {
		l.Open(stormAccount(n))
	}
	s.servers = [2]*server{serve(t, l, options...), serve(t, l, options...)}
	running := s.servers
	group, ctx := errgroup.WithContext(t.Context())
	for id := range clients {
		group.Go(func() error { return s.client(ctx, id) })
	}

	points := []failpoint.Point{failpoint.AfterCommit, failpoint.AfterClaim, failpoint.AfterBusinessWrite, failpoint.AfterOutboxWrite}
	for round := 0; round < kills/2 && ctx.Err() == nil; round++ {
		turn, goal := round%2, s.acknowledged.Load()+clients
		running[turn].Await("the clients make progress", func() bool { return s.acknowledged.Load() >= goal || ctx.Err() != nil })
		running[turn].Kill()
		address := running[turn].address
		serveAt(t, l, address, append(options, rig.CrashAt(points[round%len(points)], 20))...).AwaitFailpoint()
		running[turn] = serveAt(t, l, address, options...)
	}
	s.over.Store(true)
	require.NoError(t, group.Wait())
	t.Logf("%d changes through %d kills; %d were answered as repeats", s.acknowledged.Load(), kills, s.replayed.Load())
	return l, s
}

func TestRetryingClientsAndKilledServersEndWithExactBalances(t *testing.T) {
	l, s := runStorm(t, 24)
	require.Positive(t, s.replayed.Load(), "no kill came between a commit and its answer")
	for n := range stormAccounts {
		requireAccount(t, l, stormAccount(n), s.balances[n].Load(), s.versions[n].Load())
	}
	require.Len(t, l.Receipts(), int(s.acknowledged.Load()))
	require.EqualValues(t, s.acknowledged.Load(), l.Pending())
}

func TestControlWithNoInboxTheSameStormAppliesChangesTwice(t *testing.T) {
	l, s := runStorm(t, 2, rig.Sabotage(failpoint.NoInbox))
	var applied int64
	for _, account := range l.Accounts() {
		applied += account.Version
	}
	require.Greater(t, applied, s.acknowledged.Load())
}
