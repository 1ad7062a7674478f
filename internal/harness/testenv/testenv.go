// Package testenv gives a test its own database and topics on the real servers
// that `make test` and `make servers` start. It imports none of the library's
// packages, so that all of their tests can use it.
package testenv

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// The variables that name the shared servers.
const (
	DatabaseURLVariable = "ONCEPOST_TEST_DATABASE_URL"
	BrokersVariable     = "ONCEPOST_TEST_BROKERS"
)

// waitLimit bounds every wait. Only a failing test takes this long.
const waitLimit = 90 * time.Second

func variable(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set: run `make test`, or run `make servers` and paste the lines that it prints", name)
	}
	return value
}

// bounded does not derive from t.Context, which has ended by cleanup time.
func bounded() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), waitLimit)
}

// Name returns prefix with a unique suffix, fit for a topic, a group or an
// unquoted SQL identifier.
func Name(t testing.TB, prefix string) string {
	t.Helper()
	return prefix + "_" + strings.ToLower(rand.Text()[:12])
}

// Eventually waits until cond holds, and fails the test after 90 seconds. It
// calls cond on the test's goroutine, so cond may use require.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(waitLimit)
	for pause := 2 * time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for: %s", waitLimit, what)
		}
		<-time.After(pause)
	}
}

// Logger writes to the test's output, and drops what arrives after its end.
func Logger(t testing.TB) *slog.Logger {
	t.Helper()
	output := &testOutput{t: t}
	t.Cleanup(output.close)
	return slog.New(slog.NewTextHandler(output, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

type testOutput struct {
	t      testing.TB
	mu     sync.Mutex
	closed bool
}

func (o *testOutput) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return len(line), nil
	}
	return o.t.Output().Write(line)
}

func (o *testOutput) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}
