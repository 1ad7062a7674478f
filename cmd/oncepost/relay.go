package main

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/relay"
)

type relayCommand struct {
	cli.ServiceFlags
	Format            string        `env:"ONCEPOST_FORMAT" default:"cloudevents" help:"The events' headers: cloudevents or debezium."`
	Compression       string        `env:"ONCEPOST_COMPRESSION" default:"snappy" help:"The codec of the record batches: none, gzip, snappy, lz4 or zstd."`
	Transactional     *bool         `env:"ONCEPOST_TRANSACTIONAL" negatable:"" help:"Publish in Kafka transactions, so that read_committed readers see no repeats (default: as stored, at first off)."`
	Name              string        `env:"ONCEPOST_NAME" help:"How status shows this relay (default: HOST/PID)."`
	Lease             time.Duration `env:"ONCEPOST_LEASE" default:"10s" help:"How long after this relay dies a standby takes over."`
	PublishTimeout    time.Duration `env:"ONCEPOST_PUBLISH_TIMEOUT" default:"15s" help:"How long Kafka may leave a batch unanswered before it is sent again."`
	DeliveryRetention time.Duration `env:"ONCEPOST_DELIVERY_RETENTION" placeholder:"DURATION" help:"How long to keep where an event went, and its copy in the archive (default: as stored, at first 168h)."`
	ArchiveSize       archiveSize   `env:"ONCEPOST_ARCHIVE_SIZE" placeholder:"SIZE" help:"The most to keep of delivered events, for outbox republish, such as 500MB or 20GiB; 0 turns the archive off (default: as stored, at first 2GiB)."`
}

// archiveSize is a [relay.Config.ArchiveSize].
type archiveSize int64

func (s *archiveSize) UnmarshalText(written []byte) error {
	text := strings.TrimSpace(string(written))
	if text == "" {
		return nil
	}
	// The parser drops a comma, which would make 15 of 1,5.
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64/2 || strings.Contains(text, ",") || size == 0 && strings.ContainsAny(text, "123456789") {
		return fmt.Errorf("%q is not a size; write one as 500MB, 1.5GiB or a number of bytes, or 0 to turn the archive off", text)
	}
	if *s = archiveSize(size); size == 0 {
		*s = relay.NoArchive
	}
	return nil
}

func (relayCommand) Help() string {
	return "Run as many as you like: one is active and the others stand by. An event that Kafka refuses holds " +
		"only its own topic and key, and a partition that takes no writes only its own events; see oncepost outbox list."
}

func (c *relayCommand) Run(ctx context.Context, app *cli.App) error {
	return c.Serve(ctx, app, cli.NeedsDatabaseAndKafka, func(ctx context.Context, service *cli.Service) error {
		r, err := relay.New(service.Pool, relay.Config{
			Brokers: service.Brokers, KafkaOptions: service.KafkaOptions, Schema: service.Schema,
			Format: relay.Format(c.Format), Compression: relay.Compression(c.Compression), Name: c.Name,
			Transactional: c.Transactional != nil && *c.Transactional, NonTransactional: c.Transactional != nil && !*c.Transactional,
			Lease: c.Lease, PublishTimeout: c.PublishTimeout, DeliveryRetention: c.DeliveryRetention, ArchiveSize: int64(c.ArchiveSize),
			Logger: service.Logger, MeterProvider: service.MeterProvider, TracerProvider: service.TracerProvider,
		})
		if err != nil {
			return err
		}
		return r.Run(ctx)
	})
}
