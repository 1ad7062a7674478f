// Package outage waits for a server to come back, and says so in a few log
// lines however many goroutines are waiting and for however long.
package outage

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/oncepost/oncepost/internal/safetext"
)

const logInterval = 30 * time.Second

// Log reports the outages of one thing. It is safe for concurrent use.
type Log struct {
	logger *slog.Logger

	mu       sync.Mutex
	reported time.Time
	down     bool // the last line logged was a failure
}

// NewLog names what is waited for, such as "PostgreSQL".
func NewLog(logger *slog.Logger, what string) *Log {
	return &Log{logger: logger.With("waiting_for", what)}
}

// Failed logs err, unless a failure was logged within logInterval.
func (l *Log) Failed(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.reported) >= logInterval {
		l.reported, l.down = time.Now(), true
		l.logger.Warn("waiting to retry", "error", safetext.Error(err))
	}
}

// Succeeded logs the end of an outage that was reported.
func (l *Log) Succeeded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		l.down = false
		l.logger.Info("working again")
	}
}

// Waiter paces one goroutine's retries.
type Waiter struct {
	log     *Log
	delays  *backoff.ExponentialBackOff
	waiting bool
}

// Waiter returns a waiter whose delays start at 50 ms and double up to about 2 s.
func (l *Log) Waiter() *Waiter {
	return &Waiter{log: l, delays: &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: 2 * time.Second,
	}}
}

// Wait reports cause and sleeps. It fails only when ctx ends.
func (w *Waiter) Wait(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	w.waiting = true
	w.log.Failed(cause)
	return Sleep(ctx, w.delays.NextBackOff())
}

// Until repeats try until it succeeds. It fails only when ctx ends.
func (w *Waiter) Until(ctx context.Context, try func() error) error {
	for {
		cause := try()
		if cause == nil {
			w.Succeeded()
			return nil
		}
		if err := w.Wait(ctx, cause); err != nil {
			return err
		}
	}
}

// Succeeded ends this goroutine's wait, if it had one.
func (w *Waiter) Succeeded() {
	if w.waiting {
		w.waiting = false
		w.delays.Reset()
		w.log.Succeeded()
	}
}

// Sleep returns early, with an error, when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
