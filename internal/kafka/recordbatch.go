package kafka

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// batch is one of Kafka's record batches, still compressed.
type batch struct {
	// data is nil for a transaction marker and for aborted records.
	data []byte
	size int
	end  Position
}

const (
	lengthEnd     = 12 // every format starts with an offset and a length
	magicAt       = 16
	transactional = 0x10
	control       = 0x20
)

// split cuts a fetched range into batches by their headers alone. The last may
// have been cut short by the size limit; it is left for the next fetch.
func split(data []byte, aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction) (batches []batch) {
	abortedFrom := map[int64][]int64{}
	for _, txn := range aborted {
		abortedFrom[txn.ProducerID] = append(abortedFrom[txn.ProducerID], txn.FirstOffset)
	}
	for _, offsets := range abortedFrom {
		slices.Sort(offsets)
	}
	for len(data) > magicAt {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[8:]))
		if size <= magicAt || size > len(data) {
			break
		}
		b := batch{data: data[:size], size: size}
		data = data[size:]

		var header kmsg.RecordBatch
		if err := header.ReadFrom(b.data); err != nil || header.Magic != 2 {
			// An older format, whose offset is its last record's; or damage, which decoding reports.
			b.end = Position{Offset: header.FirstOffset + 1, Epoch: -1}
			batches = append(batches, b)
			continue
		}
		b.end = Position{Offset: header.FirstOffset + int64(header.LastOffsetDelta) + 1, Epoch: header.PartitionLeaderEpoch}
		from := abortedFrom[header.ProducerID]
		isAborted := header.Attributes&transactional != 0 && len(from) > 0 && header.FirstOffset >= from[0]
		isMarker := header.Attributes&control != 0
		if isAborted && isMarker {
			abortedFrom[header.ProducerID] = from[1:]
		}
		if isAborted || isMarker {
			b.data = nil
		}
		batches = append(batches, b)
	}
	return batches
}
