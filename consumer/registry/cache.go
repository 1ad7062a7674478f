package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	maxCachedSchemas = 1000
	maxCachedBytes   = 32 << 20 // of the schemas' text
	// An ID that the registry lacks is not asked for again this soon, so a batch of its records costs one request.
	askAgainAfter = time.Second
	// postponeFor is how long a message with such an ID waits between tries.
	postponeFor = 5 * time.Second
)

// cache keeps what the registry said of each ID. A schema never changes, so it needs no expiry.
type cache struct {
	loads singleflight.Group

	mu    sync.RWMutex
	found map[schemaID]cached
	bytes int
	// missing is apart from found, so that records with made-up IDs cannot push out the real schemas.
	missing map[schemaID]cached
}

// cached has either a schema, or the reason that there is none.
type cached struct {
	schema schema
	err    error
	bytes  int
	at     time.Time
}

// schema returns the schema that has the ID.
func (c *Client) schema(ctx context.Context, id schemaID) (schema, error) {
	entry, known := c.cache.get(id)
	if !known {
		// Others may be waiting for this load, so it does not end with ctx. Config.Timeout bounds its requests.
		loaded := c.cache.loads.DoChan(id.String(), func() (any, error) { return c.load(context.Background(), id), nil })
		select {
		case result := <-loaded:
			entry = result.Val.(cached)
		case <-ctx.Done():
			return nil, consumer.Transient(fmt.Errorf("wait for %s from the registry at %s: %w", id, c.address, ctx.Err()))
		}
	}
	if isNotFound(entry.err) {
		return nil, consumer.Postpone(postponeFor, fmt.Errorf("%w; it may be lagging, or the producer may use another registry or context", entry.err))
	}
	return entry.schema, entry.err
}

func (c *Client) load(ctx context.Context, id schemaID) cached {
	if entry, known := c.cache.get(id); known { // another load ended just before this one began
		return entry
	}
	var entry cached
	entry.err = txn.Protect(func() error {
		text, err := c.fetch(ctx, id)
		if err != nil {
			return err
		}
		entry.bytes = text.bytes
		if entry.schema, err = text.parse(ctx); err != nil {
			return fmt.Errorf("%s cannot be used: %w", id, err)
		}
		return nil
	})
	if pg.FaultOf(entry.err) == pg.Message {
		c.cache.put(id, entry)
	}
	return entry
}

func isNotFound(err error) bool {
	_, is := errors.AsType[notFoundError](err)
	return is
}

func (c *cache) get(id schemaID) (cached, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if entry, known := c.found[id]; known {
		return entry, true
	}
	entry, known := c.missing[id]
	return entry, known && time.Since(entry.at) < askAgainAfter
}

func (c *cache) put(id schemaID, entry cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.found == nil {
		c.found, c.missing = map[schemaID]cached{}, map[schemaID]cached{}
	}
	if isNotFound(entry.err) {
		if len(c.missing) >= maxCachedSchemas {
			clear(c.missing)
		}
		entry.at = time.Now()
		c.missing[id] = entry
		return
	}
	// Evicting in the map's random order spares each read a write lock.
	for other, old := range c.found {
		if len(c.found) < maxCachedSchemas && c.bytes+entry.bytes <= maxCachedBytes {
			break
		}
		delete(c.found, other)
		c.bytes -= old.bytes
	}
	c.found[id] = entry
	c.bytes += entry.bytes
}
