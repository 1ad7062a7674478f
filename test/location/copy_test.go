package location_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// clone is a copy of the ledger that runs with the original's topics and group.
// Its provider is its own, so that any call to that is the clone's.
type clone struct {
	*rig.Ledger
	t             *testing.T
	name          string
	provider      *kit.Provider
	relay, worker *rig.Process
	// pending and position are what it had when its relay and worker started.
	pending  int
	position int64
}

func (d *drill) startClone(name, databaseURL string) *clone {
	d.t.Helper()
	c := &clone{Ledger: d.At(databaseURL), t: d.t, name: name, provider: newProvider(d.t)}
	c.pending, c.position = c.Pending(), c.Position()
	require.Positive(d.t, c.pending)
	require.Positive(d.t, c.Count(unfinished))
	c.relay, c.worker = c.Relay(rig.Args("--transactional")), c.Worker(payouts(c.provider))
	return c
}

func (c *clone) requireIdle() {
	c.t.Helper()
	require.Zero(c.t, c.provider.Counts(), "%s reached the provider", c.name)
	require.Equal(c.t, c.pending, c.Pending(), "the outbox of %s", c.name)
	require.Equal(c.t, c.position, c.Position(), "%s consumed", c.name)
	require.True(c.t, c.relay.Running() && c.worker.Running(), "a process of %s ended", c.name)
}

// saysCopy reports whether a process has told the operator what to do about a copy.
func saysCopy(p *rig.Process) bool { return strings.Contains(p.Log(), "oncepost database") }

// awaitKnown waits until the clone knows what it is, and then gives it a payout of its own over HTTP.
func (c *clone) awaitKnown() {
	c.t.Helper()
	testenv.Eventually(c.t, c.name+" to be known as a copy", func() bool {
		c.requireIdle()
		return saysCopy(c.relay) && saysCopy(c.worker)
	})
	require.Contains(c.t, attention(c.t, c.Ledger), copied)
	require.Contains(c.t, c.MustRun(rig.OncepostProgram, "status"), "["+copied+"]")
	request(c.t, c.Ledger, rig.Command{MessageID: "on-" + c.name, AccountID: "acc-0", Delta: -5, PayoutTo: "payee-of-the-clone"})
	c.pending++
}

func (d *drill) members() (ids []string) {
	for _, member := range d.DescribeGroup().Members {
		ids = append(ids, member.MemberID)
	}
	return ids
}

func installationID(t *testing.T, l *rig.Ledger) string {
	return testenv.Value[string](t, l.Pool, `select id::text from oncepost.installation`)
}

func TestClonesBesideTheirOriginalDoNothingOutward(t *testing.T) {
	t.Parallel()
	d, server := inService(t, servers.PostgresConfig{})
	d.buildBacklog()
	d.Pool.Reset()
	require.NoError(t, server.Exec(t.Context(), "postgres", "create database staging template "+database))
	// The dump keeps its name, on another server.
	elsewhere := startServer(t, servers.PostgresConfig{})
	require.NoError(t, elsewhere.Restore(t.Context(), database, d.dump(server)))
	promoted := closedAtEnd(t)(server.Standby(t.Context()))
	require.NoError(t, promoted.Start(t.Context()))
	require.NoError(t, promoted.Promote(t.Context()))

	// With the default timings a busy machine costs neither its lease nor its place in the group.
	relay := d.Relay(rig.Args("--transactional"), rig.DefaultTimings())
	d.keepUp(relay, d.Worker(payouts(d.provider), rig.DefaultTimings()))
	d.awaitProgress()
	members := d.members()
	require.Len(t, members, 1)

	clones := []*clone{
		d.startClone("the-template", server.DatabaseURL("staging")),
		d.startClone("the-dump", elsewhere.DatabaseURL(database)),
		d.startClone("the-base-backup", promoted.DatabaseURL(database)),
	}
	for _, c := range clones {
		c.awaitKnown()
	}
	d.awaitProgress()
	for _, c := range clones {
		c.requireIdle()
	}
	require.Equal(t, members, d.members())

	clones[2].detach(d)
	d.awaitProgress()
	require.Equal(t, members, d.members())
	d.verify()
	clones[0].requireIdle()
	clones[1].requireIdle()
	require.NotContains(t, relay.Log(), "relay is no longer active")
	require.False(t, saysCopy(relay))
}

// detach makes the clone a new installation, and puts it to work.
func (c *clone) detach(original *drill) {
	c.t.Helper()
	confirm(c.Ledger, "database", "detach")
	require.NotEqual(c.t, installationID(c.t, original.Ledger), installationID(c.t, c.Ledger))
	require.Zero(c.t, c.Pending())
	require.Zero(c.t, c.Count(unfinished))
	require.NotContains(c.t, attention(c.t, c.Ledger), copied)

	// The worker that was waiting must refuse the group, as a new one does.
	for _, worker := range []*rig.Process{c.worker, c.Worker(payouts(c.provider))} {
		require.Equal(c.t, 1, worker.Wait())
		require.Contains(c.t, worker.Log(), original.Group)
	}

	c.Group, c.CommandTopic, c.EventsTopic = testenv.Name(c.t, "group"), testenv.Topic(c.t, 1), testenv.Topic(c.t, 1)
	before := c.Accounts()["acc-0"]
	c.Send(rig.Command{MessageID: "staged", AccountID: "acc-0", Delta: -9, PayoutTo: "payee-staged"})
	worker := c.Worker(payouts(c.provider))
	worker.Await("the new installation's events", func() bool { return len(c.Events()) >= 2 })
	events := c.Events()
	require.Equal(c.t, []string{"AccountDebited", "PayoutCompleted"}, []string{events[0].Type, events[1].Type})
	require.Equal(c.t, rig.Account{Balance: before.Balance - 9, Version: before.Version + 1}, c.Accounts()["acc-0"])
	require.Equal(c.t, 1, c.provider.Counts().Calls)
}
