package apply

import (
	"cmp"
	"slices"
	"time"

	"github.com/oncepost/oncepost/internal/safetext"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// Bisector sizes the batches from one source of records. After a failure it
// shrinks them until the message at fault is alone, and then counts that
// message's attempts. A failure in a larger batch is no attempt, since another
// message may have caused it.
//
// Every batch starts at the first unfinished record, so order is kept
// throughout. The zero value is ready to use.
type Bisector struct {
	// maxBatch bounds the next batch after a failure; 0 is no bound.
	maxBatch int
	// suspects is how many of the next records are known to include one that fails.
	suspects int
	// pacedBatch is how many records the handler can finish in time; 0 is no bound.
	pacedBatch int
	// oneAtATime says that a call for several messages was abandoned, and the one at fault is still to be found.
	oneAtATime bool

	// first is the place of the first unfinished record. The fields below are about that record.
	first    int64
	attempts int
	// excused says that it has had its one ambiguous failure that is not counted.
	excused bool
	// quarantineCause is its last error, once it has no attempt left.
	quarantineCause error
	// errors are those of its last attempts, newest first.
	errors []positionstore.Failure
}

// One bad message is often followed by others, so after a failure the batch size starts here and doubles.
const sizeAfterFailure = 16

func (s *Bisector) size(limit int) int {
	if s.oneAtATime {
		return 1
	}
	return min(limit, cmp.Or(s.maxBatch, limit), cmp.Or(s.pacedBatch, limit))
}

// notePace takes how long n records took to handle. The next batch aims at half
// of the time allowed, because one that overruns is cut short, and the receipts
// of the records left out were inserted for nothing.
func (s *Bisector) notePace(n int, took, allowed time.Duration) {
	s.pacedBatch = int(min(1+float64(n)*float64(allowed/2)/float64(max(took, 1)), MaxBatchSize))
}

// startAt names a batch's first record. If that is a new one, the count of attempts starts again.
func (s *Bisector) startAt(first int64) {
	if first != s.first {
		s.first = first
		s.forgetAttempts()
	}
}

func (s *Bisector) forgetAttempts() {
	s.attempts, s.excused, s.quarantineCause, s.errors = 0, false, nil, nil
}

// Narrowing reports whether a message that failed is still to be found, or to be quarantined.
func (s *Bisector) Narrowing() bool { return s.suspects > 0 || s.quarantineCause != nil }

// committed notes that n records have their outcomes.
func (s *Bisector) committed(n int) {
	s.forgetAttempts()
	switch {
	case s.suspects > n:
		s.suspects -= n
		s.maxBatch = (s.suspects + 1) / 2
	case s.maxBatch > 0:
		s.suspects, s.maxBatch = 0, min(max(2*s.maxBatch, sizeAfterFailure), MaxBatchSize)
	}
}

// failed notes that n records, more than one, were rolled back. The culprit is an index, or negative if unknown.
func (s *Bisector) failed(n, culprit int) {
	if culprit < 0 {
		s.suspects, s.maxBatch = n, (n+1)/2
		return
	}
	s.suspects, s.maxBatch = culprit+1, max(culprit, 1)
}

// limit bounds the next batch, after a rollback that leaves no message to find.
func (s *Bisector) limit(n int) { s.suspects, s.maxBatch = 0, n }

// failedAlone counts an attempt, and reports whether the record has one left.
func (s *Bisector) failedAlone(err error, ambiguous bool, maxAttempts int) bool {
	s.suspects, s.maxBatch = 1, 1
	// An ambiguous error, such as a timeout, may be the server's fault, so the first
	// is not counted. A second is, because the server answered a claim in between.
	if ambiguous && !s.excused {
		s.excused = true
		return true
	}
	s.attempts++
	s.noteError(err)
	if s.attempts < maxAttempts && !isPermanent(err) {
		return true
	}
	s.giveUp(err)
	return false
}

func (s *Bisector) noteError(err error) {
	s.errors = slices.Insert(s.errors[:min(len(s.errors), positionstore.KeptErrors-1)], 0, positionstore.Failure{At: time.Now(), Error: safetext.Error(err)})
}

// giveUp makes the next batch quarantine the first record.
func (s *Bisector) giveUp(err error) {
	s.quarantineCause, s.suspects, s.maxBatch = err, 0, sizeAfterFailure
}
