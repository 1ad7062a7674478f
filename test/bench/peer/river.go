package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/twmb/franz-go/pkg/kgo"
)

type riverCommand struct {
	Workers  int           `default:"100" help:"River has no default. This is the number in its README."`
	Poll     time.Duration `help:"Zero is River's default."`
	Cooldown time.Duration `help:"Zero is River's default."`
}

// publishJob does what a timer does: it sends one event.
type publishJob struct {
	ID    string `json:"id"`
	Type  string `json:"type"`
	Topic string `json:"topic"`
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (publishJob) Kind() string { return "publish" }

func (c *riverCommand) Run(ctx context.Context, opts *options) error {
	pool, err := pgxpool.New(ctx, opts.DatabaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	// The jobs share a producer, which batches their events. Lingering would only make them later.
	producer, err := kgo.NewClient(kgo.SeedBrokers(opts.Brokers...), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer producer.Close()

	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[publishJob]) error {
		event := job.Args
		return producer.ProduceSync(ctx, &kgo.Record{
			Topic: event.Topic, Key: []byte(event.Key), Value: []byte(event.Value),
			Headers: []kgo.RecordHeader{{Key: "ce_id", Value: []byte(event.ID)}, {Key: "ce_type", Value: []byte(event.Type)}},
		}).FirstErr()
	}))
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: c.Workers}},
		FetchPollInterval: c.Poll, FetchCooldown: c.Cooldown,
	})
	if err != nil {
		return err
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	if err := opts.announce(); err != nil {
		return err
	}
	<-client.Stopped()
	return nil
}
