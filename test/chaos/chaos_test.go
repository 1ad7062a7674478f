// Package chaos_test drives real workers and relays through a seeded series of
// overlapping faults, then demands full recovery. docs/crashes.md has the method.
package chaos_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

var (
	seed     = flag.Uint64("seed", 1, "decides the messages and the faults")
	messages = flag.Int("messages", 30_000, "how many messages to send, at least")
	faults   = flag.Int("faults", 30, "how many faults to inject; each kind comes at least once")
)

const partitions = 8

func TestLedgerSurvivesChaos(t *testing.T) {
	t.Parallel()
	for _, relay := range []string{"plain", "transactional"} {
		t.Run(relay, func(t *testing.T) {
			t.Parallel()
			transactional := relay == "transactional"
			r := onOwnServers(t, scenario{
				seed: *seed, messages: *messages, faults: drawFaults(*seed, everyFault(transactional), *faults), transactional: transactional,
				mix: history.Mix{Duplicates: 0.1, Conflicts: 0.001, Broken: 0.001, MissingAccounts: 0.001, Payouts: 0.003},
			})
			report := r.play()
			require.Empty(t, report.Violations, "%s", report)
			require.Positive(t, min(report.Refused, report.Duplicates, report.Conflicts, report.Undecodable, report.Payouts))
		})
	}
}

// The messages here are all different, so only the faults can do the damage.
func TestChaosCatchesEachMissingSafeguard(t *testing.T) {
	t.Parallel()
	for _, control := range []struct {
		sabotage []failpoint.Sabotage
		fault    fault
		want     history.Kind
	}{
		{[]failpoint.Sabotage{failpoint.OffsetsFirst, failpoint.NoPositions}, crashWorker(failpoint.AfterClaim), history.Lost},
		{[]failpoint.Sabotage{failpoint.NoInbox, failpoint.NoPositions}, crashWorker(failpoint.AfterCommit), history.Doubled},
		{[]failpoint.Sabotage{failpoint.RemoveBeforeAck}, crashRelay(failpoint.RelayBeforeSend), history.Lost},
	} {
		t.Run(string(control.sabotage[0]), func(t *testing.T) {
			t.Parallel()
			report := newRun(t, rig.NewPartitionedLedger(t, partitions), scenario{
				seed: *seed, messages: 2000, faults: slices.Repeat([]fault{control.fault}, 2), sabotage: control.sabotage,
			}).play()
			require.Contains(t, report.Violations, control.want, "%s", report)
		})
	}
}

func onOwnServers(t *testing.T, s scenario) *run {
	postgres, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, postgres.Close()) })
	kafka := rig.StartKafka(t, servers.KafkaConfig{})
	r := newRun(t, rig.NewLedgerOnKafka(t, postgres.URL(), kafka, partitions), s)
	r.postgres, r.kafka = postgres, kafka
	t.Cleanup(func() {
		for _, path := range []string{postgres.LogPath(), kafka.LogPath()} {
			log, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(r.LogDir(), filepath.Base(path)), log, 0o644))
		}
		if t.Failed() {
			t.Logf("run it again with: make chaos SEED=%d MESSAGES=%d FAULTS=%d RELAY=%s",
				s.seed, s.messages, *faults, t.Name()[strings.LastIndex(t.Name(), "/")+1:])
		}
	})
	return r
}
