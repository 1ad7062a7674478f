package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	// ErrLarge means that the next records need [Stream.LoadLarge].
	ErrLarge = errors.New("the next records are large")
	// ErrDropped means that what had arrived made way for other partitions, and will be fetched again.
	ErrDropped = errors.New("the fetched records were dropped")

	errWouldWait = errors.New("there is no room at once")
)

// Peek returns the next records that have arrived, within count and about size
// bytes. There may be none though the position moves, as past a transaction
// marker. An error comes only after all that came before it has been taken.
//
// The records count against the process's budget until [Stream.Release], which
// must follow. Peek may wait for other readers to release theirs.
func (s *Stream) Peek(ctx context.Context, count, size int) ([]*kgo.Record, error) {
	s.records, s.peeked = nil, s.taken
	var spare []kgo.Record
	for i := 0; len(s.records) < count && size > 0; i++ {
		first := i == 0
		b, err := s.batchAt(i)
		// A transaction stays within one leader epoch, so that positions show exactly where each epoch ended.
		if b == nil || !first && b.end.Epoch != s.peeked.Epoch {
			if first {
				return nil, err
			}
			break
		}
		c, err := s.sectionOf(ctx, b, first)
		if err != nil {
			if first {
				return nil, err
			}
			break
		}
		for ; !c.isEmpty() && len(s.records) < count && size > 0; spare = spare[1:] {
			if len(spare) == 0 {
				spare = make([]kgo.Record, min(count-len(s.records), max(len(s.records), 4)))
			}
			r := &spare[0]
			c.pop(r)
			r.Topic, r.Partition = s.partition.Topic, s.partition.Number
			s.records, s.peeked, size = append(s.records, r), Position{r.Offset + 1, b.end.Epoch}, size-sizeOf(r)
		}
		if !c.isEmpty() || !c.last {
			break
		}
		s.peeked = b.end
	}
	return s.records, nil
}

// sectionOf returns the batch's next records. Only a reader that holds no room may wait for some.
func (s *Stream) sectionOf(ctx context.Context, b *batch, mayWait bool) (c section, err error) {
	if b.data == nil {
		return section{last: true}, nil
	}
	if b.lease != nil && b.lease.resume() {
		if b.lease.section.dropBefore(s.taken.Offset); !b.lease.section.isEmpty() || b.lease.section.last {
			return b.lease.section, nil
		}
	}
	b.releaseLease()
	var l *lease
	if mayWait {
		l, err = smallPool.acquire(ctx, smallRoom.bytes())
	} else if l = smallPool.tryAcquire(smallRoom.bytes()); l == nil {
		err = errWouldWait
	}
	if err == nil {
		err = s.load(ctx, b, l, smallRoom)
	}
	if need, is := errors.AsType[needsRoomError](err); is {
		s.needs, err = need.room, ErrLarge
	}
	if err != nil {
		return section{}, err
	}
	return l.section, nil
}

// load decompresses the batch's next section into the lease, or releases that.
func (s *Stream) load(ctx context.Context, b *batch, l *lease, within room) error {
	reader := sectionReader{batch: b, from: s.taken.Offset, room: within, limit: s.fetcher.maxRecordBytes, custom: s.fetcher.customDecompressor}
	c, err := reader.read(ctx)
	if err != nil {
		l.release()
		return err
	}
	l.shrink(c.cost)
	l.section, b.lease = c, l
	return nil
}

// LoadLarge follows [ErrLarge]. It waits for its turn among the process's large
// records, so the caller must hold nothing that they may be waiting for. If it
// succeeds, the next [Stream.Peek] has the records. [Stream.Release] must follow either way.
func (s *Stream) LoadLarge(ctx context.Context) error {
	for within := largeRoom.atLeast(s.needs); ; {
		s.Release()
		l, err := acquireLarge(ctx, within.bytes())
		if err != nil {
			return err
		}
		b, err := s.awaitFirstBatch(ctx)
		if b == nil || b.data == nil {
			l.release()
			return err
		}
		err = s.load(ctx, b, l, within)
		need, is := errors.AsType[needsRoomError](err)
		if !is {
			return err
		}
		within = within.atLeast(need.room)
	}
}

// refetchWait bounds how long a stream keeps its turn while a batch that was dropped is fetched again.
const refetchWait = 3 * time.Second

func (s *Stream) awaitFirstBatch(ctx context.Context) (*batch, error) {
	ctx, cancel := context.WithTimeout(ctx, refetchWait)
	defer cancel()
	for {
		b, err := s.batchAt(0)
		if !errors.Is(err, ErrDropped) || ctx.Err() != nil {
			return b, err
		}
		select {
		case <-s.ready:
		case <-ctx.Done():
		}
	}
}

// After is the position once n of the peeked records are done.
func (s *Stream) After(n int) Position {
	switch n {
	case len(s.records):
		return s.peeked
	case 0:
		return s.taken
	}
	return Position{Offset: s.records[n-1].Offset + 1, Epoch: s.records[n-1].LeaderEpoch}
}

// Take marks n of the peeked records as done.
func (s *Stream) Take(n int) { s.taken = s.After(n) }

// NoteProgress says that work on the peeked records is under way, so that they are not the first to be dropped if none is taken.
func (s *Stream) NoteProgress() { s.progressed = true }

// Release ends the use of the peeked records. Those that were not taken come again.
func (s *Stream) Release() {
	s.records = nil
	f := s.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	done := 0
	for done < len(s.batches) && s.batches[done].end.Offset <= s.taken.Offset {
		s.forget(s.batches[done])
		done++
	}
	s.batches = slices.Delete(s.batches, 0, done)
	for i, b := range s.batches {
		if !b.opened {
			break
		}
		if i > 0 {
			b.releaseLease()
		} else if b.lease != nil {
			b.lease.setIdle()
		}
	}
	s.inUse, s.stuck, s.released, s.idleSince = false, s.taken == s.released && !s.progressed, s.taken, time.Now()
	s.progressed = false
}
