package drills

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestAnUnknownPayoutIsResolved(t *testing.T) {
	t.Parallel()
	l := rig.NewLedger(t)
	ops := operator{t, l.Rig}
	l.Open("a")
	// The worst provider: it pays, loses its reply, and can be neither asked nor safely called again.
	provider := fakeprovider.New(fakeprovider.Config{IgnoreKeys: true, NoLookup: true})
	provider.Script(fakeprovider.Fault{DropReply: true})
	server := httptest.NewServer(provider)
	defer server.Close()
	l.Send(credit("funds", "a", 100), rig.Command{MessageID: "pay", AccountID: "a", Delta: -30, PayoutTo: "iban-1"})
	l.Worker(rig.Args("--provider-url", server.URL, "--provider-key-lifetime", "0", "--no-provider-lookup"))
	l.Relay()

	unknown := lines[struct{ Key string }](ops, ops.suggested(ops.awaitAttention("effect-unknown").Next, "effect list")...)
	require.Len(t, unknown, 1)
	require.Equal(t, []fakeprovider.Payout{{Key: unknown[0].Key, Destination: "iban-1", Amount: 30}}, provider.Charges())
	shown := ops.run(ops.suggested(ops.run("inspect", "pay"), "effect show")...)
	ops.run(append(ops.suggested(shown, `effect resolve \S+ --as succeeded`), "--yes", "--reason", "it is on the provider's statement")...)

	completed, err := rig.ParseEvent(l.Cluster.Consume(t, l.EventsTopic, 3)[2])
	require.NoError(t, err)
	require.Equal(t, "PayoutCompleted", completed.Type)
	ops.awaitNothingNeedsAttention()
	require.Equal(t, "succeeded", ops.inspect("pay").Effects[0].State)
	require.Equal(t, rig.Account{Balance: 70, Version: 2}, l.Accounts()["a"])
	require.Len(t, provider.Charges(), 1)
}
