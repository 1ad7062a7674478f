package outage

import (
	"context"
	"time"
)

// WithGrace returns a context that ends, with cause, grace after parent does. It
// lets work in hand finish after a stop, without waiting for ever on a server that is down.
func WithGrace(parent context.Context, grace time.Duration, cause error) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		_ = Sleep(ctx, grace)
		cancel(cause)
	})
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}
