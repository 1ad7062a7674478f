package kafka

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// oldMessageCost is the memory that franz-go takes for a message, beyond its bytes.
const oldMessageCost = 384

// readOldFormat leaves the formats from before Kafka 0.11 to franz-go, which also
// reports a header that is damaged. Such a batch is one section, and the limit on a record bounds all of it.
func (r *sectionReader) readOldFormat() (section, error) {
	bounded := &oldFormatDecompressor{reader: r, cost: int64(len(r.batch.data))}
	if err := bounded.admit(); err != nil {
		return section{}, err
	}
	p, reached := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: r.from},
		&kmsg.FetchResponseTopicPartition{RecordBatches: r.batch.data}, bounded, nil)
	switch {
	case bounded.err != nil:
		return section{}, bounded.err
	case p.Err != nil:
		return section{}, p.Err
	case reached < r.batch.end.Offset:
		return section{}, errShort
	}
	return section{decoded: p.Records, last: true, cost: bounded.cost}, nil
}

// oldFormatDecompressor refuses a set of messages that there is no room to decode.
type oldFormatDecompressor struct {
	reader *sectionReader
	cost   int64
	err    error
}

func (d *oldFormatDecompressor) Decompress(data []byte, codec kgo.CompressionCodecType) (messages []byte, _ error) {
	messages, d.err = d.decompress(data, codec)
	return messages, d.err
}

func (d *oldFormatDecompressor) decompress(data []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	r := d.reader
	p, err := r.payload(codec, data)
	if err != nil || p.codec == kgo.CodecNone {
		return p.data, err
	}
	source, done, err := r.open(p)
	if err != nil {
		return nil, err
	}
	defer done()
	messages, ended, err := readUpTo(source, r.room.records)
	if err != nil {
		return nil, err
	}
	if !ended {
		// The size is not known, so the room grows until it is enough or over the limit.
		d.cost = max(min(4*r.room.records, r.limit), r.room.records+1)
		return nil, d.admit()
	}
	d.cost = int64(len(messages))
	for at := int64(0); at+lengthEnd <= int64(len(messages)); at += lengthEnd + int64(binary.BigEndian.Uint32(messages[at+lengthAt:])) {
		d.cost += oldMessageCost
	}
	return messages, d.admit()
}

func (d *oldFormatDecompressor) admit() error {
	switch r := d.reader; {
	case d.cost > r.limit:
		return &UnreadableError{Next: r.batch.end.Offset, TooLarge: true, Err: fmt.Errorf(
			"the record batch that ends at offset %d is too large: it takes over the limit of %d bytes once decompressed", r.batch.end.Offset-1, r.limit)}
	case d.cost > r.room.records:
		return needsRoomError{room{records: d.cost}}
	}
	return nil
}
