package consumer_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestLargeRowsReplayInOrderAmongSmallOnes(t *testing.T) {
	f := newFixture(t, 1)
	large := strings.Repeat("x", 3<<20)
	producer := testenv.Client(t, kgo.DefaultProduceTopic(f.topic), kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	require.NoError(t, producer.ProduceSync(t.Context(),
		record("1", "k", "poison"), record("2", "k", large), record("3", "k", "v"), record("4", "k", large+large)).FirstErr())
	f.start()
	f.settle()

	f.mended.Store(true)
	f.operate(f.store.Retry, "reason = 'failed'")
	f.settle()
	require.Equal(t, []string{"1", "2", "3", "4"}, f.done())
	require.Equal(t, []int{6, 3 << 20, 1, 6 << 20}, column[int](f, `select octet_length(value) from done order by seq`))
}
