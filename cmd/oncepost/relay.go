package main

import (
	"context"
	"time"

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
	DeliveryRetention time.Duration `env:"ONCEPOST_DELIVERY_RETENTION" placeholder:"DURATION" help:"How long inspect can tell where an event went (default: as stored, at first 168h)."`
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
			Lease: c.Lease, PublishTimeout: c.PublishTimeout, DeliveryRetention: c.DeliveryRetention,
			Logger: service.Logger, MeterProvider: service.MeterProvider, TracerProvider: service.TracerProvider,
		})
		if err != nil {
			return err
		}
		return r.Run(ctx)
	})
}
