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

// attemptLimiter bounds how many calls with one identity use the database at once.
// Without it, many retries of one request would fill the pool with connections that
// only wait for the first. It plays no part in finding duplicates: the unique key does.
type attemptLimiter struct {
	perIdentity int

	mu         sync.Mutex
	semaphores map[identity.Identity]*semaphore
}

type semaphore struct {
	running chan struct{}
	// users counts the calls that run or wait. The last to leave removes the semaphore.
	users int
}

// newAttemptLimiter lets one attempt work and one wait in PostgreSQL, if the pool can spare that.
func newAttemptLimiter(connections int32) *attemptLimiter {
	perIdentity := 2
	if connections <= 2 {
		perIdentity = 1
	}
	return &attemptLimiter{perIdentity: perIdentity, semaphores: map[identity.Identity]*semaphore{}}
}

func (l *attemptLimiter) acquire(ctx context.Context, id identity.Identity, wait time.Duration) (release func(), err error) {
	s := l.join(id)
	select {
	case s.running <- struct{}{}:
		return func() {
			<-s.running
			l.leave(id, s)
		}, nil
	case <-time.After(wait):
		err = fmt.Errorf("%w after %s", errBusy, wait)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	l.leave(id, s)
	return nil, err
}

func (l *attemptLimiter) join(id identity.Identity) *semaphore {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.semaphores[id]
	if s == nil {
		s = &semaphore{running: make(chan struct{}, l.perIdentity)}
		l.semaphores[id] = s
	}
	s.users++
	return s
}

func (l *attemptLimiter) leave(id identity.Identity, s *semaphore) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.users--; s.users == 0 {
		delete(l.semaphores, id)
	}
}
