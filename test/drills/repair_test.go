package drills

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestAPoisonMessageIsFoundAndReplayedAfterAFix(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	ops := operator{t, l.Rig}
	l.Open("sick", "well")
	_, err := l.Pool.Exec(t.Context(), `alter table ledger.account add constraint the_bug check (account_id <> 'sick' or balance = 0)`)
	require.NoError(t, err)
	l.Send(credit("poison", "sick", 13), credit("behind", "sick", -3), credit("other", "well", 5))
	l.Worker(rig.Args("--max-attempts", "2", "--retry-interval", "100ms", "--retry-period", "1s"))
	l.Relay()
	l.AwaitDrained()

	found := lines[struct {
		ID        int64
		MessageID string `json:"message_id"`
	}](ops, ops.suggested(ops.awaitAttention("message-failed").Next, "quarantine list")...)
	require.Len(t, found, 1)
	require.Equal(t, "poison", found[0].MessageID)
	require.Equal(t, "held", ops.inspect("behind").Outcome)
	require.Equal(t, "applied", ops.inspect("other").Outcome)
	shown := ops.run(ops.suggested(ops.run("inspect", "poison"), "quarantine show")...)
	require.Contains(t, shown, "the_bug")

	_, err = l.Pool.Exec(t.Context(), `alter table ledger.account drop constraint the_bug`)
	require.NoError(t, err)
	ops.run(ops.suggested(shown, "quarantine retry")...)
	ops.awaitNothingNeedsAttention()

	l.Verify()
	require.Equal(t, rig.Account{Balance: 10, Version: 2}, l.Accounts()["sick"])
	events, told := l.Events(), ops.inspect("poison")
	require.Equal(t, []string{"other", "poison", "behind"}, messageIDs(events))
	require.Len(t, told.Events, 1)
	require.Equal(t, events[1].ID, told.Events[0].ID)
	require.Equal(t, events[1].Record.Offset, told.Events[0].Offset)
}

func TestABadDeployPausesAndTheFixedOneRecoversEverything(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	ops := operator{t, l.Rig}
	l.Open("a")
	for i := range 30 {
		l.Send(credit(fmt.Sprint("m-", i), "a", 1))
	}
	l.Relay()
	bad := l.Worker(rig.Args("--max-failures", "5", "--message-id", "header:id"))
	paused := ops.awaitAttention("run-of-failures")
	require.Len(t, lines[struct{}](ops, "quarantine", "list"), 5)

	bad.Terminate()
	l.Worker(rig.Args("--max-failures", "5"))
	ops.run(ops.suggested(paused.Next, "quarantine retry")...)
	ops.awaitNothingNeedsAttention()
	l.Verify()
	require.Equal(t, rig.Account{Balance: 30, Version: 30}, l.Accounts()["a"])
}

func TestARunOfBrokenRecordsHasAWayPast(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	ops := operator{t, l.Rig}
	l.Open("a")
	for range 20 {
		l.Cluster.Produce(t, &kgo.Record{Topic: l.CommandTopic, Value: []byte("<xml/>")})
	}
	l.Send(credit("good", "a", 7))
	l.Worker(rig.Args("--max-failures", "5"))
	l.Relay()
	ops.run(append(ops.suggested(ops.awaitAttention("run-of-failures").Next, "consumer resume"), "--allow", "15")...)
	l.AwaitDrained()
	require.Equal(t, rig.Account{Balance: 7, Version: 1}, l.Accounts()["a"])

	ops.awaitAttention("record-unusable")
	require.Contains(t, ops.run("quarantine", "discard", "--all", "--yes", "--reason", "a test producer"), "Discarded 20 records")
	ops.awaitNothingNeedsAttention()
}

func TestAnOversizedEventIsFoundAndReleased(t *testing.T) {
	t.Parallel()
	l := rig.NewLedgerOn(t, testenv.DatabaseURL(t), testenv.Brokers(t), testenv.Topic(t, 1), testenv.Topic(t, 1, "max.message.bytes=800"))
	ops := operator{t, l.Rig}
	l.Open("a", "b")
	var long string // random, so that compression cannot make it fit
	for len(long) < 950 {
		long += rand.Text()
	}
	l.Send(credit(long, "a", 1), credit("behind", "a", 2), credit("other", "b", 3))
	l.Worker()
	l.Relay()

	holds := lines[struct{ ID int64 }](ops, ops.suggested(ops.awaitAttention("events-held").Next, "outbox list")...)
	require.Len(t, holds, 1)
	l.Cluster.Consume(t, l.EventsTopic, 1)
	require.Equal(t, []string{"other"}, messageIDs(l.Events()))
	require.Equal(t, "held", ops.inspect(long).Events[0].State)
	diagnosis := l.Run(rig.OncepostProgram, rig.Args("doctor"))
	require.NotZero(t, diagnosis.ExitCode)
	require.Contains(t, diagnosis.Stdout, "max.message.bytes is 800")

	altered, err := l.Admin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("1048588")}}, l.EventsTopic)
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	ops.run(ops.suggested(diagnosis.Stdout, "outbox retry")...)
	ops.awaitNothingNeedsAttention()
	l.Verify()
	require.Equal(t, []string{"other", long, "behind"}, messageIDs(l.Events()))
}

func TestAGapLeftByRetentionIsAccepted(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	ops := operator{t, l.Rig}
	l.Open("a")
	l.Relay()
	l.Send(credit("before", "a", 1))
	first := l.Worker()
	l.AwaitConsumed()
	first.Terminate()
	l.Send(credit("lost-1", "a", 10), credit("lost-2", "a", 100), credit("after", "a", 1000))
	require.Contains(t, ops.awaitAttention("no-worker").Problem, "a lag of 3")
	deleted, err := l.Admin().DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: l.CommandTopic, At: 3}}.Offsets())
	require.NoError(t, errors.Join(err, deleted.Error()))
	l.Worker()

	accept := ops.suggested(ops.awaitAttention("records-missing").Next, "consumer accept-gap")
	unconfirmed := l.Run(rig.OncepostProgram, rig.Args(accept...))
	require.NotZero(t, unconfirmed.ExitCode)
	require.Contains(t, unconfirmed.Stderr, "from offset 1 to 3")
	require.Equal(t, rig.Account{Balance: 1, Version: 1}, l.Accounts()["a"])

	ops.run(append(accept, "--yes", "--actor", "on-call", "--reason", "sent again by hand")...)
	l.AwaitDrained()
	ops.awaitNothingNeedsAttention()
	require.Equal(t, rig.Account{Balance: 1001, Version: 2}, l.Accounts()["a"])
	type entry struct{ Actor, Action, Reason string }
	require.Equal(t, []entry{{"on-call", "consumer accept-gap", "sent again by hand"}}, lines[entry](ops, "audit"))
}

func TestARollingRestartUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	l := rig.NewPartitionedLedger(t, 4)
	accounts := strings.Fields("a b c d e f g h i j k l m n o p")
	l.Open(accounts...)
	sent := 0
	// Every wait below sends more, so each stop and start meets work under way.
	underLoad := func(what string, cond func() bool) {
		testenv.Eventually(t, what, func() bool {
			commands := make([]rig.Command, 200)
			for i := range commands {
				commands[i] = credit(fmt.Sprint("m-", sent+i), accounts[i%len(accounts)], 1)
			}
			l.Send(commands...)
			sent += len(commands)
			return cond()
		})
	}
	// Only a clean stop promises no repeats, so no lease may run out on a slow machine.
	relay := func(options ...rig.Option) *rig.Process {
		return l.Relay(append(options, rig.DefaultTimings(), rig.Args("--lease", "1h"))...)
	}
	starters := []func(...rig.Option) *rig.Process{l.Worker, relay, l.Worker, relay}
	var running []*rig.Process
	for _, start := range starters {
		running = append(running, start(rig.Admin()))
	}
	flows := func() {
		mark := int64(sent)
		underLoad("events to flow", func() bool { return l.End(l.EventsTopic) > mark })
	}
	flows()
	for i, old := range running {
		next := starters[i](rig.Admin())
		underLoad(next.String()+" to be ready", func() bool { status, _ := next.Get("/readyz"); return status == http.StatusOK })
		old.Signal(syscall.SIGTERM)
		underLoad(old.String()+" to stop", func() bool { return !old.Running() })
		require.Zero(t, old.Wait(), old.Log())
		flows()
	}
	l.Verify()
	require.EqualValues(t, sent, l.End(l.EventsTopic), "each event is in the topic once")
	operator{t, l.Rig}.awaitNothingNeedsAttention()
}
