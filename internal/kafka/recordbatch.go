package kafka

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// batch is one of Kafka's record batches, still compressed.
type batch struct {
	// data is nil for a transaction marker and for aborted records.
	data []byte
	size int
	// start is its first offset, if it has the present format.
	start int64
	end   Position
	// opened says that the reader has reached it.
	opened bool
	// lease has its next records, if they have been decompressed.
	lease *lease
}

func (b *batch) releaseLease() {
	if b.lease != nil {
		b.lease.release()
		b.lease = nil
	}
}

// Byte offsets in a batch. Every format starts with an offset and a length.
const (
	lengthAt  = 8
	lengthEnd = 12
	magicAt   = 16
)

// Bits of a batch's attributes.
const (
	codecBits     = 0x07
	logAppendTime = 0x08
	transactional = 0x10
	control       = 0x20
)

// split cuts a fetch's answer into batches by their headers alone, and returns
// those that end after the offset from. The last may have been cut short by the
// size limit; it is left for the next fetch.
func split(data []byte, aborted abortedTransactions, from int64) (batches []*batch) {
	for len(data) > magicAt {
		size := lengthEnd + int64(int32(binary.BigEndian.Uint32(data[lengthAt:])))
		if size > int64(len(data)) {
			break
		}
		if size <= magicAt {
			size = int64(len(data)) // no batch is this short; pass on the rest, for decoding to report
		}
		b := &batch{data: data[:size], size: int(size)}
		data = data[size:]

		var header kmsg.RecordBatch
		var hidden bool
		if err := header.ReadFrom(b.data); err == nil && header.Magic == 2 {
			b.end = Position{Offset: header.FirstOffset + int64(header.LastOffsetDelta) + 1, Epoch: header.PartitionLeaderEpoch}
			b.start, hidden = header.FirstOffset, aborted.hides(&header)
		} else {
			// An older format, whose offset is its last record's; or damage, which decoding reports.
			b.end = Position{Offset: header.FirstOffset + 1, Epoch: -1}
		}
		alreadyRead := b.end.Offset <= from
		switch {
		case (hidden || alreadyRead) && !checksumMatches(b.data):
			// Only decoding checks a batch, so a damaged header could have its
			// records dropped unseen. Keep it, for decoding to report.
			b.end.Offset = max(b.end.Offset, from+1)
		case alreadyRead:
			continue
		case hidden:
			b.data = nil
		}
		batches, from = append(batches, b), b.end.Offset
	}
	return batches
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksumMatches(data []byte) bool {
	if data[magicAt] < 2 {
		return binary.BigEndian.Uint32(data[lengthEnd:]) == crc32.ChecksumIEEE(data[magicAt:])
	}
	const sumAt, sumEnd = magicAt + 1, magicAt + 5
	return data[magicAt] == 2 && len(data) >= sumEnd && binary.BigEndian.Uint32(data[sumAt:]) == crc32.Checksum(data[sumEnd:], castagnoli)
}

// abortedTransactions has, by producer ID, the first offset of each aborted
// transaction in a fetch's answer whose marker is still to come.
type abortedTransactions map[int64][]int64

func abortedIn(answer *kmsg.FetchResponseTopicPartition) abortedTransactions {
	aborted := abortedTransactions{}
	for _, txn := range answer.AbortedTransactions {
		aborted[txn.ProducerID] = append(aborted[txn.ProducerID], txn.FirstOffset)
	}
	for _, offsets := range aborted {
		slices.Sort(offsets)
	}
	return aborted
}

// hides reports whether a batch is a marker or was aborted. It must see every batch, in order.
func (a abortedTransactions) hides(header *kmsg.RecordBatch) bool {
	starts := a[header.ProducerID]
	isAborted := header.Attributes&transactional != 0 && len(starts) > 0 && header.FirstOffset >= starts[0]
	isMarker := header.Attributes&control != 0
	if isAborted && isMarker {
		// The marker ends all that began before it. An entry left behind, as one
		// listed twice would be, would hide the producer's next transaction.
		ended, _ := slices.BinarySearch(starts, header.FirstOffset+1)
		a[header.ProducerID] = starts[ended:]
	}
	return isAborted || isMarker
}
