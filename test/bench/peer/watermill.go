package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/test/bench/load"
)

type watermillCommand struct {
	Tuned      bool          `help:"Wait for all replicas, partition by key, and speak a current protocol."`
	Queue      bool          `help:"Use the queue schema, which deletes what it has forwarded."`
	Forwarders int           `default:"1" help:"A forwarder sends one event at a time, so more of them share the keys."`
	Poll       time.Duration `help:"Zero is Watermill's default."`
	Batch      int           `help:"Zero is Watermill's default."`
}

func (c *watermillCommand) Run(ctx context.Context, opts *options) error {
	logger := watermill.NewStdLogger(false, false)
	pool, err := opts.pool(ctx, load.Partitions+c.Forwarders)
	if err != nil {
		return err
	}
	defer pool.Close()
	router, err := message.NewRouter(message.RouterConfig{}, logger)
	if err != nil {
		return err
	}
	for n := range c.Forwarders {
		if err := c.addForwarder(ctx, pool, opts.Brokers, outboxName(n), logger); err != nil {
			return err
		}
	}

	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest // or it would skip the backlog
	if c.Tuned {
		config.Version = sarama.V3_6_0_0
	}
	commands, err := kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers: opts.Brokers, ConsumerGroup: opts.Group, Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: config,
	}, logger)
	if err != nil {
		return err
	}
	router.AddConsumerHandler("ledger", opts.Topic, commands, func(m *message.Message) error {
		return applyOnce(m.Context(), pool, m.Payload, func(tx pgx.Tx, key string, value []byte) error {
			return c.enqueue(tx, opts.EventsTopic, key, value)
		})
	})
	if err := opts.announce(); err != nil {
		return err
	}
	return router.Run(ctx)
}

func outboxName(n int) string { return fmt.Sprint("outbox_", n) }

func (c *watermillCommand) adapters() (sql.SchemaAdapter, sql.OffsetsAdapter) {
	if c.Queue {
		return sql.PostgreSQLQueueSchema{SubscribeBatchSize: c.Batch}, sql.PostgreSQLQueueOffsetsAdapter{DeleteOnAck: true}
	}
	return sql.DefaultPostgreSQLSchema{SubscribeBatchSize: c.Batch}, sql.DefaultPostgreSQLOffsetsAdapter{}
}

func (c *watermillCommand) enqueue(tx pgx.Tx, topic, key string, value []byte) error {
	schema, _ := c.adapters()
	publisher, err := sql.NewPublisher(sql.TxFromPgx(tx), sql.PublisherConfig{SchemaAdapter: schema}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	event := message.NewMessage(watermill.NewUUID(), value)
	event.Metadata.Set("key", key)
	outbox := outboxName(int(crc32.ChecksumIEEE([]byte(key))) % c.Forwarders)
	return forwarder.NewPublisher(publisher, forwarder.PublisherConfig{ForwarderTopic: outbox}).Publish(topic, event)
}

func (c *watermillCommand) addForwarder(ctx context.Context, pool *pgxpool.Pool, brokers []string, outbox string, logger watermill.LoggerAdapter) error {
	schema, offsets := c.adapters()
	pending, err := sql.NewSubscriber(sql.BeginnerFromPgx(pool), sql.SubscriberConfig{
		SchemaAdapter: schema, OffsetsAdapter: offsets, PollInterval: c.Poll, InitializeSchema: true,
	}, logger)
	if err != nil {
		return err
	}
	config := kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: kafka.DefaultSaramaSyncPublisherConfig()}
	if c.Tuned {
		config.OverwriteSaramaConfig.Version = sarama.V3_6_0_0
		config.OverwriteSaramaConfig.Producer.RequiredAcks = sarama.WaitForAll
		config.Marshaler = kafka.NewWithPartitioningMarshaler(func(_ string, m *message.Message) (string, error) {
			return m.Metadata.Get("key"), nil
		})
	}
	publisher, err := kafka.NewPublisher(config, logger)
	if err != nil {
		return err
	}
	f, err := forwarder.NewForwarder(pending, publisher, logger, forwarder.Config{ForwarderTopic: outbox})
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- f.Run(ctx) }()
	select {
	case <-f.Running():
		return nil
	case err := <-ended:
		return err
	}
}
