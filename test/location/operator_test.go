package location_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
	"github.com/oncepost/oncepost/test/kit"
)

// Kinds of attention.
const (
	copied = "database-copied"
	paused = "effects-paused"
)

// attention returns the kinds that `oncepost status` lists.
func attention(t *testing.T, l *rig.Ledger) (kinds []string) {
	t.Helper()
	var status struct{ Attention []struct{ Kind string } }
	require.NoError(t, json.Unmarshal([]byte(l.MustRun(rig.OncepostProgram, "status", "--json")), &status))
	for _, a := range status.Attention {
		kinds = append(kinds, a.Kind)
	}
	return kinds
}

// confirm runs a command that changes something.
func confirm(l *rig.Ledger, args ...string) {
	l.MustRun(rig.OncepostProgram, append(args, "--yes", "--reason", "a drill")...)
}

// awaitPause requires that effects pause with no attempt begun since the restore. It
// runs no command before then, since that might notice what the processes had missed.
func (d *drill) awaitPause(restoredAt time.Time) {
	d.t.Helper()
	d.Pool.Reset()
	d.await("effects to pause", func() bool {
		d.requireNoAttemptSince(restoredAt)
		return d.Count("oncepost.installation where effects_paused_at is not null") == 1
	})
	kinds := attention(d.t, d.Ledger)
	require.Contains(d.t, kinds, paused)
	require.NotContains(d.t, kinds, copied)
}

// Every call is preceded by the commit of its attempt. The provider's own count
// would include calls that were under way when the database was lost.
func (d *drill) requireNoAttemptSince(restoredAt time.Time) {
	d.t.Helper()
	attempts := testenv.Value[int](d.t, d.Pool, `select count(*) from oncepost.effect_attempt where started_at > $1`, restoredAt)
	require.Zero(d.t, attempts, "payouts were attempted on the restored database before anyone resumed them")
}

func (d *drill) resume(restoredAt time.Time) {
	d.t.Helper()
	d.requireNoAttemptSince(restoredAt)
	confirm(d.Ledger, "effect", "resume")
	d.beforeResume = d.traffic.messageIDs()
}

// recoverFromRestore follows the runbook for a ledger whose commands come through Kafka.
func (d *drill) recoverFromRestore(restoredAt time.Time) {
	d.t.Helper()
	d.awaitPause(restoredAt)
	end := d.End(d.CommandTopic)
	d.await("the lost commands to be applied again", func() bool { return d.Position() >= end })
	d.awaitEvents()
	d.resume(restoredAt)
	d.awaitProgress()
	d.verify()
}

// retryUnknown does what an operator does with the provider's statement. After a
// restore, a payout that was never made cannot be told from one whose call may
// still land. No other payout may become unknown.
func (d *drill) retryUnknown() {
	d.t.Helper()
	if d.Count("oncepost.effect where state = 'unknown'") == 0 {
		return
	}
	var keys []string
	for line := range strings.Lines(d.MustRun(rig.OncepostProgram, "effect", "list", "--state", "unknown", "--json")) {
		var unknown struct {
			Key       string
			MessageID string `json:"message_id"`
		}
		require.NoError(d.t, json.Unmarshal([]byte(line), &unknown))
		made := slices.ContainsFunc(d.provider.Charges(), func(p kit.Payout) bool { return p.Key == unknown.Key })
		if made || !d.beforeResume[unknown.MessageID] {
			d.t.Fatalf("payout %s is unknown (made: %t):\n%s", unknown.MessageID, made, d.MustRun(rig.OncepostProgram, "effect", "show", unknown.Key))
		}
		keys = append(keys, unknown.Key)
	}
	confirm(d.Ledger, append([]string{"effect", "retry"}, keys...)...)
}
