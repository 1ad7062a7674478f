package payouts_test

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// backUp copies the database, which no process may be using. Calling restore
// replaces the database with that copy, under any process that is.
func (f *fixture) backUp() (restore func()) {
	admin := testenv.Pool(f.t, os.Getenv(testenv.DatabaseURLVariable))
	exec := func(statement string) {
		_, err := admin.Exec(f.t.Context(), statement)
		require.NoError(f.t, err, statement)
	}
	live, backup := databaseName(f.t, f.DatabaseURL), databaseName(f.t, testenv.DatabaseURL(f.t))
	f.Pool.Reset()
	exec("drop database " + backup)
	exec("create database " + backup + " template " + live)
	return func() {
		exec("drop database " + live + " with (force)")
		exec("alter database " + backup + " rename to " + live)
		f.Pool.Reset()
	}
}

func databaseName(t *testing.T, databaseURL string) string {
	parsed, err := url.Parse(databaseURL)
	require.NoError(t, err)
	return strings.TrimPrefix(parsed.Path, "/")
}

func TestRestoredDatabaseDoesNotPayAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		able kit.ProviderConfig
		// intentKept has the backup hold the payout's intent, so that a runner finds it due at once.
		intentKept bool
		// underWorker restores while the worker runs.
		underWorker bool
		// noInputLost leaves the positions right, so that only the runner's memory shows the restore.
		noInputLost bool
	}{
		"key only, made again":                 {able: keyOnly},
		"look-up only, made again":             {able: lookupOnly},
		"neither, made again":                  {able: neither},
		"neither, intent kept":                 {able: neither, intentKept: true},
		"neither, intent kept, under a worker": {able: neither, intentKept: true, underWorker: true},
		"neither, only the attempt lost":       {able: neither, intentKept: true, underWorker: true, noInputLost: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.able)
			f.Send(deposit)
			if c.intentKept {
				f.Send(payout)
			}
			worker := f.Worker()
			f.AwaitConsumed()
			worker.Terminate()
			restore := f.backUp()

			if !c.noInputLost {
				f.Send(payout) // if it is a duplicate, it still moves the position on
			}
			worker = f.payer()
			f.await("succeeded", 1)
			f.AwaitConsumed()
			if c.underWorker {
				restore()
			} else {
				worker.Terminate()
				restore()
				worker = f.payer()
			}

			worker.Await("the lost input is read again", func() bool { return f.Position() == f.End(f.CommandTopic) })
			worker.Await("effects are paused", func() bool { return f.Count("oncepost.installation where effects_paused_at is not null") == 1 })
			require.Equal(t, 1, f.Count("oncepost.effect where state = 'pending' and attempts = 0"))
			unconfirmed := f.Run(rig.OncepostProgram, rig.Args("effect", "resume"))
			require.NotZero(t, unconfirmed.ExitCode)
			require.Contains(t, unconfirmed.Stderr, "after a restore")

			f.oncepost("effect", "resume", "--yes", "--reason", "restored")
			if c.able.IgnoreKeys && c.able.NoLookup {
				f.oncepost("effect", "resolve", f.unknownKey(), "--as", "succeeded", "--yes", "--reason", "it is on the statement")
			}
			f.requirePaidOnce()
		})
	}
}
