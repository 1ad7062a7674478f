package kafka

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

const wholeLog = 1 << 20

func TestStreamGivesExactlyTheCommittedRecords(t *testing.T) {
	t.Parallel()
	listedTwice := newModelLog().write(7, 2).abort(7).write(7, 1).commit(7)
	listedTwice.aborted = append(listedTwice.aborted, listedTwice.aborted...)
	for name, c := range map[string]struct {
		log  *modelLog
		from int64
		want []int64
	}{
		"plain batches":                        {newModelLog().plain(2).plain(1), 0, []int64{0, 1, 2}},
		"a start inside a batch":               {newModelLog().plain(4), 2, []int64{2, 3}},
		"a commit marker at the end":           {newModelLog().write(7, 2).commit(7), 0, []int64{0, 1}},
		"nothing but markers":                  {newModelLog().commit(7).abort(8), 0, nil},
		"an aborted transaction":               {newModelLog().plain(1).write(7, 2).write(7, 1).abort(7).plain(1), 0, []int64{0, 5}},
		"an abort between two commits":         {newModelLog().write(7, 1).commit(7).write(7, 1).abort(7).write(7, 1).commit(7), 0, []int64{0, 4}},
		"a commit between two aborts":          {newModelLog().write(7, 1).abort(7).write(7, 1).commit(7).write(7, 1).abort(7), 0, []int64{2}},
		"two producers interleaved":            {newModelLog().write(7, 1).write(8, 1).write(7, 1).commit(8).plain(1).abort(7), 0, []int64{1, 4}},
		"a start inside an aborted batch":      {newModelLog().write(7, 3).abort(7).write(7, 1).commit(7), 1, []int64{4}},
		"a start at an abort marker":           {newModelLog().write(7, 3).abort(7).write(7, 1).commit(7), 3, []int64{4}},
		"an abort that the broker lists twice": {listedTwice, 0, []int64{3}},
		"batches compacted away":               {newModelLog().plain(1).gap(10).plain(1), 0, []int64{0, 11}},
		"a start inside a gap":                 {newModelLog().plain(1).gap(10).plain(1), 5, []int64{11}},
		"records compacted out of a batch":     {newModelLog().write(noProducer, 5, 0, 2, 4), 0, []int64{1, 3}},
		"a batch compacted to its header":      {newModelLog().plain(1).write(noProducer, 2, 0, 1), 0, []int64{0}},
		"the old format, compressed":           {newModelLog().legacy().legacySet(3).plain(1), 2, []int64{2, 3, 4}},
		"the old message format":               {newModelLog().legacy().legacy().plain(1), 1, []int64{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := steppedFetcher(t)
			// Every limit, so that a fetch is cut short at every byte.
			for limit := range len(c.log.answer(0, wholeLog).RecordBatches) + 1 {
				got, at, err := c.log.readAll(t, f, c.from, limit, 2)
				require.NoError(t, err)
				require.Equal(t, c.want, got, "fetches of %d bytes", limit)
				require.Equal(t, c.log.end, at.Offset, "fetches of %d bytes", limit)
			}
		})
	}
}

func TestDamagedBatchIsReportedAfterTheRecordsBeforeIt(t *testing.T) {
	t.Parallel()
	const attributesAt, lastDeltaAt = 22, 23
	for name, c := range map[string]struct {
		damage func(batch []byte)
		next   int64
	}{
		"in a record":                      {func(b []byte) { b[len(b)-2] ^= 1 }, 5},
		"that makes it look like a marker": {func(b []byte) { b[attributesAt] |= control }, 5},
		"that makes it look read already":  {func(b []byte) { b[lastDeltaAt] |= 0x80 }, 3},
		"to its length":                    {func(b []byte) { binary.BigEndian.PutUint32(b[8:], 0) }, 3},
		"that makes its length negative":   {func(b []byte) { b[8] |= 0x80 }, 3},
		"to its format's number":           {func(b []byte) { b[magicAt] = 9 }, 3},
		"to a record, under a valid sum":   {func(b []byte) { b[len(b)-8] += 2; sealBatch(b) }, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := newModelLog().plain(2).plain(3).plain(1)
			c.damage(log.batches[1].data)
			got, at, err := log.readAll(t, steppedFetcher(t), 0, wholeLog, 10)
			require.Equal(t, []int64{0, 1}, got)
			require.EqualValues(t, 2, at.Offset)
			var unreadable *UnreadableError
			require.ErrorAs(t, err, &unreadable)
			require.Equal(t, c.next, unreadable.Next)
		})
	}
}

func TestPeekKeepsToItsSizeAndPositionsCarryTheEpoch(t *testing.T) {
	t.Parallel()
	log := newModelLog()
	log.epoch = 3
	log.plain(2).epoch = 4
	log.write(7, 2).commit(7)
	f := steppedFetcher(t)
	s := openModel(f, 0, 0)
	fetchOnce(f, modelLeader, log.upTo(wholeLog))

	defer s.Close()

	records, err := s.Peek(t.Context(), 10, 1) // each value is one byte
	require.NoError(t, err)
	require.Len(t, records, 1)
	require.Equal(t, []Position{{0, -1}, {1, 3}}, []Position{s.After(0), s.After(1)})
	s.Release()

	records, err = s.Peek(t.Context(), 10, 10)
	require.NoError(t, err)
	require.Len(t, records, 2, "a new epoch begins a new transaction")
	require.Equal(t, Position{2, 3}, s.After(2))
	s.Take(2)
	s.Release()

	records, err = s.Peek(t.Context(), 10, 10)
	require.NoError(t, err)
	require.Len(t, records, 2)
	require.Equal(t, []Position{{3, 4}, {5, 4}}, []Position{s.After(1), s.After(2)}, "past the marker")
	asked := fetchOnce(f, modelLeader, log.upTo(wholeLog)).Topics[0].Partitions[0]
	require.Equal(t, Position{5, 4}, Position{asked.FetchOffset, asked.LastFetchedEpoch})
}

// randomLog mixes plain and transactional batches of three producers with markers, gaps and compaction.
func randomLog(random *rand.Rand) *modelLog {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression()}
	log := newModelLog()
	for range random.IntN(30) {
		log.codec = codecs[random.IntN(len(codecs))]
		switch producer, n := random.Int64N(3), 1+random.IntN(4); random.IntN(9) {
		case 0:
			log.commit(producer)
		case 1, 2:
			log.abort(producer)
		case 3:
			log.gap(int64(n)).epoch++
		case 4:
			log.write(noProducer, n, random.IntN(n), random.IntN(n))
		case 5:
			log.plain(n)
		default:
			log.write(producer, n, random.IntN(2*n))
		}
	}
	return log.commit(0).abort(1).commit(2)
}

func FuzzStreamGivesExactlyTheCommittedRecords(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed, uint16(seed*7), uint8(seed))
	}
	fetcher := steppedFetcher(f)
	f.Fuzz(func(t *testing.T, seed uint64, limit uint16, step uint8) {
		random := rand.New(rand.NewPCG(seed, 0))
		log := randomLog(random)
		from := random.Int64N(log.end)
		got, at, err := log.readAll(t, fetcher, from, int(limit), 1+int(step%8))
		require.NoError(t, err)
		require.Equal(t, log.visibleFrom(from), got)
		require.Equal(t, Position{log.end, log.epoch}, at)
	})
}

// Kafka's checksum covers a batch from its format's number on, so that is where the damage goes.
func FuzzDamageNeverSkipsARecordInSilence(f *testing.F) {
	for seed := range uint64(200) {
		f.Add(seed, uint8(seed%50), uint8(1<<(seed%8)))
	}
	fetcher := steppedFetcher(f)
	f.Fuzz(func(t *testing.T, seed uint64, at, flip uint8) {
		random := rand.New(rand.NewPCG(seed, 0))
		log := randomLog(random)
		data := log.batches[random.IntN(len(log.batches))].data
		data[magicAt+int(at)%(len(data)-magicAt)] ^= flip
		from := random.Int64N(log.end)

		got, reached, err := log.readAll(t, fetcher, from, wholeLog, 3)
		want := log.visibleFrom(from)
		if err != nil {
			var unreadable *UnreadableError
			require.ErrorAs(t, err, &unreadable)
			require.Greater(t, unreadable.Next, reached.Offset, "a skip must make progress")
			want = slices.DeleteFunc(want, func(offset int64) bool { return offset >= reached.Offset })
		}
		require.True(t, slices.Equal(want, got), "want %v, got %v", want, got)
	})
}
