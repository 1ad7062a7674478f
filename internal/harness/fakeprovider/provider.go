// Package fakeprovider is a payout provider that counts its charges and fails
// on cue. Tests and the demo serve it on loopback.
package fakeprovider

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// Config is what the provider is able to do. The zero value honours keys for
// ever and answers look-ups.
type Config struct {
	// IgnoreKeys makes every call a new charge.
	IgnoreKeys bool
	// NoLookup answers every look-up with 405.
	NoLookup bool
	// Latency is how long each call takes.
	Latency time.Duration
	// Decline picks the payouts that get a 402. By default none does.
	Decline func(Payout) bool
	// Fault, if set, picks the fault of each call that has none scripted.
	Fault func(Payout) Fault
}

// Payout is one request to pay.
type Payout struct {
	Key         string `json:"key"`
	Destination string `json:"destination"`
	Amount      int64  `json:"amount"`
}

// Fault is what goes wrong with one call. The zero value is nothing.
type Fault struct {
	// Before runs when the request has arrived. While it blocks, nothing is
	// charged and a look-up finds nothing; the call then goes on, even if the
	// caller has left.
	Before func()
	// Status, if set, is the reply, and the call charges nothing.
	Status int
	// RetryAfter is the Retry-After header that goes with Status.
	RetryAfter string
	// After runs between the charge and the reply.
	After func()
	// DropReply closes the connection in place of the reply.
	DropReply bool
}

// Counts is what the provider has seen.
type Counts struct {
	Calls, Lookups int
	// NotFound is the look-ups that got a 404.
	NotFound int
	// Dropped is the replies that were dropped.
	Dropped int
	// MostAtOnce is the most calls that were in progress together.
	MostAtOnce int
}

type reply struct {
	status int
	body   string
}

// Provider serves POST /payouts and GET /payouts/{key}. It is safe for concurrent use.
type Provider struct {
	config Config
	routes http.ServeMux

	mu      sync.Mutex
	script  []Fault
	replies map[string]reply
	charges []Payout
	counts  Counts
	active  int
}

// New returns a provider that has charged nothing.
func New(config Config) *Provider {
	p := &Provider{config: config, replies: map[string]reply{}}
	p.routes.HandleFunc("POST /payouts", p.pay)
	p.routes.HandleFunc("GET /payouts/{key}", p.lookUp)
	return p
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) { p.routes.ServeHTTP(w, r) }

// Script gives each of the next calls a fault, in order.
func (p *Provider) Script(faults ...Fault) {
	p.locked(func() { p.script = append(p.script, faults...) })
}

// ExpireKeys forgets every key so far: a repeat charges again, and a look-up finds nothing.
func (p *Provider) ExpireKeys() { p.locked(func() { clear(p.replies) }) }

// Charges returns the money that has moved, in order.
func (p *Provider) Charges() (charges []Payout) {
	p.locked(func() { charges = slices.Clone(p.charges) })
	return charges
}

// Counts returns what the provider has seen so far.
func (p *Provider) Counts() (counts Counts) {
	p.locked(func() { counts = p.counts })
	return counts
}

// CheckOnce fails if a destination was paid more than once. It goes by
// destination, since a second charge under a new key is the worst kind: give
// each payout its own.
func (p *Provider) CheckOnce() error {
	keys := map[string]string{}
	for _, charge := range p.Charges() {
		if first, paid := keys[charge.Destination]; paid {
			return fmt.Errorf("%q was paid twice, under the keys %q and %q", charge.Destination, first, charge.Key)
		}
		keys[charge.Destination] = charge.Key
	}
	return nil
}

func (p *Provider) pay(w http.ResponseWriter, r *http.Request) {
	var payout Payout
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 1<<20), &payout, json.RejectUnknownMembers(true))
	payout.Key = r.Header.Get("Idempotency-Key")
	if err != nil || payout.Key == "" || payout.Destination == "" || payout.Amount <= 0 {
		http.Error(w, "a payout needs an Idempotency-Key, a destination and a positive amount", http.StatusBadRequest)
		return
	}
	fault := p.recordCall(payout)
	defer p.locked(func() { p.active-- })
	if fault.Before != nil {
		fault.Before()
	}
	time.Sleep(p.config.Latency)
	answer := reply{status: fault.Status}
	if fault.Status == 0 {
		answer = p.charge(payout)
	} else if fault.RetryAfter != "" {
		w.Header().Set("Retry-After", fault.RetryAfter)
	}
	if fault.After != nil {
		fault.After()
	}
	if fault.DropReply {
		p.locked(func() { p.counts.Dropped++ })
		panic(http.ErrAbortHandler)
	}
	answer.write(w)
}

func (p *Provider) recordCall(payout Payout) (fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active++
	p.counts.Calls++
	p.counts.MostAtOnce = max(p.counts.MostAtOnce, p.active)
	if len(p.script) > 0 {
		fault, p.script = p.script[0], p.script[1:]
	} else if p.config.Fault != nil {
		fault = p.config.Fault(payout)
	}
	return fault
}

func (p *Provider) charge(payout Payout) reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first, seen := p.replies[payout.Key]; seen && !p.config.IgnoreKeys {
		return first
	}
	answer := reply{http.StatusPaymentRequired, `{"status":"declined"}`}
	if p.config.Decline == nil || !p.config.Decline(payout) {
		p.charges = append(p.charges, payout)
		answer = reply{http.StatusCreated, fmt.Sprintf(`{"status":"paid","charge":%d}`, len(p.charges))}
	}
	p.replies[payout.Key] = answer
	return answer
}

func (p *Provider) lookUp(w http.ResponseWriter, r *http.Request) {
	answer := reply{status: http.StatusMethodNotAllowed}
	p.locked(func() {
		p.counts.Lookups++
		if p.config.NoLookup {
			return
		}
		var seen bool
		if answer, seen = p.replies[r.PathValue("key")]; !seen {
			p.counts.NotFound++
			answer.status = http.StatusNotFound
		}
	})
	answer.write(w)
}

func (p *Provider) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (r reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.body) // the caller may have left
}
