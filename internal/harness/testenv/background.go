package testenv

import (
	"context"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
)

// Background calls run on a goroutine until stop is called or the test ends.
// Stopping waits for run, which must return nil.
func Background(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, <-result)
	})
	t.Cleanup(stop)
	return stop
}

// ProxiedPool returns a pool that reaches the database through a proxy that can inject faults.
func ProxiedPool(t testing.TB, databaseURL string) (*pgproxy.Proxy, *pgxpool.Pool) {
	t.Helper()
	proxy, err := pgproxy.Start(databaseURL)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy, Pool(t, proxy.URL())
}
