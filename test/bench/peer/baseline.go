package main

import (
	"context"
	"hash/crc32"
	"sync"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// The baseline spreads keys over lanes, so it is not bound to a lane for each
// partition. No lane waits for another, or for an offset commit.
type baselineCommand struct {
	Concurrency int `default:"8"`
}

type poll struct {
	records []*kgo.Record
	pending sync.WaitGroup
}

type job struct {
	record *kgo.Record
	poll   *poll
}

func (c *baselineCommand) Run(ctx context.Context, opts *options) error {
	pool, err := opts.pool(ctx, c.Concurrency)
	if err != nil {
		return err
	}
	defer pool.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(opts.Brokers...), kgo.ConsumerGroup(opts.Group), kgo.ConsumeTopics(opts.Topic),
		kgo.AutoCommitMarks(), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := opts.announce(); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	lanes, polls := make([]chan job, c.Concurrency), make(chan *poll, 64)
	for i := range lanes {
		lanes[i] = make(chan job, 256)
		group.Go(func() error { return runLane(ctx, pool, opts.EventsTopic, lanes[i]) })
	}
	go func() {
		for p := range polls {
			p.pending.Wait()
			client.MarkCommitRecords(p.records...)
		}
	}()
	group.Go(func() error { return dispatch(ctx, client, lanes, polls) })
	return unlessStopped(group.Wait())
}

func dispatch(ctx context.Context, client *kgo.Client, lanes []chan job, polls chan<- *poll) error {
	for {
		fetches := client.PollRecords(ctx, 500)
		if err := fetches.Err(); err != nil {
			return err
		}
		p := &poll{records: fetches.Records()}
		p.pending.Add(len(p.records))
		for _, record := range p.records {
			select {
			case lanes[int(crc32.ChecksumIEEE(record.Key))%len(lanes)] <- job{record, p}:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		select {
		case polls <- p:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func runLane(ctx context.Context, pool *pgxpool.Pool, topic string, jobs <-chan job) error {
	emit := func(tx pgx.Tx, key string, event []byte) error {
		_, err := tx.Exec(ctx, `insert into peer.outbox (id, topic, key, value) values ($1, $2, $3, $4)`, uuid.NewString(), topic, key, event)
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case j := <-jobs:
			if err := applyOnce(ctx, pool, j.record.Value, emit); err != nil {
				return err
			}
			j.poll.pending.Done()
		}
	}
}
