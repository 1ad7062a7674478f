package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// franz-go decodes all of a batch's records and headers at once, which for tiny
// ones takes thirty times their size. Here each is measured first, and decoded
// only for the transaction that takes it.

// maxHead is the most bytes from a record's start to its key.
const maxHead = 5 + 1 + 10 + 5

// head is the start of an encoded record.
type head struct {
	// size is that of the whole record, and keyAt is where its key begins.
	size, keyAt    int64
	timestampDelta int64
	offsetDelta    int32
}

func readHead(data []byte) (h head, ok bool) {
	r := kbin.Reader{Src: data}
	length := r.Varint()
	h.size = int64(len(data)-len(r.Src)) + int64(length)
	r.Int8() // attributes, which Kafka does not use
	h.timestampDelta, h.offsetDelta = r.Varlong(), r.Varint()
	h.keyAt = int64(len(data) - len(r.Src))
	return h, r.Ok() && h.keyAt <= h.size
}

const (
	// headerCost is the memory that a header takes beyond its bytes, once it is decoded and on its way to quarantine.
	headerCost = 256
	// freeHeaders are not counted, so that an ordinary record costs its size. A batch's count of records bounds them.
	freeHeaders = 32
)

func costOfHeaders(count int) int64 { return headerCost * int64(max(count-freeHeaders, 0)) }

// measure checks an encoded record, and returns what it counts for against the limit and the budget.
func measure(h head, data []byte) (cost int64, ok bool) {
	r := kbin.Reader{Src: data[h.keyAt:h.size]}
	r.VarintBytes()
	r.VarintBytes()
	headers := int(r.VarintArrayLen())
	for range headers {
		r.VarintBytes()
		r.VarintBytes()
	}
	return h.size + costOfHeaders(headers), r.Ok()
}

// decodeRecord fills in all but the topic and the partition, from a record that [measure] has passed.
func decodeRecord(into *kgo.Record, batch *kmsg.RecordBatch, h head, data []byte) {
	r := kbin.Reader{Src: data[h.keyAt:h.size]}
	into.Key, into.Value = r.VarintBytes(), r.VarintBytes()
	if count := r.VarintArrayLen(); count > 0 {
		into.Headers = make([]kgo.RecordHeader, count)
		for i := range into.Headers {
			into.Headers[i] = kgo.RecordHeader{Key: r.VarintString(), Value: r.VarintBytes()}
		}
	}
	attributes := kgo.RecordAttrsOpts{Codec: codecOf(batch), Transactional: batch.Attributes&transactional != 0}
	millis := batch.FirstTimestamp + h.timestampDelta
	if batch.Attributes&logAppendTime != 0 {
		attributes.TimestampType, millis = 1, batch.MaxTimestamp
	}
	into.Attrs, into.Timestamp = kgo.NewRecordAttrs(attributes), time.Unix(0, millis*int64(time.Millisecond))
	into.Offset, into.LeaderEpoch = batch.FirstOffset+int64(h.offsetDelta), batch.PartitionLeaderEpoch
	into.ProducerID, into.ProducerEpoch = batch.ProducerID, batch.ProducerEpoch
}

func codecOf(batch *kmsg.RecordBatch) kgo.CompressionCodecType {
	return kgo.CompressionCodecType(batch.Attributes & codecBits) //nolint:gosec // three bits
}

// sizeOf is what a decoded record counts for in a transaction's batch.
func sizeOf(r *kgo.Record) int {
	size := len(r.Key) + len(r.Value) + int(costOfHeaders(len(r.Headers)))
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}
