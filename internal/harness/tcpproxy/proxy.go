// Package tcpproxy forwards TCP connections on loopback, and can lose them as a
// network does: with no word to either end.
package tcpproxy

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// Proxy forwards the connections made to Addr. Its methods are safe for concurrent use.
type Proxy struct {
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu          sync.Mutex
	target      string
	partitioned bool
	links       map[*link]struct{}
}

// link is a client's connection and the one made for it to the target.
type link struct {
	silent atomic.Bool
}

// Start listens on a free port, and forwards to the target address.
func Start(ctx context.Context, target string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &Proxy{listener: listener, stop: stop, target: target, links: map[*link]struct{}{}}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(ctx, client) })
		}
	})
	return p, nil
}

// Addr is the address to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close ends every connection.
func (p *Proxy) Close() {
	p.stop()
	_ = p.listener.Close()
	p.running.Wait()
}

// Retarget sends new connections to another address, as when a virtual IP moves.
func (p *Proxy) Retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Silence makes the open connections silent for good, as when a firewall
// forgets them, and returns their number. What either end sends is dropped, and
// neither learns that the other has closed. New connections work.
func (p *Proxy) Silence() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	silenced := 0
	for l := range p.links {
		if !l.silent.Swap(true) {
			silenced++
		}
	}
	return silenced
}

// Partition is Silence, but the connections made before Heal are silent too.
func (p *Proxy) Partition() int {
	p.mu.Lock()
	p.partitioned = true
	p.mu.Unlock()
	return p.Silence()
}

// Heal lets new connections work again. The silent ones stay silent.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.partitioned = false
}

// Silent counts the silent connections that their clients still hold open.
func (p *Proxy) Silent() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	silent := 0
	for l := range p.links {
		if l.silent.Load() {
			silent++
		}
	}
	return silent
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	l := new(link)
	p.mu.Lock()
	target := p.target
	l.silent.Store(p.partitioned)
	p.links[l] = struct{}{}
	p.mu.Unlock()
	forget := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, l)
	}
	defer forget()

	if l.silent.Load() {
		l.forward(nil, client)
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	var both sync.WaitGroup
	both.Go(func() { l.forward(client, server) })
	l.forward(server, client)
	forget()
	both.Wait()
}

// forward copies until from ends, and passes that end on unless the link is silent.
func (l *link) forward(to, from net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 && !l.silent.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction's read reports a broken connection
		}
		if err != nil {
			if !l.silent.Load() {
				_ = to.Close()
			}
			return
		}
	}
}
