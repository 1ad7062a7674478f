package relay

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/safetext"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/internal/telemetry"
)

const (
	defaultLease          = 10 * time.Second
	minLease              = time.Second
	defaultPublishTimeout = 15 * time.Second
	minAnswerTimeout      = 500 * time.Millisecond
)

// Format is how an event's attributes become headers. The key and the value are always sent as they are.
type Format string

const (
	// CloudEvents is the binary mode of CloudEvents 1.0.
	CloudEvents Format = "cloudevents"
	// Debezium puts the event's ID in the header "id", as Debezium's outbox router does.
	Debezium Format = "debezium"
)

// Compression is the codec of the record batches that the relay writes.
type Compression string

// The codecs, by their names in Kafka.
const (
	NoCompression Compression = "none"
	Gzip          Compression = "gzip"
	Snappy        Compression = "snappy"
	LZ4           Compression = "lz4"
	Zstd          Compression = "zstd"
)

// NoArchive is the [Config.ArchiveSize] that turns the archive off and empties it.
const NoArchive = -1

// Config is a relay's settings. Only Brokers is required.
type Config struct {
	// Brokers are Kafka's addresses, as HOST:PORT.
	Brokers []string
	// KafkaOptions add to the client's settings: TLS, SASL, hooks.
	// [New] refuses, by name, an option that would break a guarantee.
	KafkaOptions []kgo.Opt
	// Schema holds oncepost's tables. The default is "oncepost".
	Schema string
	// Format is [CloudEvents] by default.
	Format Format
	// Compression is by default what KafkaOptions set, or else [Snappy].
	Compression Compression
	// Transactional publishes in Kafka transactions, so that a read_committed
	// reader sees no repeats. It is stored with the outbox when this relay becomes
	// active, and later relays follow it until one sets NonTransactional.
	Transactional bool
	// NonTransactional takes the outbox out of transactional mode.
	NonTransactional bool
	// Name is how `oncepost status` shows this relay. The default is the host's name and the process ID.
	Name string
	// Lease is how long after this relay dies a standby takes over: at least a second, and 10 by default.
	Lease time.Duration
	// PublishTimeout is how long Kafka may leave a batch unanswered before the
	// relay starts again from the oldest event. The default is 15 seconds. A partition
	// is held sooner: when its leader is silent for a tenth of this time.
	PublishTimeout time.Duration
	// DeliveryRetention is how long the record of a delivery is kept. It is stored
	// when this relay becomes active. Zero keeps what is stored, at first 7 days.
	DeliveryRetention time.Duration
	// ArchiveSize bounds, in bytes, the archive of delivered events from which
	// `oncepost outbox republish` sends them again. It keeps their content for up to
	// DeliveryRetention. The size is stored when this relay becomes active. Zero
	// keeps what is stored, at first 2 GiB; [NoArchive] turns the archive off.
	ArchiveSize int64

	// Logger is slog's default if nil.
	Logger *slog.Logger
	// MeterProvider and TracerProvider record nothing if nil.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

func (c Config) withDefaults() (Config, error) {
	host, _ := os.Hostname()
	c.Name = cmp.Or(c.Name, fmt.Sprintf("%s/%d", host, os.Getpid()))
	c.Format = cmp.Or(Format(strings.ToLower(strings.TrimSpace(string(c.Format)))), CloudEvents)
	c.Compression = Compression(strings.ToLower(strings.TrimSpace(string(c.Compression))))
	_, knownCodec := codecs[c.Compression]
	c.Lease = cmp.Or(c.Lease, defaultLease)
	c.PublishTimeout = cmp.Or(c.PublishTimeout, defaultPublishTimeout)
	c.Logger = telemetry.Logger(c.Logger)
	var err error
	if c.Brokers, err = kafka.Brokers(c.Brokers); err != nil {
		return c, err
	}
	switch {
	case c.Format != CloudEvents && c.Format != Debezium:
		return c, fmt.Errorf("the Format %q is unknown; use %q or %q", c.Format, CloudEvents, Debezium)
	case c.Compression != "" && !knownCodec:
		return c, fmt.Errorf("the Compression %q is unknown; use none, gzip, snappy, lz4 or zstd", c.Compression)
	case c.Transactional && c.NonTransactional:
		return c, errors.New("set Transactional or NonTransactional, not both")
	case c.Lease < minLease:
		return c, fmt.Errorf("the Lease %s must be at least %s", c.Lease, minLease)
	case c.PublishTimeout < 0:
		return c, fmt.Errorf("the PublishTimeout %s is negative", c.PublishTimeout)
	case c.DeliveryRetention < 0:
		return c, fmt.Errorf("the DeliveryRetention %s is negative", c.DeliveryRetention)
	case c.ArchiveSize < NoArchive:
		return c, fmt.Errorf("the ArchiveSize %d is negative; to turn the archive off, use NoArchive", c.ArchiveSize)
	}
	if err := safetext.Check("the Name", c.Name, identity.MaxName); err != nil {
		return c, err
	}
	return c, c.checkKafkaOptions()
}

// answerTimeout is how long a broker may take over a trivial request before it counts as silent.
func (c Config) answerTimeout() time.Duration { return max(c.PublishTimeout/10, minAnswerTimeout) }

// archiveSize is the size to store, or nil to keep the stored one.
func (c Config) archiveSize() *int64 {
	if c.ArchiveSize == 0 {
		return nil
	}
	return new(max(c.ArchiveSize, 0))
}

// sharedSettings are those that this relay stores with the outbox when it becomes active.
func (c Config) sharedSettings() outboxstore.Settings {
	settings := outboxstore.Settings{DeliveryRetention: c.DeliveryRetention}
	if c.Transactional || c.NonTransactional {
		settings.Transactional = &c.Transactional
	}
	return settings
}
