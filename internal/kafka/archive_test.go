package kafka

import (
	"bytes"
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestArchiveGivesBackEachRecordHoweverItWasMerged(t *testing.T) {
	field := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Just([]byte{}), rapid.SliceOfN(rapid.Byte(), 1, 9),
		rapid.Map(rapid.IntRange(archiveFrame-20, archiveFrame+20), func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, n) }))
	record := rapid.Custom(func(t *rapid.T) *kgo.Record {
		r := &kgo.Record{Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: rapid.String().Draw(t, "name"), Value: field.Draw(t, "header")})
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		var merged ArchiveWriter
		var written []*kgo.Record
		for _, batch := range rapid.SliceOfN(rapid.SliceOfN(record, 0, 2), 1, 3).Draw(t, "batches") {
			var w ArchiveWriter
			for _, r := range batch {
				w.Add(r)
			}
			merged.Append(&w)
			written = append(written, batch...)
		}
		var reader ArchiveReader
		reader.Reset(merged.Bytes())
		for _, want := range written {
			got, err := reader.Next()
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		_, err := reader.Next()
		require.ErrorContains(t, err, "damaged")
	})
}

// An archive is stored data. If this fails, change the code and leave the value.
func TestStoredArchiveStillOpens(t *testing.T) {
	want := &kgo.Record{Key: []byte("k"), Headers: []kgo.RecordHeader{{Key: "a", Value: []byte{}}, {Key: "b"}}}
	stored, err := hex.DecodeString("28b52ffd0000510000" + "026b0104026100026201")
	require.NoError(t, err)
	var reader ArchiveReader
	reader.Reset(stored)
	got, err := reader.Next()
	require.NoError(t, err)
	require.Equal(t, want, got)
}
