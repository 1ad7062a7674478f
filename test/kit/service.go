package kit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/outage"
)

const (
	// clientTries is how often a client sends a request that gets no final answer.
	clientTries = 5
	clientDelay = 10 * time.Millisecond
	// overlapLimit bounds the wait of a commit for a concurrent repeat, which a lock of the user's may be holding up.
	overlapLimit = time.Second
)

// service runs the user's request handlers, on a pool of their own so that only their statements are counted.
type service struct {
	faulty *faultyPool
	// build and instance are nil if there are only operations.
	build    func(*pgxpool.Pool) (http.Handler, error)
	instance http.Handler
}

func (k *Kit) openService() (*service, error) {
	if k.service == nil {
		config := k.pool.Config()
		config.MaxConns *= 2 // it serves two replicas
		faulty, err := newFaultyPool(k.t, config, everyStatement)
		if err != nil {
			return nil, err
		}
		k.service = &service{faulty: faulty}
	}
	return k.service, nil
}

func (s *service) newInstance() (http.Handler, error) {
	if s.build == nil {
		return nil, nil
	}
	instance, err := s.build(s.faulty.pool)
	if err == nil && instance == nil {
		err = errors.New("the handler is nil")
	}
	if err != nil {
		return nil, fmt.Errorf("build the service: %w", err)
	}
	return instance, nil
}

func (s *service) restart() (err error) {
	s.faulty.cutter.down.Store(false)
	s.instance, err = s.newInstance()
	return err
}

// crash takes the database from the try under way. A goroutine cannot be killed, so
// that goes on to its end, but its answer is dropped and the service is built anew.
func (s *service) crash() { s.faulty.cutter.down.Store(true) }

// client is how a request is sent, and sent again.
type client func(*service, context.Context, call) (reply, error)

func (s *service) send(ctx context.Context, c call) (reply, error) {
	trying, interrupt := context.WithCancel(ctx)
	defer interrupt()
	// After a crash the context ends at the next statement. Any sooner would keep the last COMMIT from being sent.
	trying = watching(trying, func([]string) {
		if s.faulty.cutter.down.Load() {
			interrupt()
		}
	})
	return c(trying, s.instance), context.Cause(ctx)
}

// sendUntilAnswered retries as a good client does.
func (s *service) sendUntilAnswered(ctx context.Context, c call) (reply, error) {
	for try := 1; ; try++ {
		got, err := s.send(ctx, c)
		switch {
		case err != nil:
			return nil, err
		case s.faulty.cutter.down.Load():
			err = s.restart()
		case !got.invitesRetry():
			return got, nil
		case try >= clientTries:
			err = violation{fmt.Errorf("it had no final answer after %d tries; the last got %s", try, got.outcome())}
		default:
			err = outage.Sleep(ctx, clientDelay)
		}
		if err != nil {
			return nil, err
		}
	}
}

// sendAgain is a client whose answer was lost.
func (s *service) sendAgain(ctx context.Context, c call) (reply, error) {
	first, err := s.sendUntilAnswered(ctx, c)
	if err != nil {
		return nil, err
	}
	return s.repeat(ctx, c, first)
}

func (s *service) sendAgainAfterRestart(ctx context.Context, c call) (reply, error) {
	first, err := s.sendUntilAnswered(ctx, c)
	if err == nil {
		err = s.restart()
	}
	if err != nil {
		return nil, err
	}
	return s.repeat(ctx, c, first)
}

func (s *service) repeat(ctx context.Context, c call, first reply) (reply, error) {
	second, err := s.sendUntilAnswered(ctx, c)
	if err != nil {
		return nil, err
	}
	return second, checkSame(first, second)
}

func checkSame(first, second reply) error {
	if first.outcome() != second.outcome() {
		return violation{fmt.Errorf("its repeat got %s, and the first %s", second.outcome(), first.outcome())}
	}
	return nil
}

// sendToTwoReplicas makes the two overlap: the first stops before its COMMIT until
// the second is about to begin its own transaction, and so has made any checks that come before.
func (s *service) sendToTwoReplicas(ctx context.Context, c call) (reply, error) {
	replica, err := s.newInstance()
	if err != nil {
		return nil, err
	}
	var replies [2]reply
	var second sync.WaitGroup
	overlap := sync.OnceFunc(func() {
		waiting, begun := context.WithTimeout(ctx, overlapLimit)
		defer begun()
		second.Go(func() {
			defer begun()
			replies[1] = c(watching(ctx, func(statements []string) {
				if isBegin(statements) {
					begun()
				}
			}), replica)
		})
		<-waiting.Done()
	})
	replies[0] = c(watching(ctx, func(statements []string) {
		if isCommit(statements) {
			overlap()
		}
	}), s.instance)
	overlap() // the first may have committed nothing
	second.Wait()

	for i := range replies {
		if replies[i].invitesRetry() {
			if replies[i], err = s.sendUntilAnswered(ctx, c); err != nil {
				return nil, err
			}
		}
	}
	return replies[0], checkSame(replies[0], replies[1])
}
