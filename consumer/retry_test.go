package consumer_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestARetryWhoseDecoderMeetsAnOutageStopsNoOtherRetry(t *testing.T) {
	f := newFixture(t, 1)
	f.config.RetryInterval = 50 * time.Millisecond
	var down, met atomic.Bool
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
		if string(r.Key) == "a" && down.Load() {
			met.Store(true)
			return "", consumer.Transient(errors.New("this record's schema cannot be fetched"))
		}
		return f.decode(r)
	}, f.note)
	f.send(record("first", "a", "poison"), record("second", "b", "poison"))
	f.start()
	f.settle()
	down.Store(true)
	testenv.Eventually(t, "a retry has met the outage", met.Load)
	f.mended.Store(true)
	f.awaitDone(1)
	require.Equal(t, []string{"second"}, f.done())
	down.Store(false)
	f.awaitDone(2)
}

func TestADecoderThatHangsStopsOnlyItsKeyUntilItWorks(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout, f.config.RetryInterval = 2*time.Second, 500*time.Millisecond
	answered := make(chan struct{})
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
		if string(r.Value) == "hangs" {
			<-answered
		}
		return f.decode(r)
	}, f.note)
	f.send(record("before", "a", "v"), record("stuck", "a", "hangs"), record("behind", "a", "v"), record("other", "b", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"before", "other"}, f.done())
	require.Equal(t, []string{":failed", "behind:held"}, f.quarantine())
	close(answered)
	f.awaitDone(4)
	require.Equal(t, []string{"before", "other", "stuck", "behind"}, f.done())
}
