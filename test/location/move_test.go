package location_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// sendUndecodable waits until the record is in quarantine, which draws on a sequence.
func (d *drill) sendUndecodable() {
	d.t.Helper()
	before := len(d.Quarantine())
	require.NoError(d.t, d.traffic.send(history.Sent{Command: rig.Command{AccountID: "acc-0"}, Broken: "not JSON"}))
	d.await("a record in quarantine", func() bool { return len(d.Quarantine()) > before })
}

// awaitCopyKnown waits until each process says that it waits for an operator.
func (d *drill) awaitCopyKnown() {
	d.t.Helper()
	calls, events, committed := d.provider.Counts(), d.End(d.EventsTopic), d.Committed()
	for _, p := range d.processes {
		d.await(p.String()+" to know that it runs on a copy", func() bool {
			require.Equal(d.t, calls, d.provider.Counts(), "the copy reached the provider")
			require.Equal(d.t, events, d.End(d.EventsTopic), "the copy published")
			require.Equal(d.t, committed, d.Committed(), "the copy committed offsets")
			return saysCopy(p)
		})
	}
	require.Contains(d.t, attention(d.t, d.Ledger), copied)
}

func TestMoveByLogicalReplication(t *testing.T) {
	t.Parallel()
	d, source := inService(t, servers.PostgresConfig{Settings: []string{"wal_level=logical"}})
	d.sendUndecodable()
	// These leave rows in the audit trail, which has a sequence too.
	d.MustRun(rig.OncepostProgram, "effect", "pause", "--reason", "a drill")
	confirm(d.Ledger, "effect", "resume")
	target := closedAtEnd(t)(servers.StartPostgres(t.Context(), servers.PostgresConfig{
		Version: 18, Settings: []string{"shared_buffers=16MB", "wal_retrieve_retry_interval=50ms", "wal_receiver_status_interval=1s",
			"max_sync_workers_per_subscription=5", "max_logical_replication_workers=6"},
	}))
	subscription, err := target.Subscribe(t.Context(), source, database)
	require.NoError(t, err)
	d.awaitProgress()

	d.buildBacklog()
	d.creditByHand()
	require.NoError(t, subscription.Finish(t.Context()))
	require.NoError(t, source.Stop())
	d.Ledger = d.At(target.DatabaseURL(database))
	// The first write comes before any worker, relay or command. Its event must follow the pending one of its account.
	d.creditByHand()
	d.start()
	d.awaitCopyKnown()

	confirm(d.Ledger, "database", "replace", "--nothing-lost")
	d.awaitProgress()
	d.sendUndecodable()
	d.creditByHand()
	require.Equal(t, 2, d.verify().Undecodable)
}
