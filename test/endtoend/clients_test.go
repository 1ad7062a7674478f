package endtoend_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// Not a power of two, and not a divisor of one, so that a wrong sign or mask shows.
const partitions = 7

func openAccounts(l *rig.Ledger) []string {
	accounts := []string{"a", "ab", "abc", "abcd", "kontō-é", "口座"}
	for n := range 30 {
		accounts = append(accounts, fmt.Sprintf("acc-%d", n))
	}
	l.Open(accounts...)
	return accounts
}

// creditLines is a credit of 30 for each account, as both tools read them: key|value.
func creditLines(accounts []string) string {
	var lines strings.Builder
	for _, account := range accounts {
		fmt.Fprintf(&lines, `%s|{"message_id": "m-%[1]s", "account_id": "%[1]s", "delta": 30}`+"\n", account)
	}
	return lines.String()
}

func run(t *testing.T, cmd *exec.Cmd, input string) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s (`make tools` installs kcat)\n%s", cmd.Path, &stderr)
	return string(output)
}

func requireCredited(t *testing.T, l *rig.Ledger, accounts []string) {
	t.Helper()
	l.Worker()
	l.Relay()
	l.AwaitDrained()
	require.Empty(t, l.Quarantine())
	got := l.Accounts()
	for _, account := range accounts {
		require.Equal(t, rig.Account{Balance: 30, Version: 1}, got[account], account)
	}
}

func TestKcatWritesCommandsAndReadsEvents(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, partitions)
	accounts := openAccounts(l)
	kcat := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "kcat", append([]string{"-b", strings.Join(l.Cluster, ",")}, args...)...)
	}
	run(t, kcat("-P", "-t", l.CommandTopic, "-K", "|"), creditLines(accounts))
	requireCredited(t, l, accounts)

	var keys []string
	for line := range strings.Lines(run(t, kcat("-C", "-t", l.EventsTopic, "-e", "-q", "-J"), "")) {
		var event struct {
			Key, Payload string
			Headers      []string // name, value, name, value...
		}
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		keys = append(keys, event.Key)
		require.JSONEq(t, fmt.Sprintf(
			`{"message_id": "m-%s", "tenant": "default", "account_id": %[1]q, "delta": 30, "balance": 30, "version": 1}`, event.Key,
		), event.Payload)
		require.Subset(t, event.Headers, []string{
			"ce_specversion", "1.0", "ce_id", "ce_source", "ce_type", "AccountCredited", "ce_time", "content-type", "application/json",
		})
	}
	require.ElementsMatch(t, accounts, keys)
}

func TestJavaProducersCommandsApplyAndEventsShareItsPartitioning(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, partitions)
	accounts := openAccounts(l)
	producer, err := servers.KafkaTool(t.Context(), servers.ConsoleProducer, "--bootstrap-server", strings.Join(l.Cluster, ","),
		"--topic", l.CommandTopic, "--reader-property", "parse.key=true", "--reader-property", "key.separator=|")
	require.NoError(t, err)
	run(t, producer, creditLines(accounts))
	requireCredited(t, l, accounts)

	javas, ours := map[string]int32{}, map[string]int32{}
	for _, command := range l.Cluster.ConsumeAll(t, l.CommandTopic) {
		javas[string(command.Key)] = command.Partition
	}
	for _, event := range l.Events() {
		ours[string(event.Record.Key)] = event.Record.Partition
	}
	require.Len(t, javas, len(accounts))
	require.Equal(t, javas, ours)
}
