// Package polling lets the test kit end the wait between two polls of the
// database, so that work whose time it has moved starts at once.
package polling

import (
	"context"
	"time"
)

type key struct{}

// With returns a context in which [After] calls after.
func With(ctx context.Context, after func(time.Duration) <-chan time.Time) context.Context {
	return context.WithValue(ctx, key{}, after)
}

// After is [time.After], unless ctx comes from [With].
func After(ctx context.Context, interval time.Duration) <-chan time.Time {
	if after, found := ctx.Value(key{}).(func(time.Duration) <-chan time.Time); found {
		return after(interval)
	}
	return time.After(interval)
}
