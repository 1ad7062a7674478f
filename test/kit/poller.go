package kit

import (
	"sync/atomic"
	"time"
)

// poller decides when one loop of the consumer or the runner next polls the database.
type poller struct {
	// onlyWhenWoken keeps the loop from polling by the real clock too.
	onlyWhenWoken bool
	// waiting is nil while the loop polls.
	waiting atomic.Pointer[chan time.Time]
}

// after stands in for [time.After].
func (p *poller) after(interval time.Duration) <-chan time.Time {
	poll := make(chan time.Time, 1)
	p.waiting.Store(&poll)
	if !p.onlyWhenWoken {
		time.AfterFunc(interval, func() { p.end(&poll) })
	}
	return poll
}

func (p *poller) wake() { p.end(p.waiting.Load()) }

// end does nothing if that wait is over.
func (p *poller) end(poll *chan time.Time) {
	if poll != nil && p.waiting.CompareAndSwap(poll, nil) {
		*poll <- time.Now()
	}
}

func (p *poller) isWaiting() bool { return p.waiting.Load() != nil }
