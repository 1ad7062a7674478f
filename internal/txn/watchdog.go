package txn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/time/rate"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// MaxAbandoned is how many abandoned calls may be running before a [Watchdog] admits
// no new call. Go cannot end a goroutine, so each keeps its memory until it returns.
const MaxAbandoned = 64

const (
	// A call may be stuck for good though its cause has gone. So an operation at its limit gets
	// another after this wait, which doubles each time, while half of MaxAbandoned is free.
	anotherCallAfter = 10 * time.Second

	maxStackDump = 32 << 20
	maxStack     = 8 << 10
)

var (
	errTooManyAbandoned = pg.Blame(pg.Outage, fmt.Errorf(
		"%d abandoned calls are still running, so no more are made until one returns; the log shows where they are stuck, and a restart ends them", MaxAbandoned))
	errStillRunning = pg.Blame(pg.Outage, errors.New("an earlier call for the same operation was interrupted, and has not returned yet"))
)

// abandonedInProcess counts the running calls of all watchdogs.
var abandonedInProcess atomic.Int64

// AnyAbandoned reports whether an abandoned call is still running anywhere in the process.
func AnyAbandoned() bool { return abandonedInProcess.Load() > 0 }

// Watchdog gives up on the calls of one piece of the user's code that ignore
// their context, and keeps count of them until they return. It is safe for concurrent use.
type Watchdog struct {
	perOperation int

	logger     *slog.Logger
	attributes metric.MeasurementOption
	total      metric.Int64Counter
	running    metric.Int64UpDownCounter
	// dumps limits how often all goroutines are stopped to read one stack.
	dumps *rate.Limiter

	// count is len(calls), for reading without the lock.
	count atomic.Int64
	mu    sync.Mutex
	calls []*abandonedCall
}

type abandonedCall struct {
	// subject is zero for a call that serves several operations.
	subject identity.Identity
	started time.Time
	timeout time.Duration
	stack   string
}

func (c *abandonedCall) failure() error {
	return pg.Blame(pg.Message, fmt.Errorf("%w: it passed its timeout of %s, and is still running after %s, in:\n%s",
		ErrAbandoned, c.timeout, time.Since(c.started).Round(time.Second), c.stack))
}

// WatchdogConfig describes the code that is watched.
type WatchdogConfig struct {
	// Code is what it is, such as "handler", and Owner whose it is, such as a consumer's name.
	Code  string
	Owner attribute.KeyValue
	// PerOperation is how many abandoned calls one operation may have running, 3 if zero.
	// Without this limit, the retries of one operation would reach [MaxAbandoned].
	PerOperation int

	Logger *slog.Logger
	Meter  metric.Meter
}

// NewWatchdog registers the metrics.
func NewWatchdog(config WatchdogConfig) (*Watchdog, error) {
	d := &Watchdog{
		perOperation: cmp.Or(config.PerOperation, 3), dumps: rate.NewLimiter(1, MaxAbandoned),
		logger: config.Logger.With("code", config.Code), attributes: metric.WithAttributes(attribute.String("code", config.Code), config.Owner),
	}
	var totalErr, runningErr error
	d.total, totalErr = config.Meter.Int64Counter("oncepost.abandoned.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that were given up because they ignored their context."))
	d.running, runningErr = config.Meter.Int64UpDownCounter("oncepost.abandoned.running", metric.WithUnit("{call}"),
		metric.WithDescription("Abandoned calls that have not returned yet."))
	if err := errors.Join(totalErr, runningErr); err != nil {
		return nil, err
	}
	// Each series starts at zero, or a rate over it would miss its first increase.
	d.total.Add(context.Background(), 0, d.attributes)
	d.running.Add(context.Background(), 0, d.attributes)
	return d, nil
}

// Admit returns nil if a call may be made for subject. The error is the operation's
// fault only if its own earlier calls have passed their timeout; otherwise it is an outage.
func (d *Watchdog) Admit(subject *identity.Identity) error {
	if d.count.Load() == 0 {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var latest *abandonedCall
	earlier := 0
	for _, c := range d.calls {
		if c.subject == *subject {
			latest, earlier = c, earlier+1
		}
	}
	switch {
	case earlier >= d.perOperation && len(d.calls) < MaxAbandoned/2 && time.Since(latest.started)-latest.timeout > anotherCallAfter<<min(earlier-d.perOperation, 20):
	case earlier >= d.perOperation && time.Since(latest.started) > latest.timeout:
		return latest.failure()
	case earlier >= d.perOperation:
		return errStillRunning
	case d.Full():
		return errTooManyAbandoned
	}
	return nil
}

// Full reports whether [MaxAbandoned] has been reached.
func (d *Watchdog) Full() bool { return d.count.Load() >= MaxAbandoned }

func (d *Watchdog) report(ctx context.Context, call *abandonedCall) {
	d.total.Add(ctx, 1, d.attributes)
	d.logger.WarnContext(ctx, "a call ignores its context, and was abandoned",
		"tenant", safetext.Escape(call.subject.Tenant), "message_id", safetext.Escape(call.subject.MessageID),
		"running_for", time.Since(call.started).Round(time.Millisecond), "stack", call.stack)
}

// track counts the call as running until done is closed.
func (d *Watchdog) track(call *abandonedCall, done <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, call)
	if d.add(1) == MaxAbandoned {
		d.logger.Error("no more calls are made until an abandoned one returns", "abandoned", MaxAbandoned)
	}
	go func() {
		<-done
		d.mu.Lock()
		defer d.mu.Unlock()
		d.calls = slices.DeleteFunc(d.calls, func(c *abandonedCall) bool { return c == call })
		d.logger.Info("an abandoned call has returned", "message_id", safetext.Escape(call.subject.MessageID), "abandoned", d.add(-1))
	}()
}

func (d *Watchdog) add(n int64) (count int64) {
	abandonedInProcess.Add(n)
	d.running.Add(context.Background(), n, d.attributes)
	return d.count.Add(n)
}

// goroutineHeader returns how the calling goroutine's stack begins in a dump, as in "goroutine 7 ".
func goroutineHeader() string {
	var start [32]byte
	header := start[:runtime.Stack(start[:], false)]
	return string(header[:len("goroutine ")+bytes.IndexByte(header[len("goroutine "):], ' ')+1])
}

// stackOf finds one goroutine in a dump of all, which is the only way to read another's stack.
func (d *Watchdog) stackOf(header string) string {
	if !d.dumps.Allow() {
		return "(not read, since many calls are being abandoned)"
	}
	for size := 1 << 20; size <= maxStackDump; size *= 2 {
		dump := make([]byte, size)
		dump = dump[:runtime.Stack(dump, true)]
		_, rest, found := bytes.Cut(dump, []byte("\n\n"+header))
		stack, _, whole := bytes.Cut(rest, []byte("\n\n"))
		if found && (whole || len(dump) < size) {
			return header + string(stack[:min(len(stack), maxStack)])
		} else if len(dump) < size {
			break
		}
	}
	return "(not found)"
}
