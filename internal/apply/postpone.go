package apply

import (
	"errors"
	"maps"
	"time"

	"github.com/oncepost/oncepost/internal/due"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

const (
	// minPostponement keeps a handler that always postpones from running without a rest.
	minPostponement = 100 * time.Millisecond
	maxPostponement = due.MaxDistance
	// postponedPerCommit is how many postponements in a row one transaction stores.
	postponedPerCommit = 32
)

// postponedError is a handler's "not yet".
type postponedError struct {
	wait  time.Duration
	cause error
}

func (p postponedError) Error() string { return "postponed: " + p.cause.Error() }
func (p postponedError) Unwrap() error { return p.cause }
func (postponedError) isMark()         {}

var errNoCause = errors.New("the handler gave no cause")

// Postpone makes the error that has its message run again after the wait. It is never nil.
func Postpone(wait time.Duration, cause error) error {
	if cause == nil {
		cause = errNoCause
	}
	return postponedError{min(max(wait, minPostponement), maxPostponement), cause}
}

// mark is [Postpone] or [Permanent]. If an error has both, the outer one counts.
type mark interface {
	error
	isMark()
}

// postponement is when a message is to run again, and why.
type postponement struct {
	until time.Time
	cause error
}

// postponementIn reports whether err asks for one. Its wait starts now.
func postponementIn(err error) (postponement, bool) {
	outer, _ := errors.AsType[mark](err)
	asked, is := outer.(postponedError)
	if !is {
		return postponement{}, false
	}
	return postponement{time.Now().Add(asked.wait), asked.cause}, true
}

// PostponeIfAsked postpones the item if err, from the user's code, asks for that.
func (it *Item) PostponeIfAsked(err error) bool {
	p, asked := postponementIn(err)
	if asked {
		it.postpone(p)
	}
	return asked
}

func (it *Item) postpone(p postponement) {
	it.Quarantine(positionstore.Postponed, p.cause)
	it.quarantine.PostponedUntil = p.until
}

func (it *Item) isPostponed() bool {
	return it.quarantine != nil && it.quarantine.Reason == positionstore.Postponed
}

// Postponed counts the messages that the batch postpones.
func (b *Batch) Postponed() (count int) {
	for i := range b.Items {
		if b.Items[i].isPostponed() {
			count++
		}
	}
	return count
}

// Postponements are those of one partition that are not stored yet. Undoing a call takes a
// rollback, so a later transaction stores its postponement, without calling the handler again.
type Postponements map[RecordID]postponement

// RecordID tells a record from the others of its partition. Its quarantine Row is 0 for a live one.
type RecordID struct{ Row, Offset int64 }

func (it *Item) recordID() RecordID { return RecordID{it.QuarantineID, it.Record.Offset()} }

func (b *Batch) recallPostponements() {
	if len(b.Postponements) == 0 {
		return
	}
	for i := range b.Items {
		it := &b.Items[i]
		if p, found := b.Postponements[it.recordID()]; found && it.quarantine == nil {
			it.postpone(p)
		}
	}
}

// forgetPostponements follows a commit. It also drops those that ran out, whose records may have been discarded.
func (b *Batch) forgetPostponements() {
	if len(b.Postponements) == 0 {
		return
	}
	for i := range b.Items {
		delete(b.Postponements, b.Items[i].recordID())
	}
	maps.DeleteFunc(b.Postponements, func(_ RecordID, p postponement) bool { return time.Until(p.until) < 0 })
}

// planPostponement follows a transaction that was rolled back because the handler asked for p.
func (b *Batch) planPostponement(p postponement) {
	last, calledFor := 0, 0
	for i := range b.Items {
		if b.Items[i].isNew() && (b.culprit == unknownCulprit || i <= b.culprit) {
			last, calledFor = i, calledFor+1
		}
	}
	if b.culprit == unknownCulprit && calledFor > 1 {
		b.Bisector.failed(len(b.Items), unknownCulprit)
		return
	}
	b.Postponements[b.Items[last].recordID()] = p
	// Work that was undone must not be undone twice, so then the next batch ends here.
	// Otherwise it tries one more record, and a run of postponements shares a commit.
	if calledFor > 1 || b.Postponed()+1 >= postponedPerCommit {
		b.Bisector.limit(last + 1)
	} else {
		b.Bisector.limit(last + 2)
	}
}
