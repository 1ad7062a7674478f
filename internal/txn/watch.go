package txn

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// timeoutGrace is how long a call has to return once it is seen to have passed its timeout.
	timeoutGrace = time.Second
	// cutOffWait is how long an abandoned call has to show, by returning, that it was only waiting for the server.
	cutOffWait = 100 * time.Millisecond
)

// ErrAbandoned marks a call that passed its timeout and did not return.
var ErrAbandoned = errors.New("the call ignores its context, and was abandoned")

var errGoexit = pg.Blame(pg.Message, errors.New("the call ended its goroutine with runtime.Goexit"))

// Watch is a series of calls of the user's code, for one [Watchdog.Run].
type Watch struct {
	// Timeout bounds each call. Grace is how long a call has to return after Run's context ends.
	Timeout, Grace time.Duration
	// OnAbandon, if set, runs on Run's goroutine as soon as a call is abandoned.
	OnAbandon func()

	began time.Time
	// call is when the call in progress started, in nanoseconds after began, or one of
	// the two constants below. A call that returns and Run, which abandons it, both
	// swap this value, so exactly one of them goes on.
	call atomic.Int64
	// subject and goroutine are written before call is.
	subject   *identity.Identity
	goroutine string
	done      chan struct{}
}

const (
	betweenCalls = 0
	abandoned    = -1
)

// Call runs code for subject, which is nil for a call that serves several operations.
// It turns a panic into an error. If the call was abandoned meanwhile, Call ends the
// goroutine, so that its caller cannot touch what Run's caller has gone on to use.
func (w *Watch) Call(subject *identity.Identity, code func() error) error {
	w.subject = subject
	started := max(int64(time.Since(w.began)), 1)
	w.call.Store(started)
	err := Protect(code)
	if !w.call.CompareAndSwap(started, betweenCalls) {
		runtime.Goexit()
	}
	return err
}

func (w *Watch) isAbandoned() bool { return w.call.Load() == abandoned }

// Run runs calls on a goroutine of its own, and returns its error. That function
// reaches the user's code only through w.Call. If such a call outlasts its timeout or ctx,
// Run returns without it, and the caller must then not read what that code can write.
func (d *Watchdog) Run(ctx context.Context, w *Watch, calls func() error) error {
	w.began, w.done = time.Now(), make(chan struct{})
	err := errGoexit
	go func() {
		defer close(w.done)
		w.goroutine = goroutineHeader()
		err = Protect(calls)
	}()
	if started, stuck := w.await(ctx); stuck {
		return d.abandon(ctx, w, w.began.Add(started))
	}
	return err
}

// await returns when the goroutine has ended, or a call has been marked as abandoned.
// One timer serves all the calls: it looks at whichever is in progress when it fires.
func (w *Watch) await(ctx context.Context) (started time.Duration, stuck bool) {
	timer := time.NewTimer(w.Timeout)
	defer timer.Stop()
	ended := ctx.Done()
	var stopping bool
	var overdue int64
	for {
		select {
		case <-w.done:
			return 0, false
		case <-ended:
			ended, stopping = nil, true
			timer.Reset(w.Grace)
			continue
		case <-timer.C:
		}
		call := w.call.Load()
		left := w.Timeout - (time.Since(w.began) - time.Duration(call))
		switch {
		case call != betweenCalls && (stopping || call == overdue) && w.call.CompareAndSwap(call, abandoned):
			return time.Duration(call), true
		case stopping:
			timer.Reset(w.Grace)
		case call == betweenCalls:
			timer.Reset(w.Timeout)
		case left > 0:
			timer.Reset(left)
		default:
			// The grace counts from now, so that a process that was frozen does not blame the call it was in.
			overdue = call
			timer.Reset(timeoutGrace)
		}
	}
}

func (d *Watchdog) abandon(ctx context.Context, w *Watch, started time.Time) error {
	call := &abandonedCall{started: started, timeout: w.Timeout, stack: d.stackOf(w.goroutine)}
	if w.OnAbandon != nil {
		w.OnAbandon()
	}
	if w.subject != nil {
		call.subject = *w.subject
	}
	d.report(ctx, call)
	if ctx.Err() != nil {
		d.track(call, w.done)
		return pg.Blame(pg.Outage, fmt.Errorf("%w; the call went on, and was abandoned", context.Cause(ctx)))
	}
	select {
	case <-w.done:
		return pg.Blame(pg.Message, fmt.Errorf("%w: the call passed its timeout of %s, and ignored its context, in:\n%s", ErrCutOff, w.Timeout, call.stack))
	case <-time.After(cutOffWait):
		d.track(call, w.done)
		return call.failure()
	}
}
