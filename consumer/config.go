package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/apply"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// Config is a consumer's settings. Brokers, Group, Topics and Handler are required.
type Config struct {
	Brokers []string
	Group   string
	Topics  []string
	Handler Handler

	// Name is what receipts and positions are stored under. Consumers and inboxes
	// of one name apply an identity once between them. The default is Group.
	// A group keeps one name, and a name may move to a new group. A change that
	// would apply messages again fails with [ErrNewName] or [ErrGroupBound].
	Name string
	// Schema holds oncepost's tables. The default is "oncepost".
	Schema string

	// Identity finds the message ID. The default is [CloudEvents], which is what
	// oncepost's relay writes. A record with no ID is quarantined.
	Identity Field
	// Tenant finds the tenant, within which IDs are unique. By default it is "default".
	Tenant Field
	// TopicsShareIDs says that an ID means the same message on all of Topics, as
	// when one mirrors another. Otherwise an ID that was applied from one topic
	// is a conflict on the next, unless the identity is a CloudEvent's.
	TopicsShareIDs bool
	// Fingerprint returns the bytes that a repeat must match. By default they
	// come from the decoded value's Fingerprint() []byte method if it has one, and
	// else from the record's key and data, with JSON compared by its meaning.
	// Changing it turns repeats of stored messages into conflicts.
	Fingerprint func(*kgo.Record) ([]byte, error)
	// Retention is how long receipts last. It is recorded for every pruner of
	// this Name. Zero keeps what is recorded, which is 30 days at first.
	Retention time.Duration
	// Start is where to begin on a topic that this Name is started on for the
	// first time, unless the group has committed offsets. The default is the
	// earliest record.
	Start Start

	// Timeout bounds one call of the handler or of a lookup, and the decoding of one record. The default is 15 s.
	Timeout time.Duration
	// MaxAttempts is how often a failing message is tried by itself before it
	// goes to quarantine. The default is 5.
	MaxAttempts int
	// RetryDelay is the wait after the first attempt. It doubles each time, up to
	// a minute, and the partition waits too. The default is 100 ms.
	RetryDelay time.Duration
	// RetryInterval is the first wait before a message in quarantine is tried
	// again, unless its error was [Permanent]. Later waits grow by half, up to
	// 15 minutes, and other keys flow meanwhile. The default is 15 s.
	RetryInterval time.Duration
	// RetryPeriod is how long after its first failure a message is still tried
	// again. Then it waits for an operator. The default is 3 days.
	RetryPeriod time.Duration
	// MaxFailures is how many records in a row may fail, decoding included,
	// before their partition pauses. It then tries one message every
	// RetryInterval, and goes on when one succeeds. The default is 100.
	MaxFailures int
	// MaxQuarantined and MaxQuarantineBytes bound what one partition keeps in
	// quarantine. At either it pauses. The defaults are 100,000 records and 1 GiB.
	MaxQuarantined     int
	MaxQuarantineBytes int64
	// MaxHeld is how many records may hold their keys or be held before their partition
	// pauses. Postponed messages count here, and towards the bounds above. The default is 10,000.
	MaxHeld int
	// DisableHolding lets later messages of a key pass one that is quarantined or postponed.
	DisableHolding bool
	// HoldFailedOnly lets them pass a record that cannot be decoded or has no ID.
	// A message that the handler failed on or postponed still holds its key.
	HoldFailedOnly bool

	// Isolation is the transactions' level. The default is the database's.
	Isolation pgx.TxIsoLevel
	// Concurrency bounds the open transactions. The default is one less than the pool's size.
	Concurrency int
	// LookupConcurrency bounds the lookups that run at once, over all partitions:
	// see [HandleWithLookup]. The default is 100.
	LookupConcurrency int
	// BatchSize bounds a transaction's messages. The default is 1,000.
	BatchSize int
	// BatchBytes bounds their size, give or take one message. The default is 1 MiB.
	BatchBytes int
	// BatchTime is how long a transaction may go on calling an ordinary handler. The default is 500 ms.
	BatchTime time.Duration
	// MaxRecordBytes bounds one record, decompressed. A larger one pauses its partition
	// until the limit is raised or an operator passes over it. The default is 128 MiB.
	MaxRecordBytes int

	// KafkaOptions set TLS, SASL, timeouts and the like. [New] refuses those that
	// would take offsets or partitions out of the consumer's hands.
	KafkaOptions []kgo.Opt

	// Logger defaults to slog's.
	Logger *slog.Logger
	// MeterProvider and TracerProvider default to recording nothing.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// complete checks the settings and fills in the defaults.
func (c *Config) complete(poolSize int) (err error) {
	if c.Brokers, err = kafka.Brokers(c.Brokers); err != nil {
		return err
	}
	c.Name = cmp.Or(c.Name, c.Group)
	c.Topics = slices.Compact(slices.Sorted(slices.Values(c.Topics)))
	if c.Identity.find == nil {
		c.Identity = CloudEvents()
	}
	if c.Tenant.find == nil {
		c.Tenant = Func(func(*kgo.Record) (string, error) { return identity.DefaultTenant, nil })
	}
	c.Isolation = pgx.TxIsoLevel(strings.ToLower(string(c.Isolation)))
	switch {
	case c.Group == "":
		return errors.New("Group is required") //nolint:staticcheck // a field's name
	case len(c.Topics) == 0 || c.Topics[0] == "":
		return errors.New("Topics needs at least one name, and no empty one") //nolint:staticcheck // a field's name
	case c.Identity.fallback != "":
		return errors.New("Identity cannot have a fallback: it would merge all the messages that lack an ID") //nolint:staticcheck // a field's name
	case c.BatchSize > apply.MaxBatchSize:
		return fmt.Errorf("BatchSize %d is over the limit of %d", c.BatchSize, apply.MaxBatchSize)
	case c.MaxRecordBytes > math.MaxInt32:
		return fmt.Errorf("MaxRecordBytes %d is over Kafka's own limit of %d", c.MaxRecordBytes, math.MaxInt32)
	case !slices.Contains([]pgx.TxIsoLevel{"", pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable}, c.Isolation):
		return fmt.Errorf("the isolation level %q is not read committed, repeatable read or serializable", c.Isolation)
	}
	return errors.Join(
		c.Handler.check(),
		safetext.Check("Name", c.Name, identity.MaxName),
		safetext.Check("Group", c.Group, identity.MaxGroup),
		positive("Retention", &c.Retention, 0),
		positive("Timeout", &c.Timeout, 15*time.Second),
		positive("MaxAttempts", &c.MaxAttempts, 5),
		positive("RetryDelay", &c.RetryDelay, 100*time.Millisecond),
		positive("RetryInterval", &c.RetryInterval, 15*time.Second),
		positive("RetryPeriod", &c.RetryPeriod, 72*time.Hour),
		positive("MaxQuarantined", &c.MaxQuarantined, 100_000),
		positive("MaxQuarantineBytes", &c.MaxQuarantineBytes, 1<<30),
		positive("MaxFailures", &c.MaxFailures, 100),
		positive("MaxHeld", &c.MaxHeld, 10_000),
		positive("Concurrency", &c.Concurrency, max(poolSize-1, 1)),
		positive("LookupConcurrency", &c.LookupConcurrency, 100),
		positive("BatchSize", &c.BatchSize, 1000),
		positive("BatchBytes", &c.BatchBytes, 1<<20),
		positive("BatchTime", &c.BatchTime, 500*time.Millisecond),
		positive("MaxRecordBytes", &c.MaxRecordBytes, kafka.DefaultMaxRecordBytes),
		checkKafkaOptions(c.KafkaOptions),
	)
}

// forApply takes a config that is complete.
func (c *Config) forApply(schema pg.Schema, logger *slog.Logger) apply.Config {
	return apply.Config{
		Name: c.Name, Group: c.Group, Topics: c.Topics, Schema: schema, BatchHandler: c.Handler.isOneBatchHandler(),
		TopicsShareIDs: c.TopicsShareIDs, DisableHolding: c.DisableHolding, HoldFailedOnly: c.HoldFailedOnly,
		MaxAttempts: c.MaxAttempts, MaxFailures: c.MaxFailures, MaxHeld: c.MaxHeld,
		MaxQuarantined: c.MaxQuarantined, MaxQuarantineBytes: c.MaxQuarantineBytes,
		Retry:   positionstore.Schedule{Interval: c.RetryInterval, Period: c.RetryPeriod},
		Timeout: c.Timeout, RetryDelay: c.RetryDelay, BatchTime: c.BatchTime,
		Concurrency: c.Concurrency, BatchSize: c.BatchSize, Isolation: c.Isolation,
		Logger: logger, MeterProvider: c.MeterProvider, TracerProvider: c.TracerProvider,
	}
}

func positive[T int | ~int64](name string, value *T, fallback T) error {
	if *value < 0 {
		return fmt.Errorf("%s %v is negative", name, *value)
	}
	*value = cmp.Or(*value, fallback)
	return nil
}
