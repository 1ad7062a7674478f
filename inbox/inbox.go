package inbox

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/fingerprint"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/readiness"
	"github.com/oncepost/oncepost/internal/safetext"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/internal/txn"
)

// ErrInvalid marks an identity or a result that cannot be stored.
var ErrInvalid = errors.New("inbox: invalid operation")

var errNoPool = errors.New("inbox: New was given no pool, so only Claim and ClaimSQL work")

// Config is an inbox's settings. Only Consumer is required.
type Config struct {
	// Consumer names the set of receipts, in up to 255 bytes. Another name is
	// another set; "oncepost consumer rename" moves a set to a new name.
	Consumer string
	// Schema holds oncepost's tables. The default is "oncepost".
	Schema string
	// Retention is how long an identity is honoured; [Inbox.Run] and [Inbox.Do]
	// record it for every pruner. Zero keeps what is recorded, which is 30 days at first.
	Retention time.Duration

	// Timeout bounds each run of the function given to [Inbox.Do]. The default is 30s.
	Timeout time.Duration
	// Wait is how long Do waits for a connection, for another attempt at the
	// same identity, for a lock, or for the database to come back. It must be
	// below Timeout. The default is 5s, or half of Timeout if that is less.
	Wait time.Duration
	// Isolation is the level of Do's transactions. The default is the database's.
	Isolation pgx.TxIsoLevel

	// Logger defaults to slog's. The providers default to recording nothing.
	Logger         *slog.Logger
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

func (c *Config) applyDefaults() error {
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.Wait = cmp.Or(c.Wait, min(5*time.Second, c.Timeout/2))
	c.Logger = telemetry.Logger(c.Logger)
	switch {
	case min(c.Retention, c.Timeout, c.Wait) < 0:
		return fmt.Errorf("none of Retention %s, Timeout %s and Wait %s may be negative", c.Retention, c.Timeout, c.Wait)
	case c.Wait >= c.Timeout:
		return fmt.Errorf("the Wait of %s must be below the Timeout of %s", c.Wait, c.Timeout)
	case !slices.Contains([]pgx.TxIsoLevel{"", pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable}, c.Isolation):
		return fmt.Errorf("the Isolation %q is not pgx.ReadCommitted, pgx.RepeatableRead or pgx.Serializable", c.Isolation)
	}
	return safetext.Check("Consumer", c.Consumer, identity.MaxName)
}

// healthSource makes an Inbox a health.Part.
type healthSource = readiness.Source

// Inbox is one consumer's receipts. It is safe for concurrent use.
type Inbox struct {
	healthSource
	pool        *pgxpool.Pool
	config      Config
	schema      pg.Schema
	receipts    *inboxstore.Single
	limiter     *attemptLimiter
	instruments *instruments
	profile     txn.Profile

	retentionRecorded atomic.Bool
}

// New checks the settings. It does not use the database. The pool must lead to
// the primary; it may be nil if you only claim in transactions of your own.
func New(pool *pgxpool.Pool, config Config) (*Inbox, error) {
	schema, err := pg.ParseSchema(config.Schema)
	if err = cmp.Or(err, config.applyDefaults()); err != nil {
		return nil, fmt.Errorf("inbox: %w", err)
	}
	instruments, err := newInstruments(config)
	if err != nil {
		return nil, fmt.Errorf("inbox: %w", err)
	}
	b := &Inbox{pool: pool, config: config, schema: schema, receipts: inboxstore.NewSingle(schema), instruments: instruments}
	b.healthSource = readiness.NewSource(readiness.Subject{Name: "inbox " + config.Consumer, Pool: pool, Schema: schema})
	if pool != nil {
		b.limiter = newAttemptLimiter(pool.Config().MaxConns)
	}
	return b, nil
}

// Identity names an operation. Each part is UTF-8 text with no NUL.
type Identity struct {
	// Tenant keeps one customer's IDs apart from another's, in up to 255 bytes.
	// Empty means "default".
	Tenant string
	// ID is the message ID or idempotency key, 1 to 1,024 bytes.
	ID string
	// Source is empty unless the operation is a CloudEvent, whose ID is unique
	// only within its source.
	Source string
}

func (b *Inbox) fullIdentity(id Identity) (identity.Identity, error) {
	full := identity.Identity{
		Consumer: b.config.Consumer, Tenant: cmp.Or(id.Tenant, identity.DefaultTenant), Source: id.Source, MessageID: id.ID,
	}
	if err := full.Check(); err != nil {
		return full, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return full, nil
}

// Result is what an operation's repeats are told.
type Result struct {
	// Value is up to 1 MiB in any format. Nil and empty stay distinct.
	Value []byte
	// Refused means that the business said no. A refusal commits, with whatever
	// was written, and is final for its identity.
	Refused bool
	// Repeat means that an earlier attempt made this result. The inbox sets it
	// on what it replays. Set it yourself if a record of yours, one that outlives
	// receipts, shows that the work was already done.
	Repeat bool
	// Erased means that an operator has erased the stored result, so Value is nil.
	// The operation is not run again. Only the inbox sets it.
	Erased bool
}

func (r Result) check() error {
	if len(r.Value) > inboxstore.MaxResult {
		return fmt.Errorf("%w: the result is over the limit of %d bytes; store it in a table and return its key", ErrInvalid, inboxstore.MaxResult)
	}
	return nil
}

func replayedResult(stored inboxstore.Stored) Result {
	return Result{Value: stored.Result, Refused: stored.Refused, Repeat: true, Erased: stored.Erased}
}

// JSONFingerprint gives equal bytes for JSON texts that mean the same, whatever
// their spacing, order of members, escapes and spelling of numbers (30, 30.0,
// 3e1), which it compares exactly. Members whose names differ only in case keep
// their order, since Go's decoder takes the last of them.
//
// With fields, only the top-level members of those names count, in any case and
// with any dashes or underscores. A path such as "card.number" counts all of
// "card". If the text has none of the fields, all of it counts.
//
// Duplicate names, invalid UTF-8 and nesting past 64 levels are errors.
func JSONFingerprint(value []byte, fields ...string) ([]byte, error) {
	decoded, exact, err := fingerprint.Decoded(value, fields...)
	return fingerprint.Join(decoded, exact), err
}
