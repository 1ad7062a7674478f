package kafka

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// section is a run of one batch's records, decompressed and checked. An ordinary batch is one section.
type section struct {
	header kmsg.RecordBatch
	// encoded has the records that are not yet taken. For Kafka's old formats, decoded has them.
	encoded []byte
	decoded []*kgo.Record
	// last says that the batch has no record after these.
	last bool
	// cost is the memory that the section keeps.
	cost int64
}

// dropBefore leaves out the records before an offset.
func (c *section) dropBefore(offset int64) {
	for len(c.decoded) > 0 && c.decoded[0].Offset < offset {
		c.decoded = c.decoded[1:]
	}
	for len(c.encoded) > 0 {
		h, _ := readHead(c.encoded)
		if c.header.FirstOffset+int64(h.offsetDelta) >= offset {
			return
		}
		c.encoded = c.encoded[h.size:]
	}
}

func (c *section) isEmpty() bool { return len(c.encoded) == 0 && len(c.decoded) == 0 }

// pop decodes the first record, and drops it from the section.
func (c *section) pop(into *kgo.Record) {
	if len(c.decoded) > 0 {
		*into, c.decoded = *c.decoded[0], c.decoded[1:]
		return
	}
	h, _ := readHead(c.encoded)
	decodeRecord(into, &c.header, h, c.encoded)
	c.encoded = c.encoded[h.size:]
}

// room is the memory that reading a section may take.
type room struct{ records, window int64 }

var (
	smallRoom = room{records: SmallBytes, window: ordinaryWindow}
	largeRoom = room{records: 16 << 20, window: ordinaryWindow}
)

func (r room) bytes() int64 { return r.records + r.window }

func (r room) atLeast(other room) room {
	return room{records: max(r.records, other.records), window: max(r.window, other.window)}
}

// needsRoomError says that the next section takes at least this much.
type needsRoomError struct{ room }

func (needsRoomError) Error() string { return "the next records need more memory" }

// Each section is decompressed from the batch's start. The small pool passes over only
// this much on the way, so that its holders are all quick.
const maxSmallSkip = 16 << 20

var errShort = errors.New("it has fewer records than its header says")

// sectionReader reads one section of a batch.
type sectionReader struct {
	batch *batch
	// from is the first offset wanted.
	from int64
	room room
	// limit bounds one record.
	limit int64
	// custom is the user's own decompressor, or nil. Its memory is theirs to bound.
	custom kgo.Decompressor

	header kmsg.RecordBatch
	// passed counts the records before the next one.
	passed int32
}

// read fails with a needsRoomError, an [UnreadableError], or the context's error.
func (r *sectionReader) read(ctx context.Context) (c section, err error) {
	switch {
	case r.header.ReadFrom(r.batch.data) != nil || r.header.Magic != 2:
		c, err = r.readOldFormat()
	case !checksumMatches(r.batch.data):
		err = errors.New("its checksum does not match")
	case r.header.NumRecords < 0:
		err = errors.New("its count of records is negative")
	case r.header.NumRecords == 0:
		c.last = true // compaction can leave a batch's header alone
	default:
		c, err = r.readRecords(ctx)
	}
	if err == nil || ctx.Err() != nil {
		return c, ctx.Err()
	}
	if need, is := errors.AsType[needsRoomError](err); is {
		return c, need
	}
	if unreadable, is := errors.AsType[*UnreadableError](err); is {
		return c, unreadable
	}
	return c, &UnreadableError{Next: r.batch.end.Offset, Err: fmt.Errorf("the record batch that ends at offset %d cannot be read: %w", r.batch.end.Offset-1, err)}
}

func (r *sectionReader) readRecords(ctx context.Context) (section, error) {
	p, err := r.payload(codecOf(&r.header), r.header.Records)
	if err != nil {
		return section{}, err
	}
	if data, ok := p.whole(r.room.window); ok {
		return r.cut(data, true)
	}
	source, done, err := r.open(p)
	if err != nil {
		return section{}, err
	}
	defer done()
	buffered := fromPool[*bufio.Reader](&bufferedReaders)
	buffered.Reset(source)
	defer func() { buffered.Reset(nil); bufferedReaders.Put(buffered) }()
	if err := r.skip(ctx, buffered); err != nil {
		return section{}, err
	}
	data, ended, err := readUpTo(buffered, r.room.records)
	if err != nil {
		return section{}, err
	}
	return r.cut(data, ended)
}

var bufferedReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 32<<10) }}

func (r *sectionReader) payload(codec kgo.CompressionCodecType, data []byte) (p payload, err error) {
	if r.custom == nil || codec == kgo.CodecNone {
		return payload{codec, data}, nil
	}
	p.data, err = r.custom.Decompress(data, codec)
	return p, err
}

func (r *sectionReader) open(p payload) (records io.Reader, done func(), err error) {
	switch window := p.window(); {
	case window > max(r.limit, ordinaryWindow):
		return nil, nil, &UnreadableError{Next: r.batch.end.Offset, TooLarge: true, Err: fmt.Errorf(
			"the record batch that ends at offset %d is too large: it takes %d bytes to decompress, and the limit is %d", r.batch.end.Offset-1, window, r.limit)}
	case window > r.room.window:
		return nil, nil, needsRoomError{room{window: window}}
	}
	return p.open(r.room.window)
}

// skip reads up to the first record that is wanted, and checks that there is room for it.
func (r *sectionReader) skip(ctx context.Context, records *bufio.Reader) error {
	for skipped := int64(0); r.passed < r.header.NumRecords; r.passed++ {
		start, err := records.Peek(maxHead)
		h, ok := readHead(start)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case !ok:
			return errShort
		case r.offsetOf(h) >= r.from:
			return r.admit(h, h.size)
		}
		if skipped += h.size; skipped > maxSmallSkip && r.room == smallRoom {
			return needsRoomError{largeRoom}
		}
		for left := h.size; left > 0; left -= SmallBytes {
			if _, err := records.Discard(int(min(left, SmallBytes))); err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
		}
	}
	return nil
}

func (r *sectionReader) offsetOf(h head) int64 { return r.header.FirstOffset + int64(h.offsetDelta) }

// admit fails unless a record of this cost can be a section's first.
func (r *sectionReader) admit(h head, cost int64) error {
	switch {
	case cost > r.limit:
		return &UnreadableError{Next: r.offsetOf(h) + 1, TooLarge: true, Err: fmt.Errorf(
			"the record at offset %d is too large: it takes %d bytes once decompressed, and the limit is %d", r.offsetOf(h), cost, r.limit)}
	case cost > r.room.records:
		return needsRoomError{room{records: cost}}
	}
	return nil
}

// readUpTo reports whether the source ended before so many bytes.
func readUpTo(source io.Reader, size int64) (data []byte, ended bool, err error) {
	if size == SmallBytes {
		scratch := fromPool[*[SmallBytes]byte](&scratchBuffers)
		defer func() { data = bytes.Clone(data); scratchBuffers.Put(scratch) }()
		data = scratch[:]
	} else {
		data = make([]byte, size)
	}
	// io.ReadFull would report a source that is cut short as one that has ended.
	n := 0
	for n < len(data) && err == nil {
		var more int
		more, err = source.Read(data[n:])
		n += more
	}
	if errors.Is(err, io.EOF) {
		return data[:n], true, nil
	}
	return data[:n], false, err
}

// cut returns the wanted records in data that there is room for. Unless the batch ended with it, data may stop within a record.
func (r *sectionReader) cut(data []byte, ended bool) (section, error) {
	var start, end, cost int64
	previous := int32(-1)
	for ; r.passed < r.header.NumRecords; r.passed++ {
		h, ok := readHead(data[end:])
		if !ok || end+h.size > int64(len(data)) {
			if ended || start == end {
				return section{}, errShort
			}
			break
		}
		if h.offsetDelta <= previous || h.offsetDelta > r.header.LastOffsetDelta {
			return section{}, errors.New("its records' offsets are out of order")
		}
		if previous = h.offsetDelta; r.offsetOf(h) < r.from {
			start, end = end+h.size, end+h.size
			continue
		}
		own, ok := measure(h, data[end:])
		if !ok {
			return section{}, fmt.Errorf("the record at offset %d is damaged", r.offsetOf(h))
		}
		if own > r.limit || cost+own > r.room.records {
			if start == end {
				return section{}, r.admit(h, own)
			}
			break
		}
		end, cost = end+h.size, cost+own
	}
	return section{header: r.header, encoded: data[start:end], last: r.passed == r.header.NumRecords, cost: int64(cap(data)) + cost - (end - start)}, nil
}
