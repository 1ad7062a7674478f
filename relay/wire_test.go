package relay_test

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// wire stands between one relay and the real broker.
type wire struct {
	mu      sync.Mutex
	conns   []net.Conn
	down    bool
	fault   *wireFault
	refused atomic.Int64
}

// wireFault strikes the next request of a kind. The wire then stays down until it is mended.
type wireFault struct {
	request kmsg.Key
	kind    faultKind
	fired   atomic.Bool
}

type faultKind int

const (
	loseRequest faultKind = iota
	loseAnswer
	// withholdAnswer leaves the connection open, and the client waiting.
	withholdAnswer
)

var errWire = errors.New("the wire is down")

func (w *wire) options() []kgo.Opt {
	return []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.down {
			w.refused.Add(1)
			return nil, &net.OpError{Op: "dial", Err: errWire}
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		w.conns = append(w.conns, conn)
		return &wireConn{Conn: conn, wire: w}, nil
	})}
}

func (w *wire) cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = true
	for _, conn := range w.conns {
		_ = conn.Close()
	}
	w.conns = nil
}

func (w *wire) mend() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down, w.fault = false, nil
}

func (w *wire) arm(request kmsg.Key, kind faultKind) *wireFault {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fault = &wireFault{request: request, kind: kind}
	return w.fault
}

func (f *wireFault) await(t testing.TB) {
	t.Helper()
	testenv.Eventually(t, "the fault on "+f.request.Name(), f.fired.Load)
}

type wireConn struct {
	net.Conn
	wire   *wire
	struck atomic.Pointer[wireFault]
}

// Write relies on franz-go writing each request whole: a length, then its kind.
func (c *wireConn) Write(request []byte) (int, error) {
	c.wire.mu.Lock()
	fault := c.wire.fault
	// A client finds out that an idle connection was cut only by writing to it, and that must not use the fault up.
	if fault != nil && slices.Contains(c.wire.conns, c.Conn) && kmsg.Key(binary.BigEndian.Uint16(request[4:])) == fault.request {
		c.wire.fault = nil
		c.struck.Store(fault)
	}
	c.wire.mu.Unlock()
	if fault := c.struck.Load(); fault != nil && fault.kind == loseRequest {
		c.wire.cut()
		fault.fired.Store(true)
	}
	return c.Conn.Write(request)
}

func (c *wireConn) Read(answer []byte) (int, error) {
	for {
		n, err := c.Conn.Read(answer)
		fault := c.struck.Load()
		if fault == nil || err != nil {
			return n, err
		}
		if fault.kind == loseAnswer {
			c.wire.cut()
		}
		fault.fired.Store(true)
	}
}
