package pgproxy

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
)

// The type bytes of the messages that the proxy looks into.
const (
	clientQuery   = 'Q'
	clientParse   = 'P'
	clientBind    = 'B'
	clientExecute = 'E'
	clientSync    = 'S'

	serverKeyData  = 'K'
	serverComplete = 'C'
	serverError    = 'E'
	serverReady    = 'Z'
)

const (
	sslRequestCode = 80877103
	gssRequestCode = 80877104
	maxFrameBytes  = 1 << 30 // PostgreSQL's own limit
	lengthBytes    = 4
)

// frame is one message as it was sent. Frames are forwarded byte for byte, and
// decoded only to be looked at.
type frame []byte

func (f frame) kind() byte   { return f[0] }
func (f frame) body() []byte { return f[1+lengthBytes:] }

// peer is one side of a session.
type peer struct {
	conn   net.Conn
	in     *bufio.Reader
	out    *bufio.Writer
	buffer []byte
}

func newPeer(conn net.Conn) *peer {
	return &peer{conn: conn, in: bufio.NewReaderSize(conn, 64<<10), out: bufio.NewWriterSize(conn, 64<<10)}
}

// read returns a frame that is valid until the next read.
func (p *peer) read() (frame, error) { return p.readAfter(1) }

// readAfter reads a message whose length follows a prefix of so many bytes.
func (p *peer) readAfter(prefix int) ([]byte, error) {
	header, err := p.in.Peek(prefix + lengthBytes)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header[prefix:])
	if length < lengthBytes || length > maxFrameBytes {
		return nil, fmt.Errorf("a message of %d bytes is not PostgreSQL's protocol", length)
	}
	size := prefix + int(length)
	p.buffer = slices.Grow(p.buffer[:0], size)[:size]
	_, err = io.ReadFull(p.in, p.buffer)
	return p.buffer, err
}

// readStartup declines encryption until the client sends a startup or cancel message.
func (p *peer) readStartup() ([]byte, error) {
	for {
		message, err := p.readAfter(0)
		if err != nil || len(message) != 2*lengthBytes {
			return message, err
		}
		if code := binary.BigEndian.Uint32(message[lengthBytes:]); code != sslRequestCode && code != gssRequestCode {
			return message, nil
		}
		if _, err := p.conn.Write([]byte{'N'}); err != nil {
			return nil, err
		}
	}
}

// forward queues bytes for p, and sends them once the source has no more waiting.
func (p *peer) forward(bytes []byte, source *peer) error {
	if _, err := p.out.Write(bytes); err != nil || source.in.Buffered() > 0 {
		return err
	}
	return p.out.Flush()
}
