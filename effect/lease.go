package effect

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
)

var errLeaseLost = errors.New("the lease was lost")

// lease is the runner's local copy of its lease on an effect. It counts from before
// the claim or renewal was sent, so it ends no later than the one in the database.
type lease struct {
	token uuid.UUID
	// ctx ends with the lease.
	ctx    context.Context
	cancel context.CancelCauseFunc
	expiry *time.Timer

	mu    sync.Mutex
	until time.Time
}

func newLease(ctx context.Context, token uuid.UUID, until time.Time) *lease {
	l := &lease{token: token, until: until}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.expiry = time.AfterFunc(time.Until(until), l.end)
	return l
}

func (l *lease) extend(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until = until
	l.expiry.Reset(time.Until(until))
}

func (l *lease) end() { l.cancel(errLeaseLost) }

// err reports whether the lease has ended. It reads the clock itself, because after
// the process was frozen, this goroutine can run before the expiry timer fires.
func (l *lease) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.until) {
		l.end()
	}
	return context.Cause(l.ctx)
}

// leases are those of the attempts under way, by key.
type leases struct {
	mu   sync.Mutex
	held map[string]*lease
}

func (ls *leases) add(key string, l *lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.held[key] = l
}

func (ls *leases) drop(key string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.held[key].expiry.Stop()
	ls.held[key].end()
	delete(ls.held, key)
}

func (ls *leases) list() (keys []string, byKey map[string]*lease) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for key := range ls.held {
		keys = append(keys, key)
	}
	return keys, maps.Clone(ls.held)
}

// renewLeases extends all leases in one statement, three times in each lease's duration.
func (r *Runner) renewLeases(ctx context.Context) {
	waiting := r.database.Waiter()
	for outage.Sleep(ctx, r.config.Lease/3) == nil {
		for err := r.renew(ctx); err != nil; err = r.renew(ctx) {
			if waiting.Wait(ctx, err) != nil {
				return
			}
		}
		waiting.Succeeded()
	}
}

func (r *Runner) renew(ctx context.Context) error {
	keys, byKey := r.leases.list()
	if len(keys) == 0 {
		return nil
	}
	tokens := make([]uuid.UUID, len(keys))
	for i, key := range keys {
		tokens[i] = byKey[key].token
	}
	// A renewal that meets a silent connection must leave time for another before the leases end.
	return pg.Bounded(ctx, r.pool, min(max(r.config.Lease/5, time.Second), pg.Timeout), func(ctx context.Context) error {
		until := time.Now().Add(r.config.Lease)
		held, err := r.store.Renew(ctx, r.pool, keys, tokens, r.config.Lease)
		if err != nil {
			return err
		}
		for key, l := range byKey {
			if renewed, ours := held[key]; renewed {
				l.extend(until)
			} else if !ours {
				l.end()
			}
		}
		return nil
	})
}
