//go:build long

package faults_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/rig"
)

const memoryCap = 600e6

// largeTrial has a broker of its own, with the heap to check very large batches.
// Its last partition has 1,000 healthy commands.
type largeTrial struct {
	*rig.Ledger
	t       *testing.T
	healthy int32
}

func newLargeTrial(t *testing.T, partitions int32) *largeTrial {
	broker, err := servers.StartKafka(t.Context(), servers.KafkaConfig{HeapMB: 1024})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, broker.Close()) })
	cluster := testenv.Cluster(broker.Brokers())
	cluster.CreateTopic(t, "commands", partitions+1, "max.message.bytes=100000000")
	l := &largeTrial{Ledger: rig.NewLedgerOn(t, testenv.DatabaseURL(t), cluster, "commands", "events"), t: t, healthy: partitions}
	l.Open("healthy", "large")
	return l
}

// await ends the test, and so the worker, if that passes the cap.
func (l *largeTrial) await(worker *rig.Process, what string, done func() bool) {
	l.t.Helper()
	began := time.Now()
	worker.Await(what, func() bool {
		require.Less(l.t, peakMemory(l.t, worker), int(memoryCap))
		return done()
	})
	l.t.Logf("%s: %s, peak RSS %d MB", what, time.Since(began).Round(time.Millisecond), peakMemory(l.t, worker)/1e6)
}

func (l *largeTrial) applyHealthy(worker *rig.Process) {
	var records []*kgo.Record
	for _, command := range credits("healthy", 1, 1000) {
		records = append(records, l.Record(command))
		records[len(records)-1].Partition = l.healthy
	}
	require.NoError(l.t, l.Cluster.Client(l.t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(l.t.Context(), records...).FirstErr())
	l.await(worker, "the healthy commands", func() bool { return l.Accounts()["healthy"].Version == 1000 })
}

// produce sends a batch that was compressed as a stream, since a client would hold all of it first.
func (l *largeTrial) produce(partition int32, codec kgo.CompressionCodecType, count int32, compressed []byte) {
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec), LastOffsetDelta: count - 1, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: count, Records: compressed,
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))

	client := l.Cluster.Client(l.t)
	topics, err := kadm.NewClient(client).ListTopics(l.t.Context(), l.CommandTopic)
	require.NoError(l.t, err)
	topic := topics[l.CommandTopic]
	request := &kmsg.ProduceRequest{TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}},
	}}
	response, err := request.RequestWith(l.t.Context(), client.Broker(int(topic.Partitions[partition].Leader)))
	require.NoError(l.t, err)
	require.NoError(l.t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode), "a batch of %d bytes", len(batch))
}

// xerialWriter makes a snappy block of each write, framed as Java's client does.
type xerialWriter struct{ *bytes.Buffer }

func (w xerialWriter) Write(data []byte) (int, error) {
	if w.Len() == 0 {
		w.WriteString("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	}
	block := s2.EncodeSnappy(nil, data)
	w.Buffer.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(block))), block...))
	return len(data), nil
}

func (xerialWriter) Close() error { return nil }

func compress(t *testing.T, codec kgo.CompressionCodecType, write func(io.Writer)) []byte {
	var out bytes.Buffer
	var w io.WriteCloser = xerialWriter{&out}
	switch codec {
	case kgo.CodecGzip:
		w = gzip.NewWriter(&out)
	case kgo.CodecLz4:
		frames := lz4.NewWriter(&out)
		require.NoError(t, frames.Apply(lz4.BlockSizeOption(lz4.Block64Kb)))
		w = frames
	case kgo.CodecZstd:
		w, _ = zstd.NewWriter(&out)
	default:
	}
	write(w)
	require.NoError(t, w.Close())
	return out.Bytes()
}

// oneLetter writes a batch's only record. Its value is so many of one letter, between a prefix and a suffix.
func oneLetter(prefix string, size int, suffix string) func(io.Writer) {
	return func(w io.Writer) {
		value := len(prefix) + size + len(suffix)
		head := binary.AppendVarint([]byte{0, 0, 0, 1}, int64(value)) // no attributes, deltas or key
		_, _ = w.Write(append(append(binary.AppendVarint(nil, int64(len(head)+value+1)), head...), prefix...))
		letters := bytes.Repeat([]byte("x"), 32<<10)
		for left := size; left > 0; left -= len(letters) {
			_, _ = w.Write(letters[:min(left, len(letters))])
		}
		_, _ = w.Write(append([]byte(suffix), 0)) // no headers
	}
}

func TestSixteenRecordsOf100MBStayWithinTheBudgetAndDelayNoOther(t *testing.T) {
	const partitions, size = 16, 100_000_000
	l := newLargeTrial(t, partitions)
	garbage := compress(t, kgo.CodecZstd, oneLetter("", size, ""))
	for p := range int32(partitions) {
		batch := garbage
		if p%4 == 0 {
			batch = compress(t, kgo.CodecZstd, oneLetter(fmt.Sprintf(`{"message_id": "%d", "account_id": "large", "delta": 1, "note": "`, p), size, `"}`))
		}
		l.produce(p, kgo.CodecZstd, 1, batch)
	}

	worker := l.Worker(rig.DefaultTimings())
	l.await(worker, "the first large record", func() bool { return l.Position() > 0 })
	l.applyHealthy(worker)
	require.Less(t, l.Position(), int64(1000+partitions), "the healthy commands waited for all the large records")
	for done := range int64(partitions) {
		l.await(worker, "the next large record", func() bool { return l.Position() > 1000+done })
	}
	requireCredited(t, l.Ledger, "large", 4)
	require.Equal(t, 12, l.Count("oncepost.quarantine where octet_length(value) = "+strconv.Itoa(size)))

	// The next worker decodes the stored rows again, and then replays them all.
	worker.Terminate()
	l.Exec(`update oncepost.quarantine set retry = true; update oncepost.consumer_position set replay_due = true`)
	l.await(l.Worker(rig.DefaultTimings()), "the replay", func() bool { return l.Count("oncepost.quarantine where retry") == 0 })
}

func TestRecordOfGigabytesIsRefusedInEveryCodec(t *testing.T) {
	codecs := []kgo.CompressionCodecType{kgo.CodecGzip, kgo.CodecSnappy, kgo.CodecLz4, kgo.CodecZstd}
	l := newLargeTrial(t, int32(len(codecs)))
	for p, codec := range codecs {
		l.produce(int32(p), codec, 1, compress(t, codec, oneLetter("", 1_900_000_000, "")))
	}

	worker := l.Worker(rig.DefaultTimings())
	l.applyHealthy(worker)
	l.await(worker, "the refusals", func() bool {
		return l.Count("oncepost.consumer_position where pause_reason = 'unreadable' and pause_detail like '%too large%'") == len(codecs)
	})
	acceptGap(l.Ledger)
	l.await(worker, "passing over them", func() bool { return l.Position() == int64(1000+len(codecs)) })
}

func TestMillionsOfTinyRecordsOrHeadersStayWithinTheBudget(t *testing.T) {
	const each, tiny = 4, 5_000_000
	encode := func(r kmsg.Record) []byte {
		body := r.AppendTo(nil)[1:]
		return append(binary.AppendVarint(nil, int64(len(body))), body...)
	}
	withHeaders := func(count int) []byte {
		return compress(t, kgo.CodecZstd, func(w io.Writer) { _, _ = w.Write(encode(kmsg.Record{Headers: make([]kmsg.Header, count)})) })
	}
	records := compress(t, kgo.CodecZstd, func(w io.Writer) {
		for delta := range int32(tiny) {
			_, _ = w.Write(encode(kmsg.Record{OffsetDelta: delta}))
		}
	})
	underTheLimit, overTheLimit := withHeaders(500_000), withHeaders(10_000_000)
	l := newLargeTrial(t, 3*each)
	for p := range int32(each) {
		l.produce(p, kgo.CodecZstd, tiny, records)
		l.produce(each+p, kgo.CodecZstd, 1, underTheLimit)
		l.produce(2*each+p, kgo.CodecZstd, 1, overTheLimit)
	}

	worker := l.Worker(rig.DefaultTimings())
	l.applyHealthy(worker)
	l.await(worker, "every partition's outcome", func() bool {
		return l.Count("oncepost.consumer_position where pause_reason = 'unreadable'") == each &&
			l.Count("oncepost.quarantine where cardinality(headers) > 0") == each &&
			l.Count(fmt.Sprintf("oncepost.consumer_position where partition < %d and next_offset > 0", each)) == each
	})
}
