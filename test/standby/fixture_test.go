// Package standby_test shows that nothing leaves the database while only the primary has it.
package standby_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
)

const (
	// Parameters for a URL.
	localCommits = "&synchronous_commit=local"
	noWarnings   = "&client_min_messages=error"

	waitingBackends = `pg_stat_activity where wait_event = 'SyncRep'`
)

// primary is a server whose synchronous standby is only a name, so that it is down for as long as the name is set.
type primary struct {
	t   *testing.T
	url string
	// pool commits without the standby, which leaves what a cancelled wait does.
	pool      *pgxpool.Pool
	cancelled atomic.Int64
}

func startPrimary(t *testing.T) *primary {
	t.Helper()
	t.Parallel()
	server, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{Settings: []string{"shared_buffers=16MB"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	p := &primary{t: t, url: server.URL(), pool: testenv.Pool(t, server.URL()+localCommits)}
	require.NoError(t, migrations.Apply(t.Context(), p.pool, ""))
	p.exec(`create table probe (); create table account as select 0::bigint as balance`)
	return p
}

func (p *primary) exec(sql string, args ...any) {
	p.t.Helper()
	testenv.Exec(p.t, p.pool, sql, args...)
}

func (p *primary) count(from string) int {
	p.t.Helper()
	return testenv.Value[int](p.t, p.pool, `select count(*) from `+from)
}

func (p *primary) setStandby(name string) {
	p.t.Helper()
	p.exec(`alter system set synchronous_standby_names = '` + name + `'`)
	p.exec(`select pg_reload_conf()`)
}

// loseStandby returns once commits wait. Until restore is called, each wait is ended by function.
func (p *primary) loseStandby(function string) (restore func()) {
	p.t.Helper()
	p.setStandby("absent")
	stop := testenv.Background(p.t, func(ctx context.Context) error {
		ticker := time.NewTicker(20 * time.Millisecond)
		defer ticker.Stop()
		for ; ctx.Err() == nil; <-ticker.C {
			tag, err := p.pool.Exec(context.WithoutCancel(ctx), `select `+function+`(pid) from `+waitingBackends)
			if err != nil {
				return err
			}
			p.cancelled.Add(tag.RowsAffected())
		}
		return nil
	})
	before := p.cancelled.Load()
	testenv.Eventually(p.t, "commits to wait", func() bool {
		_, _ = p.pool.Exec(p.t.Context(), `set local synchronous_commit = on; insert into probe default values`)
		return p.cancelled.Load() > before
	})
	return func() {
		stop()
		p.setStandby("")
	}
}
