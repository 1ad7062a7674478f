package pgproxy

import (
	"slices"
	"strings"
	"sync/atomic"
)

type moment int

const (
	afterStatement moment = iota
	midRoundTrip
	beforeCommit
	afterCommit
)

// Fault fires once, at the next transaction that runs a statement containing
// its text, in any case. The empty text matches every statement. Statements
// outside BEGIN are a transaction too, which commits as their round trip ends.
type Fault struct {
	text      string
	moment    moment
	terminate bool

	taken    atomic.Bool // by a session that is about to fire it
	disarmed atomic.Bool
	fired    chan struct{}
}

// LoseCommitReply lets the transaction commit, swallows the server's
// CommandComplete and closes the client's side. A transaction that rolls back
// is left alone, and the fault waits for the next.
func (p *Proxy) LoseCommitReply(text string) *Fault {
	return p.arm(&Fault{text: text, moment: afterCommit})
}

// CutBeforeCommit drops the transaction's COMMIT and closes both sides.
func (p *Proxy) CutBeforeCommit(text string) *Fault {
	return p.arm(&Fault{text: text, moment: beforeCommit})
}

// TerminateBeforeCommit ends the backend with pg_terminate_backend just before
// it would get the COMMIT, so the client reads SQLSTATE 57P01 in reply.
func (p *Proxy) TerminateBeforeCommit(text string) *Fault {
	return p.arm(&Fault{text: text, moment: beforeCommit, terminate: true})
}

// CutAfter answers the statement's round trip and then closes both sides.
func (p *Proxy) CutAfter(text string) *Fault {
	return p.arm(&Fault{text: text, moment: afterStatement})
}

// TerminateAfter ends the backend once it has answered the statement's round trip.
func (p *Proxy) TerminateAfter(text string) *Fault {
	return p.arm(&Fault{text: text, moment: afterStatement, terminate: true})
}

// SilenceAfter loses the connection just after the statement, before the end of
// its round trip. The server is never told, and goes on waiting for the rest.
func (p *Proxy) SilenceAfter(text string) *Fault {
	return p.arm(&Fault{text: text, moment: midRoundTrip})
}

// Done is closed when the fault fires, which is before the client can notice.
func (f *Fault) Done() <-chan struct{} { return f.fired }

// Fired reports whether the fault has fired.
func (f *Fault) Fired() bool {
	select {
	case <-f.fired:
		return true
	default:
		return false
	}
}

// Disarm withdraws the fault. One that is already under way still fires.
func (f *Fault) Disarm() { f.disarmed.Store(true) }

func (f *Fault) take() bool { return !f.disarmed.Load() && f.taken.CompareAndSwap(false, true) }

func (f *Fault) putBack() { f.taken.Store(false) }

func (p *Proxy) arm(f *Fault) *Fault {
	f.text, f.fired = strings.ToLower(f.text), make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	return f
}

// matching returns the armed faults whose text is in a statement, which must be in lower case.
func (p *Proxy) matching(statement string) []*Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = slices.DeleteFunc(p.faults, func(f *Fault) bool { return f.Fired() || f.disarmed.Load() })
	var matches []*Fault
	for _, f := range p.faults {
		if strings.Contains(statement, f.text) {
			matches = append(matches, f)
		}
	}
	return matches
}
