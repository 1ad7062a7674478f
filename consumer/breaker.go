package consumer

import (
	"time"

	"github.com/oncepost/oncepost/internal/apply"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// breaker is open while its partition is paused for a run of failures. It then
// lets one message through at intervals, and any success ends the run.
//
// Probes take turns between quarantine and the log. The first kind finds that a
// dependency is back, and the second that a run of bad records has ended.
type breaker struct {
	// probeAt is zero while the breaker is closed.
	probeAt time.Time
	probes  int
	// probesRetry and probesLive say that a probe of that kind is under way. A live one waits until a record comes.
	probesRetry, probesLive bool
	// passedOver counts the records that live probes have sent to quarantine since one last reached
	// the handler. The next may take as many again, so a long run of unreadable records soon ends.
	passedOver int
}

func (b *breaker) isOpen() bool { return !b.probeAt.IsZero() }

// follow opens or closes the breaker, as the stored pause says.
func (b *breaker) follow(pause positionstore.Pause, interval time.Duration) {
	if pause != positionstore.Failures {
		*b = breaker{}
	} else if !b.isOpen() {
		b.probeAt = time.Now().Add(interval)
	}
}

func (w *worker) startProbe() {
	b := &w.breaker
	b.probeAt = time.Now().Add(w.config.RetryInterval)
	if b.probes++; w.suspectsLiveRecord() || b.probes%2 == 0 && !b.probesLive && w.applier.CanProbe(w.position.Load()) {
		b.probesLive = true
	} else {
		b.probesRetry = true
	}
}

// endLiveProbe is called after a live batch has committed.
func (b *breaker) endLiveProbe(batch *apply.Batch) {
	if !b.probesLive {
		return
	}
	if b.probesLive, b.passedOver = false, b.passedOver+len(batch.Items); batch.HasFailure() {
		b.passedOver = 0
	}
}

// probeLiveInstead is called when quarantine has nothing to retry.
func (w *worker) probeLiveInstead() {
	if b := &w.breaker; b.probesRetry {
		b.probesRetry, b.probesLive = false, w.applier.CanProbe(w.position.Load())
	}
}
