package relay_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/relay"
)

// lateFailure makes the client fail one record, once, while it is being buffered.
// It holds back the news until the relay waits for it, or has sent records without it.
type lateFailure struct {
	id     string
	fired  atomic.Bool
	report func()
	due    chan struct{}
}

func newLateFailure(t *testing.T, id string) *lateFailure {
	l := &lateFailure{id: id, due: make(chan struct{})}
	l.report = sync.OnceFunc(func() { close(l.due) })
	t.Cleanup(l.report)
	return l
}

func (l *lateFailure) OnProduceRecordBuffered(record *kgo.Record) {
	switch {
	case record.Topic == "" && l.fired.Load():
		l.report()
	case header(record, "ce_id") == l.id && l.fired.CompareAndSwap(false, true):
		record.Value = make([]byte, 101<<20) // more than the client will buffer
	}
}

func (l *lateFailure) OnProduceRecordUnbuffered(record *kgo.Record, err error) {
	if err != nil && header(record, "ce_id") == l.id {
		<-l.due
	}
}

func (l *lateFailure) OnProduceBatchWritten(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.ProduceBatchMetrics) {
	if batch.NumRecords > 1 {
		l.report()
	}
}

// With a plain Flush in place of awaitBufferingFailures, events 4 and 5 arrive before 3.
func TestRecordThatFailsWhileBufferedIsNotOvertaken(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic, failure := testenv.Topic(t, 1), newLateFailure(t, "3")
		f.enqueue(numbered(topic, "k", 1, 5)...)
		f.start(relay.Config{KafkaOptions: []kgo.Opt{kgo.WithHooks(failure)}})
		f.settle(0)
		require.True(t, failure.fired.Load())
		require.Equal(t, numbers(1, 5), ids(published(t, topic)))
	})
}
