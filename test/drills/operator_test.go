package drills

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// operator knows a ledger only through the oncepost command.
type operator struct {
	t *testing.T
	*rig.Rig
}

func (o operator) run(args ...string) string {
	o.t.Helper()
	return o.MustRun(rig.OncepostProgram, args...)
}

// lines runs a command with --json.
func lines[T any](o operator, args ...string) (values []T) {
	o.t.Helper()
	for line := range strings.Lines(o.run(append(args, "--json")...)) {
		var value T
		require.NoError(o.t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

type attention struct{ Kind, Problem, Next string }

func (o operator) attention() []attention {
	o.t.Helper()
	return lines[struct{ Attention []attention }](o, "status")[0].Attention
}

// awaitAttention waits until status reports the kind, which the runbook must cover.
func (o operator) awaitAttention(kind string) (found attention) {
	o.t.Helper()
	testenv.Eventually(o.t, "status to report "+kind, func() bool {
		all := o.attention()
		i := slices.IndexFunc(all, func(a attention) bool { return a.Kind == kind })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	runbook, err := os.ReadFile("../../docs/runbook.md")
	require.NoError(o.t, err)
	require.Contains(o.t, string(runbook), "\n## "+kind+"\n")
	return found
}

func (o operator) awaitNothingNeedsAttention() {
	o.t.Helper()
	testenv.Eventually(o.t, "nothing to need attention", func() bool { return len(o.attention()) == 0 })
}

// suggested returns the arguments of the command, starting with these words, that text suggests.
func (o operator) suggested(text, words string) []string {
	o.t.Helper()
	command := regexp.MustCompile(`oncepost (` + words + `[^;\n]*)`).FindStringSubmatch(text)
	require.NotNil(o.t, command, "no oncepost %s in:\n%s", words, text)
	return strings.Fields(command[1])
}

type story struct {
	Outcome string
	Events  []struct {
		ID, State string
		Offset    int64
	}
	Effects []struct{ Key, State string }
}

func (o operator) inspect(messageID string) story {
	o.t.Helper()
	stories := lines[story](o, "inspect", messageID)
	require.Len(o.t, stories, 1)
	return stories[0]
}

func credit(messageID, account string, delta int64) rig.Command {
	return rig.Command{MessageID: messageID, AccountID: account, Delta: delta}
}

func messageIDs(events []rig.Event) (ids []string) {
	for _, event := range events {
		ids = append(ids, event.MessageID)
	}
	return ids
}
