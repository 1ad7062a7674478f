// Package lab gives a benchmark its servers, databases, topics and processes,
// and removes them afterwards.
package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
)

// Config says where a lab runs and how large its work is.
type Config struct {
	// BinDir holds the programs oncepost, ledger and peer.
	BinDir string
	// DatabaseURL and Brokers, if set, name running servers on this machine.
	DatabaseURL string
	Brokers     []string
	// Scale multiplies every size and duration.
	Scale float64
	// Patience bounds each wait for a contender.
	Patience time.Duration
	Logger   *slog.Logger
}

// Lab owns what is made through it, until it is closed. It serves one goroutine.
type Lab struct {
	Config
	// Dir is for logs and other files that go with the lab.
	Dir string
	// Sabotage, if set, has the programs come from BinDir's failpoints, with these safeguards off.
	Sabotage string

	root      *Lab
	shared    map[string]func() (any, error)
	processes []*Process
	cleanups  []func(context.Context) error
}

// New returns a lab that starts each server on first use.
func New(config Config) (*Lab, error) {
	dir, err := os.MkdirTemp("", "oncepost-bench-")
	if err != nil {
		return nil, err
	}
	l := &Lab{Config: config, Dir: dir, shared: map[string]func() (any, error){}}
	l.root = l
	l.Cleanup(func(context.Context) error { return os.RemoveAll(dir) })
	return l, nil
}

// Cleanup has Close call undo, latest first.
func (l *Lab) Cleanup(undo func(context.Context) error) { l.cleanups = append(l.cleanups, undo) }

// Close removes everything that the lab owns, even after an interrupt.
func (l *Lab) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var err error
	for _, undo := range slices.Backward(l.cleanups) {
		err = errors.Join(err, undo(ctx))
	}
	l.cleanups = nil
	return err
}

// Within runs work in a lab of its own, which is closed when work returns.
func Within[T any](l *Lab, work func(*Lab) (T, error)) (T, error) {
	inner := &Lab{Config: l.Config, Dir: l.Dir, root: l.root}
	value, err := work(inner)
	return value, errors.Join(err, inner.Close())
}

// Shared builds the thing named key on first use, and keeps it for the whole run.
func Shared[T any](l *Lab, key string, build func(*Lab) (T, error)) (T, error) {
	if l.root.shared[key] == nil {
		began := time.Now()
		value, err := build(l.root)
		l.root.shared[key] = func() (any, error) { return value, err }
		if took := time.Since(began); took > time.Second && err == nil {
			l.Logger.Info("prepared", "what", key, "took", took.Round(100*time.Millisecond))
		}
	}
	value, err := l.root.shared[key]()
	return value.(T), err
}

// Scaled is a size at the run's scale.
func (l *Lab) Scaled(n int) int { return max(int(float64(n)*l.Scale), 1) }

// Span is a duration at the run's scale, though never too short to mean anything.
func (l *Lab) Span(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)*l.Scale), d/4)
}

// Await asks done at each interval until it is true. It gives up when one of
// the lab's processes dies, or its patience ends.
func (l *Lab) Await(ctx context.Context, what string, interval time.Duration, done func() (bool, error)) error {
	deadline := time.Now().Add(l.Patience)
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		var logs string
		late := time.Now().After(deadline)
		for _, p := range l.processes {
			if err := p.died(); err != nil {
				return err
			}
			if late {
				logs += p.logTail()
			}
		}
		if late {
			return fmt.Errorf("waited %s for %s; raise --patience or lower --scale%s", l.Patience, what, logs)
		}
		if err := outage.Sleep(ctx, interval); err != nil {
			return err
		}
	}
}

// Name returns a new name for a database, a topic or a group.
func Name() string { return "bench_" + strings.ToLower(rand.Text()[:12]) }
