// Package faults_test breaks the servers under the real commands: lost commit
// replies, restores, failovers, poolers and holes in Kafka's log.
package faults_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores run at once. -parallel still overrides it.
	_ = flag.Set("test.parallel", "6")
	m.Run()
}

// credits are commands of 1, with the IDs account-from to account-to.
func credits(account string, from, to int) (commands []rig.Command) {
	for n := from; n <= to; n++ {
		commands = append(commands, rig.Command{MessageID: fmt.Sprintf("%s-%d", account, n), AccountID: account, Delta: 1})
	}
	return commands
}

func requireCredited(t *testing.T, l *rig.Ledger, account string, times int64) {
	t.Helper()
	require.Equal(t, rig.Account{Balance: times, Version: times}, l.Accounts()[account])
}

func openWorkload(l *rig.Ledger) *history.Workload {
	return l.Load(100, history.Mix{Duplicates: 0.1, Conflicts: 0.02, Broken: 0.02, MissingAccounts: 0.02})
}

// ledgerOnOwnServer is for tests that stop or copy the database.
func ledgerOnOwnServer(t *testing.T, partitions int32) (*rig.Ledger, *servers.Postgres) {
	t.Helper()
	server := closedAtEnd(t)(servers.StartPostgres(t.Context(), servers.PostgresConfig{Settings: []string{"shared_buffers=16MB"}}))
	return rig.NewLedgerOn(t, server.URL(), testenv.Brokers(t), testenv.Topic(t, partitions), testenv.Topic(t, partitions)), server
}

func closedAtEnd(t *testing.T) func(*servers.Postgres, error) *servers.Postgres {
	return func(server *servers.Postgres, err error) *servers.Postgres {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, server.Close()) })
		return server
	}
}

// setGroupOffset commits for partition 0 as Kafka's own tools do. No worker may be running.
func setGroupOffset(t *testing.T, l *rig.Ledger, at int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(l.CommandTopic, 0, at, -1)
	testenv.Eventually(t, "an empty group to take the offset", func() bool { return l.Admin().CommitAllOffsets(t.Context(), l.Group, offsets) == nil })
	require.Equal(t, at, l.Committed())
}

func awaitPause(t *testing.T, l *rig.Ledger, worker *rig.Process, reason, detail string) {
	t.Helper()
	worker.Await("a pause for "+reason, func() bool { return l.Count("oncepost.consumer_position where pause_reason = '"+reason+"'") == 1 })
	worker.AwaitLog(detail)
	worker.AwaitLog("oncepost consumer accept-gap")
}

func acceptGap(l *rig.Ledger) { l.MustRun(rig.OncepostProgram, "consumer", "accept-gap", "--yes") }

func awaitCredited(l *rig.Ledger, worker *rig.Process, account string, times int64) {
	worker.Await(fmt.Sprintf("%d credits to %s", times, account), func() bool { return l.Accounts()[account].Version >= times })
}

const effectsPaused = "oncepost.installation where effects_paused_at is not null"
