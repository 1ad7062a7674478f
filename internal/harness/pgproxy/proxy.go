// Package pgproxy stands between a client and a real PostgreSQL server and
// breaks their conversation at chosen moments. It listens on loopback and
// speaks no TLS.
//
//	proxy, err := pgproxy.Start(databaseURL)
//	defer proxy.Close()
//	fault := proxy.LoseCommitReply("consumer_inbox")
//	// ... connect to proxy.URL() and do the work ...
//	if !fault.Fired() { ... }
package pgproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy forwards connections to one server at a time. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	url      string
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	upstream atomic.Pointer[url.URL]
	refusing atomic.Bool
	delay    atomic.Int64

	connections, refused, roundTrips, transactions atomic.Int64

	mu       sync.Mutex
	sessions map[*session]struct{}
	faults   []*Fault
}

// Counts are totals since Start.
type Counts struct {
	// Connections were forwarded; Refused were turned away by Refuse.
	Connections, Refused int64
	// RoundTrips are simple queries and Sync messages: a pipelined batch is one.
	RoundTrips int64
	// Transactions are commits asked for, by COMMIT or by statements outside BEGIN.
	Transactions int64
}

// Start listens for clients of the server that a postgres:// URL names.
func Start(databaseURL string) (*Proxy, error) {
	p := &Proxy{sessions: map[*session]struct{}{}}
	if err := p.SwitchTo(databaseURL); err != nil {
		return nil, err
	}
	var err error
	if p.listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0"); err != nil {
		return nil, fmt.Errorf("pgproxy: %w", err)
	}
	own := *p.upstream.Load()
	query := own.Query()
	query.Set("sslmode", "disable")
	own.Host, own.RawQuery = p.listener.Addr().String(), query.Encode()
	p.url = own.String()
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// URL is the URL given to Start, leading through the proxy.
func (p *Proxy) URL() string { return p.url }

// Close cuts every connection and stops listening.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.listener.Close()
	p.running.Wait()
}

// Counts reports the traffic so far.
func (p *Proxy) Counts() Counts {
	return Counts{
		Connections: p.connections.Load(), Refused: p.refused.Load(),
		RoundTrips: p.roundTrips.Load(), Transactions: p.transactions.Load(),
	}
}

// SwitchTo sends new connections to the server of another URL, as a failover
// does. Open connections stay where they are.
func (p *Proxy) SwitchTo(databaseURL string) error {
	upstream, err := url.Parse(databaseURL)
	if err != nil || upstream.Hostname() == "" {
		// The parser's error would quote the password.
		return errors.New("pgproxy: the database must be named by a postgres:// URL with a host")
	}
	upstream.Host = net.JoinHostPort(upstream.Hostname(), cmp.Or(upstream.Port(), "5432"))
	p.upstream.Store(upstream)
	return nil
}

// Refuse sets whether new connections are closed at once. With CutAll it makes an outage.
func (p *Proxy) Refuse(refuse bool) { p.refusing.Store(refuse) }

// SetDelay adds a wait to every round trip.
func (p *Proxy) SetDelay(delay time.Duration) { p.delay.Store(int64(delay)) }

// CutAll closes the open connections, and returns how many there were.
func (p *Proxy) CutAll() int { return p.eachSession((*session).cut) }

// Silence makes the open connections drop what either side sends, and returns
// how many there were. Each lasts until its client gives up. New ones work.
func (p *Proxy) Silence() int {
	return p.eachSession(func(s *session) { s.silent.Store(true) })
}

func (p *Proxy) eachSession(do func(*session)) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.sessions {
		do(s)
	}
	return len(p.sessions)
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	upstream := p.upstream.Load()
	server, err := new(net.Dialer).DialContext(p.ctx, "tcp", upstream.Host)
	if err != nil {
		return
	}
	defer server.Close()
	s := newSession(p, upstream.String(), client, server)
	if !p.admit(s) {
		return
	}
	defer context.AfterFunc(p.ctx, s.cut)()
	s.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.sessions, s)
}

// admit decides under the lock, so that no connection slips between Refuse and CutAll.
func (p *Proxy) admit(s *session) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing.Load() {
		p.refused.Add(1)
		return false
	}
	p.connections.Add(1)
	p.sessions[s] = struct{}{}
	return true
}
