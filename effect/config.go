package effect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// Config is a runner's settings. Only Kinds is required.
type Config struct {
	// Kinds are what this runner carries out. It leaves other kinds alone.
	Kinds []Kind
	// Check, if set, must succeed before the first claim, and again whenever the database
	// may be another than before. The runner notices a restore or a copy without it.
	Check func(ctx context.Context) error
	// Lease is how long a dead runner's effects wait for another. A live runner
	// renews it. The default is 15 s.
	Lease time.Duration
	// Retention is how long a finished effect is kept, and so how long its key
	// stays taken. It is stored for each of the kinds. Zero keeps what is stored,
	// at first 30 days.
	Retention time.Duration
	// ShutdownGrace is how long calls may go on after Run's context ends. Those
	// cut off then are ambiguous. The default is 10 s.
	ShutdownGrace time.Duration
	// Schema holds oncepost's tables. The default is "oncepost".
	Schema string

	// Logger defaults to slog's. It is given no payloads and no answers.
	Logger *slog.Logger
	// MeterProvider and TracerProvider record nothing if nil.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// Kind says how one kind of effect is carried out. Each kind has its own
// limits, so a slow provider stalls no other.
type Kind struct {
	// Name is required, and so is either Provider.Call or Work.
	Name     string
	Provider Provider
	// Work, in place of Provider and FollowUp, makes this a local job. Its writes, events, timers
	// and effects commit once, together with the job's end. After an error they are rolled back,
	// and Work is tried again, without limit. It must change nothing outside tx.
	Work func(ctx context.Context, tx pgx.Tx, job Effect) error
	// FollowUp makes the writes and enqueues the events that depend on the
	// answer. They commit once, together with the effect's end. After an error
	// the answer is kept, and FollowUp alone is tried again, without limit.
	FollowUp func(ctx context.Context, tx pgx.Tx, effect Effect, answer Answer) error

	// Concurrency is how many effects one runner works on at once. The default is 10.
	Concurrency int
	// Timeout bounds each call, each look-up and each try at Work. The default is 30 s.
	Timeout time.Duration
	// FollowUpTimeout bounds FollowUp. The default is 10 s.
	FollowUpTimeout time.Duration
	// MinBackoff, 1 s by default, is the first wait between attempts. It doubles
	// up to MaxBackoff, 10 minutes by default. Each wait varies by a fifth.
	MinBackoff, MaxBackoff time.Duration
	// MaxAttempts is how many attempts may reach the provider and get no final
	// answer before the effect is unknown. The default is 30.
	MaxAttempts int
}

func (c Config) withDefaults() (Config, error) {
	c.Lease = cmp.Or(c.Lease, 15*time.Second)
	c.ShutdownGrace = cmp.Or(c.ShutdownGrace, 10*time.Second)
	switch {
	case len(c.Kinds) == 0:
		return c, errors.New("Kinds is empty") //nolint:staticcheck // a field's name
	case c.Lease < 100*time.Millisecond:
		return c, fmt.Errorf("a Lease of %s is too short to renew; the least is 100ms", c.Lease)
	case c.Retention < 0 || c.ShutdownGrace < 0:
		return c, errors.New("neither Retention nor ShutdownGrace may be negative")
	}
	c.Kinds = slices.Clone(c.Kinds)
	for i := range c.Kinds {
		kind := &c.Kinds[i]
		if err := checkName("a kind's name", kind.Name); err != nil {
			return c, err
		}
		if slices.ContainsFunc(c.Kinds[:i], func(k Kind) bool { return k.Name == kind.Name }) {
			return c, fmt.Errorf("two kinds are named %s", kind.Name)
		}
		if err := kind.setDefaults(); err != nil {
			return c, fmt.Errorf("kind %s: %w", kind.Name, err)
		}
	}
	return c, nil
}

func (k *Kind) isLocal() bool { return k.Work != nil }

func (k *Kind) setDefaults() error {
	hasProvider := k.Provider.Call != nil || k.Provider.Lookup != nil || k.Provider.KeyLifetime != 0
	if k.isLocal() && (hasProvider || k.FollowUp != nil || k.FollowUpTimeout != 0 || k.MaxAttempts != 0) {
		return errors.New("it has Work, so it is a local job, which takes no Provider, FollowUp, FollowUpTimeout or MaxAttempts")
	}
	k.Concurrency = cmp.Or(k.Concurrency, 10)
	k.Timeout = cmp.Or(k.Timeout, 30*time.Second)
	k.FollowUpTimeout = cmp.Or(k.FollowUpTimeout, 10*time.Second)
	k.MaxBackoff = cmp.Or(k.MaxBackoff, max(10*time.Minute, k.MinBackoff))
	k.MinBackoff = cmp.Or(k.MinBackoff, min(time.Second, k.MaxBackoff))
	k.MaxAttempts = cmp.Or(k.MaxAttempts, 30)
	lifetime := k.Provider.KeyLifetime
	switch {
	case k.Provider.Call == nil && !k.isLocal():
		return errors.New("its Provider.Call is nil; for a local job, set Work in place of Provider and FollowUp")
	case min(k.Concurrency, k.MaxAttempts) < 0 || min(k.Timeout, k.FollowUpTimeout, k.MinBackoff, lifetime) < 0:
		return errors.New("no count or duration may be negative")
	case k.MinBackoff > k.MaxBackoff:
		return fmt.Errorf("MinBackoff %s must not be above MaxBackoff %s", k.MinBackoff, k.MaxBackoff)
	case lifetime != 0 && lifetime <= k.Timeout:
		return fmt.Errorf("KeyLifetime %s must be above Timeout %s, or no repeat could end while the key is honoured", lifetime, k.Timeout)
	}
	return nil
}

// backoff is the wait after an effect's nth attempt.
func (k *Kind) backoff(n int) (wait time.Duration) {
	waits := backoff.ExponentialBackOff{InitialInterval: k.MinBackoff, MaxInterval: k.MaxBackoff, Multiplier: 2, RandomizationFactor: 0.2}
	for range min(n, 64) {
		wait = waits.NextBackOff()
	}
	return wait
}
