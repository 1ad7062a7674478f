package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strconv"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// modelLog is a partition's log in Kafka's own format. It can hold what a real
// broker cannot be made to produce on demand, such as damage or a given gap.
type modelLog struct {
	batches []modelBatch
	aborted []modelAbort
	// open is the first offset of each producer's open transaction.
	open  map[int64]int64
	end   int64
	epoch int32
	codec kgo.CompressionCodec
	// xerial is snappy as Java frames it.
	xerial bool
}

type modelBatch struct {
	data     []byte
	last     int64
	producer int64
	// visible are the offsets that a read_committed reader must get.
	visible []int64
}

type modelAbort struct{ producer, first, marker int64 }

const noProducer = -1

func newModelLog() *modelLog { return &modelLog{open: map[int64]int64{}} }

// plain adds a batch of n records outside any transaction.
func (l *modelLog) plain(n int) *modelLog { return l.write(noProducer, n) }

// padded adds a batch with one record for each size.
func (l *modelLog) padded(sizes ...int) *modelLog {
	var records []kmsg.Record
	var visible []int64
	for delta, size := range sizes {
		offset := l.end + int64(delta)
		value := append(strconv.AppendInt(nil, offset, 10), bytes.Repeat([]byte("x"), size)...)
		records, visible = append(records, kmsg.Record{OffsetDelta: int32(delta), Value: value}), append(visible, offset)
	}
	return l.add(noProducer, 0, len(sizes), records, visible)
}

// write adds a batch that spans n offsets, of which compaction has removed those at the given deltas.
func (l *modelLog) write(producer int64, n int, compacted ...int) *modelLog {
	var attributes int16
	if producer != noProducer {
		attributes = transactional
		if _, open := l.open[producer]; !open {
			l.open[producer] = l.end
		}
	}
	var records []kmsg.Record
	var visible []int64
	for delta := range n {
		if offset := l.end + int64(delta); !slices.Contains(compacted, delta) {
			records = append(records, kmsg.Record{OffsetDelta: int32(delta), Value: strconv.AppendInt(nil, offset, 10)})
			visible = append(visible, offset)
		}
	}
	return l.add(producer, attributes, n, records, visible)
}

func (l *modelLog) commit(producer int64) *modelLog { return l.marker(producer, 1) }

func (l *modelLog) abort(producer int64) *modelLog {
	if first, open := l.open[producer]; open {
		l.aborted = append(l.aborted, modelAbort{producer, first, l.end})
		for i, b := range l.batches {
			if b.producer == producer && b.last >= first {
				l.batches[i].visible = nil
			}
		}
	}
	return l.marker(producer, 0)
}

func (l *modelLog) marker(producer int64, kind byte) *modelLog {
	delete(l.open, producer)
	return l.add(producer, transactional|control, 1, []kmsg.Record{{Key: []byte{0, 0, 0, kind}, Value: make([]byte, 6)}}, nil)
}

// gap leaves out n offsets, as when compaction has removed whole batches.
func (l *modelLog) gap(n int64) *modelLog {
	l.end += n
	return l
}

func (l *modelLog) add(producer int64, attributes int16, span int, records []kmsg.Record, visible []int64) *modelLog {
	var body []byte
	for _, record := range records {
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		body = record.AppendTo(body)
	}
	if l.xerial {
		body, attributes = xerial.Encode(nil, body), attributes|int16(kgo.CodecSnappy)
	} else if compressor, _ := kgo.DefaultCompressor(l.codec); compressor != nil && len(body) > 0 {
		var codec kgo.CompressionCodecType
		body, codec = compressor.Compress(new(bytes.Buffer), body)
		attributes |= int16(codec)
	}
	data := (&kmsg.RecordBatch{
		FirstOffset: l.end, PartitionLeaderEpoch: l.epoch, Magic: 2, Attributes: attributes,
		LastOffsetDelta: int32(span - 1), ProducerID: producer, NumRecords: int32(len(records)), Records: body,
	}).AppendTo(nil)
	l.end += int64(span)
	l.batches = append(l.batches, modelBatch{sealBatch(data), l.end - 1, producer, visible})
	return l
}

// sealBatch fills in a batch's length and checksum.
func sealBatch(data []byte) []byte {
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

// legacy adds one record in the format of Kafka 0.10.
func (l *modelLog) legacy() *modelLog {
	l.batches = append(l.batches, modelBatch{legacyMessage(l.end, 0, strconv.AppendInt(nil, l.end, 10)), l.end, noProducer, []int64{l.end}})
	l.end++
	return l
}

// legacySet adds n records in that format, compressed together.
func (l *modelLog) legacySet(n int64) *modelLog {
	var set []byte
	var visible []int64
	for delta := range n {
		set, visible = append(set, legacyMessage(delta, 0, strconv.AppendInt(nil, l.end+delta, 10))...), append(visible, l.end+delta)
	}
	compressor, _ := kgo.DefaultCompressor(kgo.GzipCompression())
	set, codec := compressor.Compress(new(bytes.Buffer), set)
	l.end += n
	l.batches = append(l.batches, modelBatch{legacyMessage(l.end-1, codec, set), l.end - 1, noProducer, visible})
	return l
}

func legacyMessage(offset int64, codec kgo.CompressionCodecType, value []byte) []byte {
	data := (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: int8(codec), Value: value}).AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[12:], crc32.ChecksumIEEE(data[16:]))
	return data
}

func (l *modelLog) visibleFrom(from int64) (offsets []int64) {
	for _, b := range l.batches {
		for _, offset := range b.visible {
			if offset >= from {
				offsets = append(offsets, offset)
			}
		}
	}
	return offsets
}

// answer is a broker's answer to a fetch: the batch that has the offset, whole,
// then more up to limit bytes, and the aborted transactions that reach the offset.
func (l *modelLog) answer(offset int64, limit int) kmsg.FetchResponseTopicPartition {
	answer := kmsg.NewFetchResponseTopicPartition()
	for _, b := range l.batches {
		if b.last >= offset {
			if len(answer.RecordBatches) == 0 {
				limit = max(limit, len(b.data))
			}
			answer.RecordBatches = append(answer.RecordBatches, b.data...)
		}
	}
	answer.RecordBatches = answer.RecordBatches[:min(limit, len(answer.RecordBatches))]
	for _, abort := range slices.Backward(l.aborted) { // Kafka promises no order
		if abort.marker >= offset {
			answer.AbortedTransactions = append(answer.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: abort.producer, FirstOffset: abort.first})
		}
	}
	return answer
}

const modelLeader = 1

// steppedFetcher returns a fetcher that starts no goroutine: the test makes each fetch happen.
func steppedFetcher(t testing.TB, options ...kgo.Opt) *Fetcher {
	t.Helper()
	client, err := OfflineClient(FetchDefaults(), options)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return NewFetcher(client, func(func(context.Context)) {})
}

func openModel(f *Fetcher, partition int32, offset int64) *Stream {
	return f.Open(Partition{Topic: "t", Number: partition, Leader: modelLeader}, Position{Offset: offset, Epoch: -1})
}

type answerFunc func(kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition

func (l *modelLog) upTo(limit int) answerFunc {
	return func(p kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
		return l.answer(p.FetchOffset, limit)
	}
}

func always(answer kmsg.FetchResponseTopicPartition) answerFunc {
	return func(kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition { return answer }
}

func respond(request *kmsg.FetchRequest, answer answerFunc) *kmsg.FetchResponse {
	response := &kmsg.FetchResponse{Version: request.Version}
	for _, topic := range request.Topics {
		answered := kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			a := answer(p)
			a.Partition = p.Partition
			answered.Partitions = append(answered.Partitions, a)
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

// fetchOnce runs one fetch from a broker, and returns its request.
func fetchOnce(f *Fetcher, broker int32, answer answerFunc) *kmsg.FetchRequest {
	request, streams := f.request(f.brokers[broker])
	f.deliver(streams, respond(request, answer), nil)
	return request
}

// takeArrived takes all that has arrived, up to step records at a time, and
// checks that the position never goes back or passes a record still to come.
func takeArrived(t testing.TB, s *Stream, step int) (offsets []int64, err error) {
	t.Helper()
	for s.Pending() {
		before := s.taken.Offset
		records, err := s.Peek(t.Context(), step, 1<<20)
		if errors.Is(err, ErrLarge) {
			if err = s.LoadLarge(t.Context()); err == nil {
				continue
			}
		}
		if err != nil {
			s.Release()
			return offsets, err
		}
		require.LessOrEqual(t, len(records), step)
		for _, record := range records {
			require.GreaterOrEqual(t, record.Offset, before)
			require.Equal(t, strconv.FormatInt(record.Offset, 10), string(bytes.TrimRight(record.Value, "x")))
			offsets, before = append(offsets, record.Offset), record.Offset+1
		}
		require.GreaterOrEqual(t, s.After(len(records)).Offset, before)
		s.Take(len(records))
		s.Release()
	}
	return offsets, nil
}

// readAll reads a log from an offset with fetches of limit bytes, until its end or an error.
func (l *modelLog) readAll(t testing.TB, f *Fetcher, from int64, limit, step int) (offsets []int64, at Position, err error) {
	t.Helper()
	s := openModel(f, 0, from)
	defer s.Close()
	for range len(l.batches) + 1 { // each fetch brings at least one batch
		fetchOnce(f, modelLeader, l.upTo(limit))
		more, err := takeArrived(t, s, step)
		if offsets = append(offsets, more...); err != nil {
			return offsets, s.taken, err
		}
	}
	return offsets, s.taken, nil
}
