package chaos_test

import (
	"bytes"
	"os"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/tcpproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func postgresFaults() []share {
	shares := []share{
		{2, kind("restart PostgreSQL", "postgres", func(t *injection) { t.restartPrimary((*servers.Postgres).Stop) })},
		{2, kind("crash PostgreSQL", "postgres", func(t *injection) { t.restartPrimary((*servers.Postgres).Kill) })},
		{3, kind("switch PostgreSQL over", "postgres", switchOver)},
		{2, kind("fail PostgreSQL over", "postgres", failOver)},
		{2, kind("cancel the waits for the standby, and fail over", "postgres", failOverAfterCancelledWaits)},
		{3, kind("silence the connections to PostgreSQL", "postgres", silencePostgres)},
	}
	if canFillDisk {
		shares = append(shares, share{2, kind("fill PostgreSQL's disk", "postgres", fillDisk)})
	}
	return shares
}

func (t *injection) restartPrimary(stop func(*servers.Postgres) error) {
	t.await("the primary to come back", func() {
		require.NoError(t.t, stop(t.postgres.Primary))
		require.NoError(t.t, t.postgres.Primary.Start(t.t.Context()))
		require.NoError(t.t, t.postgres.AwaitSynchronous(t.t.Context()))
	})
}

// switchOver moves the address late, so that for a while it leads to a server that is read-only.
func switchOver(t *injection) {
	t.await("the switchover", func() { require.NoError(t.t, t.postgres.Switchover(t.t.Context())) })
	t.hold(time.Second)
	t.moveAddress()
}

// failOver loses the primary's machine, so its connections go silent and are never closed.
// The new primary takes work at once, and its commits wait until it has a standby.
func failOver(t *injection) {
	t.silence(t.postgresLinks, (*tcpproxy.Proxy).Partition)
	t.await("the promotion", func() {
		require.NoError(t.t, t.postgres.Primary.Kill())
		require.NoError(t.t, t.postgres.Promote(t.t.Context()))
	})
	t.moveAddress()
	for _, link := range t.postgresLinks {
		link.Heal()
	}
	t.await("a new standby", func() { require.NoError(t.t, t.postgres.RebuildStandby(t.t.Context())) })
}

// failOverAfterCancelledWaits loses commits that were visible on the primary, and that PostgreSQL had reported as done.
func failOverAfterCancelledWaits(t *injection) {
	t.losingCommits = true
	t.await("the standby to be cut off", func() { rig.CutOffStandby(t.t, t.postgres) })
	pool := t.ledgers[0].Pool
	pool.Reset()
	var cancelled int64
	t.until("waits to cancel", func() bool {
		tag, err := pool.Exec(t.t.Context(), `select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'`)
		require.NoError(t.t, err)
		cancelled += tag.RowsAffected()
		return cancelled >= 100
	})
	t.await("the promotion", func() {
		require.NoError(t.t, t.postgres.Primary.Kill())
		require.NoError(t.t, t.postgres.Promote(t.t.Context()))
	})
	for _, l := range t.ledgers {
		l.progress.Store(&progress{})
	}
	t.losingCommits = false
	t.moveAddress()
	t.await("a new standby", func() { require.NoError(t.t, t.postgres.RebuildStandby(t.t.Context())) })
}

func (t *injection) moveAddress() {
	for _, l := range t.ledgers {
		require.NoError(t.t, l.proxy.SwitchTo(t.primaryURL(l.name)))
	}
}

// silencePostgres does not tell the server either, so the lost sessions keep their locks.
func silencePostgres(t *injection) { t.silence(t.postgresLinks, (*tcpproxy.Proxy).Silence) }

// silence waits until each proxy has had connections to silence, and has dropped something.
func (t *injection) silence(proxies []*tcpproxy.Proxy, silence func(*tcpproxy.Proxy) int) {
	for _, proxy := range proxies {
		before := proxy.Dropped()
		t.until("a connection to silence", func() bool { return silence(proxy) > 0 })
		t.until("something to be lost", func() bool { return proxy.Dropped() > before })
	}
}

// fillDisk starts the server again if the full disk has ended it, as its supervisor would.
func fillDisk(t *injection) {
	primary := t.postgres.Primary
	failures := func() int {
		log, err := os.ReadFile(primary.LogPath())
		require.NoError(t.t, err)
		return bytes.Count(log, []byte("No space left on device"))
	}
	before := failures()
	for failures() == before {
		// Again each time, since a checkpoint can free some space.
		t.await("the disk to fill", func() { require.NoError(t.t, primary.FillDisk()) })
		t.hold(time.Second)
		require.Less(t.t, time.Since(t.started), waitLimit, "no write met the full disk")
	}
	t.hold(3 * time.Second)
	t.await("the primary to work again", func() {
		require.NoError(t.t, primary.FreeDisk())
		testenv.Eventually(t.t, "the primary to take connections", func() bool {
			if !primary.Running() {
				require.NoError(t.t, primary.Start(t.t.Context()))
			}
			return t.ledgers[0].Pool.Ping(t.t.Context()) == nil
		})
		require.NoError(t.t, t.postgres.AwaitSynchronous(t.t.Context()))
	})
}

// leaveTransactionsOpen enqueues an event in each ledger, in a transaction that
// lasts until commit is called. It holds back vacuum and the relay's read floor.
// It is a prepared transaction, since no other outlives a restart or a failover.
func (r *run) leaveTransactionsOpen() (commit func()) {
	for _, l := range r.ledgers {
		r.cluster.CreateTopic(r.t, l.name+".late", 1)
		l.Exec(`begin; select oncepost.enqueue('` + l.name + `.late', 'CommittedLate', null, '{}'); prepare transaction '` + l.name + `'`)
	}
	opened := time.Now()
	return func() {
		for _, l := range r.ledgers {
			l.Pool.Reset()
			require.Empty(r.t, r.cluster.ConsumeAll(r.t, l.name+".late"), "an event was published before its commit")
			l.Exec(`commit prepared '` + l.name + `'`)
			l.lateTopic = l.name + ".late"
		}
		require.GreaterOrEqual(r.t, time.Since(opened), r.duration)
		r.count("leave a transaction open", time.Since(opened))
	}
}
