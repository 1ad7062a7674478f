package consumer

import (
	"cmp"
	"time"
)

// search narrows a failed batch down to the message at fault, and counts that
// message's attempts. Batches always start at the first unfinished record, so
// order is kept throughout. Only a failure alone counts as an attempt: in
// company, it may be another message's doing.
type search struct {
	// step bounds the next batch; 0 is no bound.
	step int
	// suspects is how many of the next records are known to include a failure.
	suspects int
	// fit bounds it too, by the pace of an ordinary handler; 0 is no bound.
	fit int

	// head is the first record's offset or quarantine ID, which the rest is about.
	head     int64
	attempts int
	doubted  bool
	// verdict is the error that it is to be quarantined with.
	verdict error
}

// Failures come in company, so batches grow back from this size rather than jump.
const regrowFrom = 16

func (s *search) size(limit int) int {
	return min(limit, cmp.Or(s.step, limit), cmp.Or(s.fit, limit))
}

// paced notes how long n records took to handle. The next batch aims at half of
// the time allowed, since what is cut from a late one was claimed for nothing.
func (s *search) paced(n int, took, allowed time.Duration) {
	s.fit = int(min(1+float64(n)*float64(allowed/2)/float64(max(took, 1)), maxBatchSize))
}

// begin forgets what was known of another first record.
func (s *search) begin(head int64) {
	if head != s.head {
		s.head, s.attempts, s.doubted, s.verdict = head, 0, false, nil
	}
}

// passed notes that n records were committed.
func (s *search) passed(n int) {
	s.attempts, s.doubted, s.verdict = 0, false, nil
	switch {
	case s.suspects > n:
		s.suspects -= n
		s.step = (s.suspects + 1) / 2
	case s.step > 0:
		s.suspects, s.step = 0, min(max(2*s.step, regrowFrom), maxBatchSize)
	}
}

// failed notes that n records, more than one, were rolled back. The culprit is an index, or negative if unknown.
func (s *search) failed(n, culprit int) {
	if culprit < 0 {
		s.suspects, s.step = n, (n+1)/2
		return
	}
	s.suspects, s.step = culprit+1, max(culprit, 1)
}

// failedAlone counts an attempt, and reports whether the record has one left.
func (s *search) failedAlone(err error, doubtful bool, maxAttempts int) bool {
	s.suspects, s.step = 1, 1
	// A doubtful error may be a silent or sick server's, the first time. The
	// next comes after the server has answered the claim again.
	if doubtful && !s.doubted {
		s.doubted = true
		return true
	}
	if s.attempts++; s.attempts < maxAttempts && !isPermanent(err) {
		return true
	}
	s.verdict, s.suspects, s.step = err, 0, regrowFrom
	return false
}
