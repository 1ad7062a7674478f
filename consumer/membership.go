package consumer

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// When the group's coordinator stops answering, the client gives up its partitions,
// and gets none until a coordinator is back. Mostly nobody else can be given them
// either. The position's lock, not the group, is what keeps two workers apart, so
// they go on unconfirmed. Each stops at the next assignment, or as soon as something
// else changes its position, which a new owner does first of all.

func (s *session) keepUnconfirmed(workers []*worker) {
	for _, w := range workers {
		w.unconfirmed.Store(true)
	}
}

func (s *session) releaseUnconfirmed() {
	s.release(slices.DeleteFunc(s.allWorkers(), func(w *worker) bool { return !w.unconfirmed.Load() }), false)
}

// OnGroupManageError is a hook of the client. A member that the group refuses, as for
// its rights or its instance ID, must stop. One that has only timed out is joining again.
func (s *session) OnGroupManageError(err error) {
	refusal, is := errors.AsType[*kerr.Error](err)
	if is && !refusal.Retriable && !slices.Contains([]*kerr.Error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.FencedMemberEpoch}, refusal) {
		s.releaseUnconfirmed()
	}
}

// noteChanged is called when something other than the worker has changed its position.
func (w *worker) noteChanged() {
	w.stale = true
	// Whoever changed the position may have changed when its postponed and failed messages are due.
	w.resumption.look()
	w.retries.look()
	w.retries.restUntil = time.Time{}
	if w.unconfirmed.Load() {
		w.stop()
	}
}
