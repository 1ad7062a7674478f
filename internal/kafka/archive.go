package kafka

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

// An archive is stored data: a series of zstd frames, which hold one record after another.
// A record is its key, its value, its count of headers, and each header's name and value.
// Counts and lengths are signed varints, and the length -1 stands for nil.

const (
	// archiveFrame is how many bytes are compressed at a time, so a large record is never copied whole.
	archiveFrame = 512 << 10
	// maxArchivedField is beyond any that the relay sends.
	maxArchivedField = DefaultMaxRecordBytes
)

var archiveEncoder = sync.OnceValue(func() *zstd.Encoder {
	// It fails only on an invalid option.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(archiveFrame))
	return encoder
})

// ArchiveWriter compresses records' keys, values and headers. The zero value is ready to use.
type ArchiveWriter struct {
	frames, uncompressed []byte
}

// Grow makes room for records of about this many bytes.
func (w *ArchiveWriter) Grow(bytes int) {
	w.uncompressed = slices.Grow(w.uncompressed, max(min(bytes, archiveFrame-len(w.uncompressed)), 0))
}

// Add copies what it needs of the record.
func (w *ArchiveWriter) Add(record *kgo.Record) {
	w.addField(record.Key)
	w.addField(record.Value)
	w.addCount(len(record.Headers))
	for _, header := range record.Headers {
		w.addCount(len(header.Key))
		w.uncompressed = append(w.uncompressed, header.Key...)
		w.addField(header.Value)
	}
}

func (w *ArchiveWriter) addCount(n int) {
	w.uncompressed = binary.AppendVarint(w.uncompressed, int64(n))
}

func (w *ArchiveWriter) addField(field []byte) {
	if field == nil {
		w.addCount(-1)
	} else {
		w.addCount(len(field))
	}
	w.write(field)
}

func (w *ArchiveWriter) write(data []byte) {
	for len(w.uncompressed)+len(data) >= archiveFrame {
		room := max(archiveFrame-len(w.uncompressed), 0)
		w.uncompressed, data = append(w.uncompressed, data[:room]...), data[room:]
		before := len(w.frames)
		if w.compress(); len(w.frames)-before > archiveFrame/2 {
			// The rest will hardly shrink either. Growing a frame at a time would leave several copies for the garbage collector.
			w.frames = slices.Grow(w.frames, len(data))
		}
	}
	w.uncompressed = append(w.uncompressed, data...)
}

func (w *ArchiveWriter) compress() {
	if len(w.uncompressed) > 0 {
		w.frames, w.uncompressed = archiveEncoder().EncodeAll(w.uncompressed, w.frames), w.uncompressed[:0]
	}
}

// Append adds the records of another writer. Small ones are compressed together, which is better than apart.
func (w *ArchiveWriter) Append(other *ArchiveWriter) {
	if len(other.frames) > 0 {
		w.compress()
		w.frames = append(w.frames, other.frames...)
	}
	w.write(other.uncompressed)
}

// Size is about how much memory it holds.
func (w *ArchiveWriter) Size() int { return len(w.frames) + len(w.uncompressed) }

// Bytes returns the archive of the records so far, or nil if there are none.
func (w *ArchiveWriter) Bytes() []byte {
	w.compress()
	return w.frames
}

// EraseFromArchive returns an archive of count records in which those at the places, from 1,
// have no key, value or headers. They keep their places, by which a delivery record describes them.
func EraseFromArchive(archive []byte, count int, places []int32) ([]byte, error) {
	var reader ArchiveReader
	var writer ArchiveWriter
	reader.Reset(archive)
	for place := range int32(count) {
		record, err := reader.Next()
		if err != nil {
			return nil, err
		}
		if slices.Contains(places, place+1) {
			record = &kgo.Record{}
		}
		writer.Add(record)
	}
	return writer.Bytes(), nil
}

// ArchiveReader decodes what an [ArchiveWriter] wrote, a record at a time. The zero value is ready to use.
type ArchiveReader struct {
	decoder  *zstd.Decoder
	buffered *bufio.Reader
	err      error
}

// Reset starts on another archive.
func (r *ArchiveReader) Reset(archive []byte) {
	if r.decoder == nil {
		// With no concurrency it starts no goroutine, and so needs no closing.
		r.decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		r.buffered = bufio.NewReaderSize(nil, 64<<10)
	}
	r.err = r.decoder.Reset(bytes.NewReader(archive))
	r.buffered.Reset(r.decoder)
}

// Next returns the next record, which has no topic.
func (r *ArchiveReader) Next() (*kgo.Record, error) {
	record := &kgo.Record{Key: r.field()}
	record.Value = r.field()
	for left := r.count(); left > 0 && r.err == nil; left-- {
		name := r.field()
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(name), Value: r.field()})
	}
	if r.err != nil {
		return nil, fmt.Errorf("the archive is damaged: %w", r.err)
	}
	return record, nil
}

func (r *ArchiveReader) count() (n int64) {
	if r.err == nil {
		if n, r.err = binary.ReadVarint(r.buffered); n < -1 || n > maxArchivedField {
			r.err = errors.New("a length is out of range")
		}
	}
	return n
}

func (r *ArchiveReader) field() []byte {
	length := r.count()
	if r.err != nil || length < 0 {
		return nil
	}
	field := make([]byte, length)
	_, r.err = io.ReadFull(r.buffered, field)
	return field
}
