package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/cli"
)

type workerCommand struct {
	cli.ServiceFlags
	BooksFlags
	PayoutFlags `group:"Payouts"`

	Topic     string    `default:"ledger.commands" help:"The topic of commands."`
	Group     string    `default:"ledger" help:"The Kafka consumer group."`
	MessageID messageID `name:"message-id" default:"json:message_id" placeholder:"SOURCE" help:"Where identity comes from: json:FIELD, header:NAME or cloudevents (default: ${default})."`
	Start     start     `default:"earliest" help:"Where a new consumer begins: earliest, latest or an RFC 3339 time."`

	BatchSize          int           `default:"1000" help:"The most commands in a transaction."`
	MaxRecordBytes     int           `default:"134217728" help:"The largest record, decompressed. A larger one pauses its partition."`
	Concurrency        int           `placeholder:"N" help:"The most open transactions (default: one less than the pool's size)."`
	HandlerTimeout     time.Duration `default:"15s" help:"How long a batch's handler may take."`
	MaxAttempts        int           `default:"5" help:"Attempts at a failing command before it is quarantined."`
	MaxFailures        int           `default:"100" help:"Failures in a row that pause a partition."`
	RetryInterval      time.Duration `default:"15s" help:"The first wait before a quarantined command is tried again."`
	RetryPeriod        time.Duration `default:"72h" help:"How long such retries go on."`
	MaxQuarantined     int           `default:"100000" help:"Records in a partition's quarantine that pause it."`
	MaxQuarantineBytes int64         `default:"1073741824" help:"Bytes in a partition's quarantine that pause it."`
	SessionTimeout     time.Duration `default:"9s" help:"How long a silent worker keeps its partitions."`
}

func (c *workerCommand) Run(ctx context.Context, app *cli.App) error {
	return c.Serve(ctx, app, cli.NeedsDatabaseAndKafka, func(ctx context.Context, service *cli.Service) error {
		ledger, err := c.books(ctx, service)
		if err != nil {
			return err
		}
		worker, err := consumer.New(service.Pool, consumer.Config{
			Brokers: service.Brokers, Group: c.Group, Topics: []string{c.Topic}, Name: c.Consumer, Schema: service.Schema,
			Handler: ledger.Handler(), Identity: c.MessageID.field, Tenant: consumer.JSONField("tenant").Or("default"),
			// The ledger's contract: a command that cannot be decoded holds back no other.
			HoldFailedOnly: true,

			Start: c.Start.at, Retention: c.Retention, Isolation: pgx.TxIsoLevel(c.Isolation), Timeout: c.HandlerTimeout,
			BatchSize: c.BatchSize, Concurrency: c.Concurrency, MaxAttempts: c.MaxAttempts, MaxFailures: c.MaxFailures,
			MaxRecordBytes: c.MaxRecordBytes,
			RetryInterval:  c.RetryInterval, RetryPeriod: c.RetryPeriod, MaxQuarantined: c.MaxQuarantined, MaxQuarantineBytes: c.MaxQuarantineBytes,
			KafkaOptions: append(service.KafkaOptions,
				kgo.SessionTimeout(c.SessionTimeout), kgo.HeartbeatInterval(min(time.Second, c.SessionTimeout/4))),
			Logger: service.Logger, MeterProvider: service.MeterProvider, TracerProvider: service.TracerProvider,
		})
		if err != nil {
			return err
		}
		service.Watch(worker)
		if c.ProviderURL == "" {
			return worker.Run(ctx)
		}
		both, ctx := errgroup.WithContext(ctx)
		both.Go(func() error { return worker.Run(ctx) })
		both.Go(func() error {
			retention := c.receiptRetention(ctx, app, service)
			if ctx.Err() != nil {
				return nil
			}
			payouts, err := c.runner(service, ledger, retention)
			if err != nil {
				return err
			}
			service.Watch(payouts)
			return payouts.Run(ctx)
		})
		return both.Wait()
	})
}

type messageID struct{ field consumer.Field }

func (m *messageID) UnmarshalText(text []byte) error {
	kind, name, _ := strings.Cut(string(text), ":")
	switch kind, name := strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(name); {
	case kind == "json" && name != "":
		m.field = consumer.JSONField(name)
	case kind == "header" && name != "":
		m.field = consumer.Header(name)
	case kind == "cloudevents" && name == "":
		m.field = consumer.CloudEvents()
	default:
		return fmt.Errorf("%q is not json:FIELD, header:NAME or cloudevents", text)
	}
	return nil
}

type start struct{ at consumer.Start }

func (s *start) UnmarshalText(text []byte) error {
	switch word := strings.ToUpper(strings.TrimSpace(string(text))); word {
	case "EARLIEST":
	case "LATEST":
		s.at = consumer.StartAtLatest()
	default:
		t, err := time.Parse(time.RFC3339, word)
		if err != nil {
			return fmt.Errorf("%q is not earliest, latest or a time such as 2026-01-31T09:00:00Z", text)
		}
		s.at = consumer.StartAt(t)
	}
	return nil
}
