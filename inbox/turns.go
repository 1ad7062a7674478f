package inbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/oncepost/oncepost/internal/identity"
)

var errBusy = errors.New("earlier attempts at this identity are still running")

// turns keeps a storm of retries for one identity from filling the pool with
// connections that only wait. It decides nothing: the unique key does.
type turns struct {
	width int

	mu     sync.Mutex
	queues map[identity.Identity]*queue
}

type queue struct {
	running chan struct{}
	callers int
}

// newTurns lets one attempt work and one wait in PostgreSQL, if the pool can spare that.
func newTurns(connections int32) *turns {
	width := 2
	if connections <= 2 {
		width = 1
	}
	return &turns{width: width, queues: map[identity.Identity]*queue{}}
}

func (t *turns) take(ctx context.Context, id identity.Identity, wait time.Duration) (release func(), err error) {
	q := t.join(id)
	select {
	case q.running <- struct{}{}:
		return func() {
			<-q.running
			t.leave(id, q)
		}, nil
	case <-time.After(wait):
		err = fmt.Errorf("%w after %s", errBusy, wait)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	t.leave(id, q)
	return nil, err
}

func (t *turns) join(id identity.Identity) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[id]
	if q == nil {
		q = &queue{running: make(chan struct{}, t.width)}
		t.queues[id] = q
	}
	q.callers++
	return q
}

func (t *turns) leave(id identity.Identity, q *queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.callers--; q.callers == 0 {
		delete(t.queues, id)
	}
}
