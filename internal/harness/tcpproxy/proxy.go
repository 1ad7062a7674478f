// Package tcpproxy forwards TCP connections on loopback, and breaks them as a
// network does: by cutting them, or by losing them with no word to either end.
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

	droppingReplies atomic.Bool
	dropped         atomic.Int64

	mu          sync.Mutex
	target      string
	partitioned bool
	links       map[*link]struct{}
}

// link is a client's connection and the one made for it to the target.
type link struct {
	client net.Conn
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

// Partition is Silence, but the connections made before Heal are silent too. It counts all the
// silent ones, since a second call would find none left to silence.
func (p *Proxy) Partition() int {
	p.mu.Lock()
	p.partitioned = true
	p.mu.Unlock()
	p.Silence()
	return p.Silent()
}

// Heal lets new connections work again. The silent ones stay silent.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.partitioned = false
}

// CutAll closes the open connections, and returns their number. It leaves silent ones alone.
func (p *Proxy) CutAll() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	cut := 0
	for l := range p.links {
		if !l.silent.Load() {
			_ = l.client.Close()
			cut++
		}
	}
	return cut
}

// DropReplies lets requests reach the target, and drops its answers until RestoreReplies.
func (p *Proxy) DropReplies() { p.droppingReplies.Store(true) }

// RestoreReplies ends DropReplies, and cuts the connections, which have missed bytes.
func (p *Proxy) RestoreReplies() {
	p.CutAll()
	p.droppingReplies.Store(false)
	p.CutAll()
}

// Dropped counts the bytes that were not passed on, so far.
func (p *Proxy) Dropped() int64 { return p.dropped.Load() }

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
	l := &link{client: client}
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
		p.forward(l, nil, client)
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	var both sync.WaitGroup
	both.Go(func() { p.forward(l, client, server) })
	p.forward(l, server, client)
	forget()
	both.Wait()
}

// forward copies until from ends, and passes that end on unless the link is silent.
func (p *Proxy) forward(l *link, to, from net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if l.silent.Load() || to == l.client && p.droppingReplies.Load() {
			p.dropped.Add(int64(n))
		} else if n > 0 {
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
