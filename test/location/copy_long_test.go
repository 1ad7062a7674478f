//go:build long

package location_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// Neither copy has a new timeline, or any other mark of its own.
func TestUnmarkedClonesBesideTheirOriginalDoNothingOutward(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	d.buildBacklog()
	backup, snapshot := closedAtEnd(t)(server.Backup(t.Context())), d.snapshot(server)
	d.start()
	d.goesOn()
	require.NoError(t, backup.Start(t.Context()))
	require.NoError(t, snapshot.Start(t.Context()))

	clones := []*clone{d.startClone("the-base-backup", backup.DatabaseURL(database)), d.startClone("the-snapshot", snapshot.DatabaseURL(database))}
	for _, c := range clones {
		c.awaitKnown()
	}
	d.awaitProgress()
	d.verify()
	for _, c := range clones {
		c.requireIdle()
	}
}

func TestRehearsalOfAnUpgradeIsACopy(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{Version: 15})
	d.buildBacklog()
	backup := closedAtEnd(t)(server.Backup(t.Context()))
	d.start()
	require.NoError(t, backup.Start(t.Context()))
	require.NoError(t, backup.Stop())
	upgraded := closedAtEnd(t)(backup.Upgrade(t.Context(), 18))
	require.NoError(t, upgraded.Start(t.Context()))
	d.goesOn()

	c := d.startClone("the-rehearsal", upgraded.DatabaseURL(database))
	c.awaitKnown()
	d.verify()
	c.requireIdle()
}

// A deployment that nobody updated still has the old address.
func TestOriginalThatWasReplacedDoesNothingOutward(t *testing.T) {
	t.Parallel()
	d, old := inService(t, servers.PostgresConfig{})
	d.buildBacklog()
	elsewhere := startServer(t, servers.PostgresConfig{})
	require.NoError(t, elsewhere.Restore(t.Context(), database, d.dump(old)))
	d.Ledger = d.At(elsewhere.DatabaseURL(database))
	confirm(d.Ledger, "database", "replace", "--nothing-lost")
	d.start()
	d.goesOn()

	c := d.startClone("the-original", old.DatabaseURL(database))
	c.awaitKnown()
	d.verify()
	c.requireIdle()
}

func TestOldPrimaryThatComesBackAfterASwitchoverDoesNothingOutward(t *testing.T) {
	t.Parallel()
	d, old := inService(t, servers.PostgresConfig{})
	standby := follow(t, old)
	d.buildBacklog()
	require.NoError(t, old.Stop())
	require.NoError(t, standby.Promote(t.Context()))
	d.Ledger = d.At(standby.DatabaseURL(database))
	d.start()
	d.goesOn()

	require.NoError(t, old.Start(t.Context()))
	c := d.startClone("the-old-primary", old.DatabaseURL(database))
	c.awaitKnown()
	d.verify()
	c.requireIdle()
}

// The clone is taken from a server that is in use, and started at once.
func TestCloneOfABusyOriginalDoesNothingOutward(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	standby := follow(t, server)
	d.awaitProgress()
	require.NoError(t, standby.Promote(t.Context()))
	request(t, d.At(standby.DatabaseURL(database)), rig.Command{MessageID: "early", AccountID: "acc-0", Delta: -5, PayoutTo: "payee-early"})

	c := d.startClone("the-standby", standby.DatabaseURL(database))
	c.awaitKnown()
	d.verify()
	c.requireIdle()
}

// As in a deployment of the original, only one of its processes is up when the clone starts.
func TestCloneIsKnownWhileTheOriginalsWorkerIsDown(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	d.buildBacklog()
	backup := closedAtEnd(t)(server.Backup(t.Context()))
	d.keepUp(d.Relay())
	d.awaitEvents()
	require.NoError(t, backup.Start(t.Context()))

	c := d.startClone("the-base-backup", backup.DatabaseURL(database))
	c.awaitKnown()
	d.keepUp(d.Worker(payouts(d.provider)))
	d.goesOn()
	d.verify()
	c.requireIdle()
}

// Staging has a group and topics of its own and no relay, but nobody has detached it.
func TestCloneUnderAnotherGroupMakesNoneOfTheOriginalsPayouts(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	d.buildBacklog()
	backup := closedAtEnd(t)(server.Backup(t.Context()))
	d.start()
	d.goesOn()
	require.NoError(t, backup.Start(t.Context()))

	staging, provider := d.At(backup.DatabaseURL(database)), newProvider(t)
	staging.Group, staging.CommandTopic, staging.EventsTopic = testenv.Name(t, "group"), testenv.Topic(t, 1), testenv.Topic(t, 1)
	staging.Send(rig.Command{MessageID: "staged", AccountID: "acc-0", Delta: 1})
	worker := staging.Worker(payouts(provider))
	worker.Await("the clone to be known", func() bool {
		require.Zero(t, provider.Counts(), "the clone reached the provider")
		return saysCopy(worker)
	})
	d.verify()
	require.Zero(t, provider.Counts())
}
