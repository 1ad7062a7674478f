package drills

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestARelayChangesOnlyTheSettingsThatItIsGiven(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	for _, step := range []struct {
		given  rig.Option
		stored string
	}{
		{rig.Args(), "delivery_retention = '7 days' and not transactional"},
		{rig.Args("--delivery-retention", "8760h", "--transactional"), "delivery_retention = '365 days' and transactional"},
		{rig.Args(), "delivery_retention = '365 days' and transactional"},
		{rig.Env("ONCEPOST_TRANSACTIONAL=", "ONCEPOST_DELIVERY_RETENTION="), "delivery_retention = '365 days' and transactional"},
		{rig.Args("--no-transactional"), "delivery_retention = '365 days' and not transactional"},
		{rig.Env("ONCEPOST_TRANSACTIONAL=true", "ONCEPOST_DELIVERY_RETENTION=24h"), "delivery_retention = '1 day' and transactional"},
		{rig.Args("--transactional=false"), "delivery_retention = '1 day' and not transactional"},
		{rig.Args(), "archive_size = 2147483648"},
		{rig.Args("--archive-size", "500 mb"), "archive_size = 500000000"},
		{rig.Env("ONCEPOST_ARCHIVE_SIZE="), "archive_size = 500000000"},
		{rig.Env("ONCEPOST_ARCHIVE_SIZE=0"), "archive_size = 0"},
	} {
		relay := l.Relay(step.given)
		relay.AwaitLog("relay is active")
		relay.Terminate()
		require.Equal(t, 1, l.Count("oncepost.relay_lease where "+step.stored), step.stored)
	}
}

func TestHintsAboutHeldEventsNameTheSchema(t *testing.T) {
	t.Parallel()
	const list = "oncepost outbox list --schema billing"
	l, billing := rig.NewLedger(t), rig.Args("--schema", "billing")
	require.Zero(t, l.Run(rig.OncepostProgram, rig.Args("migrate"), billing).ExitCode)
	l.Exec(`select billing.enqueue('` + testenv.Name(t, "missing") + `', 'T', 'k', 'v')`)
	l.Relay(billing).AwaitLog(list)
	for _, args := range [][]string{{"retry"}, {"retry", "9"}, {"discard", "9", "--yes"}} {
		require.Contains(t, l.Run(rig.OncepostProgram, rig.Args("outbox"), rig.Args(args...), billing).Stderr, list)
	}
}
