// Package backend gives the console its [admin.Admin], with Kafka only while Kafka answers.
package backend

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// A probe's result is used for this long.
	probeLifetime = time.Second
	probeTimeout  = 5 * time.Second
	// A request waits this long for a probe, and only briefly if the last one failed.
	patience, patienceWhenDown = 2 * time.Second, 250 * time.Millisecond
)

var errSlow = kafka.Unanswered(context.DeadlineExceeded)

// Backend is one installation. It is safe for concurrent use.
type Backend struct {
	Pool   *pgxpool.Pool
	Schema pg.Schema
	// Admin asks only PostgreSQL.
	Admin *admin.Admin

	brokers   *kgo.Client // nil without Kafka
	withKafka *admin.Admin

	mu       sync.Mutex
	probing  chan struct{} // closed when the probe under way ends, or nil
	probedAt time.Time
	failure  error
}

// New does no I/O. The client may be nil.
func New(pool *pgxpool.Pool, schema pg.Schema, brokers *kgo.Client) *Backend {
	return &Backend{Pool: pool, Schema: schema, Admin: admin.New(pool, schema, nil), brokers: brokers, withKafka: admin.New(pool, schema, brokers)}
}

// HasKafka reports whether any brokers are set.
func (b *Backend) HasKafka() bool { return b.brokers != nil }

// WithKafka returns an admin that also asks the brokers, if any are set. While they are down it returns
// [Backend.Admin] and the cause, so that no page waits for a timeout that the last one has already seen.
func (b *Backend) WithKafka(ctx context.Context) (*admin.Admin, error) {
	if !b.HasKafka() {
		return b.Admin, nil
	}
	if err := b.reachKafka(ctx); err != nil {
		return b.Admin, err
	}
	return b.withKafka, nil
}

func (b *Backend) reachKafka(ctx context.Context) error {
	b.mu.Lock()
	if time.Since(b.probedAt) < probeLifetime {
		defer b.mu.Unlock()
		return b.failure
	}
	if b.probing == nil {
		b.probing = make(chan struct{})
		go b.probe(context.WithoutCancel(ctx))
	}
	probing, wait := b.probing, patience
	if b.failure != nil {
		wait = patienceWhenDown
	}
	b.mu.Unlock()

	select {
	case <-probing:
	case <-time.After(wait):
	case <-ctx.Done():
		return ctx.Err()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.probing == probing && b.failure == nil {
		b.failure = errSlow
	}
	return b.failure
}

func (b *Backend) probe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := kafka.Ping(ctx, b.brokers)
	if err != nil {
		err = kafka.Unanswered(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.probing)
	b.probing, b.probedAt, b.failure = nil, time.Now(), err
}
