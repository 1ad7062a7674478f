package faults_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/pgbouncer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestPoolerThatLosesPreparedStatementsIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	l.Open("a")
	l.Send(credits("a", 1, 5)...)
	pooled := rig.Env("DATABASE_URL=" + pgbouncer.Start(t, l.DatabaseURL))

	// Each start meets what the one before it left on the server's connections.
	for _, start := range []func(...rig.Option) *rig.Process{l.Worker, l.Relay, l.Worker} {
		process := start(pooled)
		require.NotZero(t, process.Wait())
		require.Contains(t, process.Log(), "default_query_exec_mode=cache_describe")
	}
	requireCredited(t, l, "a", 0)
}

func TestWholePathWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	direct := testenv.DatabaseURL(t)
	pooled := pgbouncer.Start(t, direct) + "&default_query_exec_mode=cache_describe"
	l := rig.NewLedgerOn(t, pooled, testenv.Brokers(t), testenv.Topic(t, 6), testenv.Topic(t, 6))
	workload := openWorkload(l)
	workers := []*rig.Process{l.Worker(rig.Args("--batch-size", "50")), l.Worker(rig.Args("--batch-size", "50")), l.Relay()}
	l.SendAll(workload.Take(3000))
	l.AwaitConsumed()
	l.MustRun(rig.OncepostProgram, "prune", "--yes")

	require.Greater(t, l.Verify().Applied, 1500)
	for _, process := range workers {
		require.NotContains(t, process.Log(), "SQLSTATE")
	}
}
