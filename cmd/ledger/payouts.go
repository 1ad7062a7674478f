package main

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/cli"
)

// PayoutFlags say where the payout provider is, and what it is able to do.
type PayoutFlags struct {
	ProviderURL         string        `name:"provider-url" placeholder:"URL" help:"Run payouts against this provider. Without it they wait for a worker that has one."`
	ProviderKeyLifetime time.Duration `default:"24h" help:"How long the provider honours an Idempotency-Key; 0 if it ignores keys."`
	ProviderLookup      bool          `default:"true" negatable:"" help:"Whether the provider answers GET /payouts/{key}."`
	ProviderTimeout     time.Duration `default:"30s" help:"How long a request to the provider may take."`

	PayoutConcurrency int           `default:"100" help:"The most payouts under way at once."`
	PayoutLease       time.Duration `default:"15s" help:"How long a dead worker's payouts wait for another."`
	PayoutMaxAttempts int           `default:"30" help:"Attempts with no final answer before a payout is unknown."`
	PayoutMinBackoff  time.Duration `default:"1s" help:"The first wait between a payout's attempts."`
	PayoutMaxBackoff  time.Duration `default:"10m" help:"The longest such wait."`
}

// runner claims nothing until check has succeeded.
func (f *PayoutFlags) runner(service *cli.Service, ledger *books.Books, retention time.Duration) (*effect.Runner, error) {
	// A URL that cannot be joined is left empty, and refused below without being shown.
	endpoint, _ := url.JoinPath(strings.TrimSpace(f.ProviderURL), "payouts")
	caller, err := effect.NewHTTP(effect.HTTPConfig{URL: endpoint})
	if err != nil {
		return nil, fmt.Errorf("--provider-url: %w", err)
	}
	provider := effect.Provider{Call: books.CallPayout(caller), KeyLifetime: f.ProviderKeyLifetime}
	if f.ProviderLookup {
		provider.Lookup = caller.Lookup
	}
	runner, err := effect.New(service.Pool, effect.Config{
		Kinds: []effect.Kind{{
			Name: books.PayoutKind, Provider: provider, FollowUp: ledger.SettlePayout,
			Concurrency: f.PayoutConcurrency, Timeout: f.ProviderTimeout,
			MaxAttempts: f.PayoutMaxAttempts, MinBackoff: f.PayoutMinBackoff, MaxBackoff: f.PayoutMaxBackoff,
		}},
		// A payout outlives its receipt, so that a late repeat meets it and is not paid again.
		Retention: max(2*retention, 60*24*time.Hour),
		Lease:     f.PayoutLease, Schema: service.Schema,
		Logger: service.Logger, MeterProvider: service.MeterProvider, TracerProvider: service.TracerProvider,
	})
	if err != nil {
		return nil, fmt.Errorf("the --provider and --payout flags: %w", err)
	}
	return runner, nil
}
