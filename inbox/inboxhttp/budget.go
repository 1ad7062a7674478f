package inboxhttp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// smallBytes is about what a connection costs anyway. A body or an answer up
	// to this size is not counted, so large ones never make it wait.
	smallBytes = 16 << 10
	budgetWait = 5 * time.Second
)

var errNoMemory = &Problem{Status: http.StatusServiceUnavailable,
	Detail: "The server is busy with other large requests, and did not attempt this one. Retry with the same key."}

// budgets bound the bytes that all of a middleware's requests hold. A request takes from
// them in the order of the fields, and waits on each at most once, so none can deadlock.
type budgets struct {
	// arrived is taken as a body arrives, so that a client that stalls holds little. When it
	// is used up, a request waits in queued for all that its body may still need.
	arrived, queued *budget
	// content is for the decompressed body, which is held several times over as it is compared.
	content *budget
	answers *budget
}

type budget struct {
	*semaphore.Weighted
	size int64
}

func newBudgets(maxBody int64) *budgets {
	sized := func(size int64) *budget { return &budget{semaphore.NewWeighted(size), size} }
	forBodies := max(16<<20, min(maxBody, 1<<40)*2)
	return &budgets{arrived: sized(forBodies), queued: sized(forBodies), content: sized(forBodies), answers: sized(32 << 20)}
}

// reservation is what one request has taken from the budgets.
type reservation struct {
	*budgets
	taken []share
}

type share struct {
	from  *budget
	bytes int64
}

func (r *reservation) tryTake(from *budget, size int64) bool {
	if !from.TryAcquire(size) {
		return false
	}
	r.taken = append(r.taken, share{from, size})
	return true
}

func (r *reservation) take(ctx context.Context, from *budget, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, budgetWait)
	defer cancel()
	size = min(size, from.size)
	if from.Acquire(ctx, size) != nil {
		return errNoMemory
	}
	r.taken = append(r.taken, share{from, size})
	return nil
}

// releaseBody gives back all but the answer's share.
func (r *reservation) releaseBody() {
	r.taken = slices.DeleteFunc(r.taken, func(s share) bool {
		if s.from != r.answers {
			s.from.Release(s.bytes)
		}
		return s.from != r.answers
	})
}

func (r *reservation) release() {
	for _, s := range r.taken {
		s.from.Release(s.bytes)
	}
	r.taken = nil
}

// readAll is [io.ReadAll] for a body that yields at most limit bytes.
func (r *reservation) readAll(ctx context.Context, body io.Reader, limit int64) ([]byte, error) {
	var read bytes.Buffer
	for allowed := int64(smallBytes); ; allowed *= 2 {
		_, err := read.ReadFrom(io.LimitReader(body, allowed+1-int64(read.Len())))
		if err != nil || int64(read.Len()) <= allowed {
			return read.Bytes(), err
		}
		if r.tryTake(r.arrived, allowed) {
			continue
		}
		if err = r.take(ctx, r.queued, limit-allowed); err == nil {
			_, err = read.ReadFrom(body)
		}
		return read.Bytes(), err
	}
}

// buildContent returns what build makes, such as the decompressed body. Its size is not known
// in advance, so build runs with a small limit first, and again once the full limit is reserved.
func (r *reservation) buildContent(ctx context.Context, limit int64, build func(limit int64) ([]byte, error)) ([]byte, error) {
	content, err := build(min(limit, smallBytes))
	if problem, is := errors.AsType[*Problem](err); !is || problem.Status != http.StatusRequestEntityTooLarge || limit <= smallBytes {
		if err == nil && len(content) > smallBytes {
			err = r.take(ctx, r.content, int64(len(content)))
		}
		return content, err
	}
	if err := r.take(ctx, r.content, limit); err != nil {
		return nil, err
	}
	content, err = build(limit)
	reserved := &r.taken[len(r.taken)-1]
	unused := max(reserved.bytes-int64(len(content)), 0)
	reserved.bytes -= unused
	r.content.Release(unused)
	return content, err
}

// fitsAnswer reports whether an answer may be held while a client reads it. It does
// not wait, since the answer is in memory already.
func (r *reservation) fitsAnswer(answer *response) bool {
	size := len(answer.body)
	for _, values := range answer.header {
		for _, value := range values {
			size += len(value)
		}
	}
	return size <= smallBytes || r.tryTake(r.answers, int64(size))
}
