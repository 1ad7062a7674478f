package kit

import (
	"net/http/httptest"
	"testing"

	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
)

type (
	// ProviderConfig is what a [Provider] is able to do. The zero value honours
	// keys for ever and answers look-ups. Its fields are IgnoreKeys, NoLookup,
	// Latency, Decline (which payouts get a 402) and Fault (each call's fault).
	ProviderConfig = fakeprovider.Config
	// Fault is what goes wrong with one call: Before and After run around the
	// charge, Status and RetryAfter refuse the request, and DropReply closes the
	// connection in place of the reply.
	Fault = fakeprovider.Fault
	// Payout is one request to pay: its Key, Destination and Amount.
	Payout = fakeprovider.Payout
)

// Provider is a real HTTP payment provider on loopback that counts its charges
// and fails on cue.
//
// POST /payouts takes an Idempotency-Key and {"destination": "...", "amount": 30},
// and answers 201 or 402. GET /payouts/{key} gives the same answer, or 404.
// Script queues faults; Charges, Counts and CheckOnce say what happened.
type Provider struct {
	*fakeprovider.Provider
	// URL is the server's address, without /payouts.
	URL string
}

// NewProvider serves until the test ends.
func NewProvider(t testing.TB, config ProviderConfig) *Provider {
	t.Helper()
	provider := fakeprovider.New(config)
	server := httptest.NewServer(provider)
	t.Cleanup(server.Close)
	return &Provider{Provider: provider, URL: server.URL}
}
