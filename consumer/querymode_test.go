package consumer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func inEveryQueryMode(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t, 1)
			f.pool = testenv.Pool(t, f.pool.Config().ConnString()+"&default_query_exec_mode="+mode)
			test(t, f)
		})
	}
}

func TestMessagesApplyOnceInEveryQueryMode(t *testing.T) {
	inEveryQueryMode(t, func(t *testing.T, f *fixture) {
		f.send(record("1", "k", "v"), record("2", "k", "v"))
		f.start()
		f.settle()
		f.send(record("1", "k", "v"), record("3", "k", "v"))
		f.settle()
		require.Equal(t, []string{"1", "2", "3"}, f.done())
	})
}

func TestQuarantineHoldsAndReplaysInEveryQueryMode(t *testing.T) {
	inEveryQueryMode(t, func(t *testing.T, f *fixture) {
		f.send(record("1", "k", "poison"), record("2", "k", "v"), record("3", "other", "v"))
		f.start()
		f.settle()
		f.send(record("4", "k", "v"))
		f.settle()
		require.Equal(t, []string{"1:failed", "2:held", "4:held"}, f.quarantine())

		f.mended.Store(true)
		f.operate(f.store.Retry, "reason = 'failed'")
		f.settle()
		require.Equal(t, []string{"3", "1", "2", "4"}, f.done())
	})
}

func TestTimersAndPostponingWorkInEveryQueryMode(t *testing.T) {
	inEveryQueryMode(t, func(t *testing.T, f *fixture) {
		f.before(f.timerStep)
		f.runTimerSteps("acme: schedule a", "zeta: schedule a", "acme: cancel a", "acme: stop-or-postpone a")
		require.Equal(t, []string{"zeta/a:1"}, f.timers())
		require.Equal(t, []string{"2"}, f.stopped())
		require.Equal(t, []string{"3:postponed"}, f.quarantine())
	})
}
