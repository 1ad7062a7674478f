package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// franz-go decompresses a batch whole, and learns its size only by allocating it.
// These read one as a stream, so a record's length is known before it is stored.

// ordinaryWindow covers the working memory of gzip, of lz4, and of zstd up to level 19.
const ordinaryWindow = 8 << 20

// payload is a batch's records, still compressed.
type payload struct {
	codec kgo.CompressionCodecType
	data  []byte
}

// window is the memory that the codec needs, apart from its output.
func (p payload) window() int64 {
	window := int64(ordinaryWindow)
	switch p.codec {
	case kgo.CodecZstd:
		// A header that cannot be read is left for the decoder to report.
		var header zstd.Header
		if header.Decode(p.data) == nil && header.SingleSegment {
			header.WindowSize = header.FrameContentSize
		}
		window = max(window, int64(min(header.WindowSize, 1<<62))) //nolint:gosec // bounded by min
	case kgo.CodecSnappy:
		// A block can only be decoded whole.
		for blocks := newSnappyReader(p.data); len(blocks.rest) > 0; {
			size, _ := s2.DecodedLen(blocks.nextBlock())
			window = max(window, int64(size))
		}
	default:
	}
	return window
}

var (
	scratchBuffers = sync.Pool{New: func() any { return new([SmallBytes]byte) }}
	gzipReaders    = sync.Pool{New: func() any { return new(gzip.Reader) }}
	lz4Readers     = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	smallZstd      = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderLowmem(true), zstd.WithDecodeAllCapLimit(true))
	})
)

func fromPool[T any](p *sync.Pool) T {
	value, _ := p.Get().(T)
	return value
}

// whole returns all the records if one call can get them, within the window or
// [SmallBytes]. That is quicker than a stream, which is left to report any damage.
func (p payload) whole(window int64) (records []byte, ok bool) {
	switch {
	case p.codec == kgo.CodecNone:
		return p.data, true
	case p.codec == kgo.CodecSnappy && !isXerial(p.data) && p.window() <= window:
		records, err := s2.Decode(nil, p.data)
		return records, err == nil
	case p.codec == kgo.CodecZstd:
		decoder, err := smallZstd()
		if err != nil {
			return nil, false
		}
		scratch := fromPool[*[SmallBytes]byte](&scratchBuffers)
		defer scratchBuffers.Put(scratch)
		if records, err = decoder.DecodeAll(p.data, scratch[:0]); err == nil {
			return bytes.Clone(records), true
		}
	}
	return nil, false
}

// open returns the records as a stream. The caller must call done.
func (p payload) open(window int64) (records io.Reader, done func(), err error) {
	source := bytes.NewReader(p.data)
	switch p.codec {
	case kgo.CodecGzip:
		r := fromPool[*gzip.Reader](&gzipReaders)
		return r, func() { source.Reset(nil); gzipReaders.Put(r) }, r.Reset(source)
	case kgo.CodecLz4:
		r := fromPool[*lz4.Reader](&lz4Readers)
		r.Reset(source)
		return r, func() { r.Reset(nil); lz4Readers.Put(r) }, nil
	case kgo.CodecSnappy:
		return newSnappyReader(p.data), func() {}, nil
	case kgo.CodecZstd:
		r, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxWindow(uint64(window))) //nolint:gosec // a size
		if err != nil {
			return nil, nil, err
		}
		return r, r.Close, nil
	default:
		return nil, nil, fmt.Errorf("it has the unknown compression type %d", p.codec)
	}
}

// snappyReader reads one bare block, or the blocks in the xerial framing that Java's client writes.
type snappyReader struct {
	rest           []byte
	framed         bool
	buffer, unread []byte
}

const xerialHeaderSize = 16

func isXerial(data []byte) bool {
	return len(data) >= xerialHeaderSize && bytes.HasPrefix(data, []byte("\x82SNAPPY\x00"))
}

func newSnappyReader(data []byte) *snappyReader {
	if isXerial(data) {
		return &snappyReader{rest: data[xerialHeaderSize:], framed: true}
	}
	return &snappyReader{rest: data}
}

// nextBlock returns nil if the framing is damaged.
func (r *snappyReader) nextBlock() (block []byte) {
	block, r.rest = r.rest, nil
	if !r.framed {
		return block
	}
	if len(block) < 4 || int64(binary.BigEndian.Uint32(block)) > int64(len(block)-4) {
		return nil
	}
	end := 4 + int(binary.BigEndian.Uint32(block))
	r.rest = block[end:]
	return block[4:end]
}

func (r *snappyReader) Read(into []byte) (n int, err error) {
	for len(r.unread) == 0 {
		if len(r.rest) == 0 {
			return 0, io.EOF
		}
		block := r.nextBlock()
		if block == nil {
			return 0, errors.New("its snappy framing is damaged")
		}
		if r.buffer, err = s2.Decode(r.buffer[:cap(r.buffer)], block); err != nil {
			return 0, err
		}
		r.unread = r.buffer
	}
	n = copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
