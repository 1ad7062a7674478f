package txn

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// cancelWait is how long the connection stays open for a cancel request to reach its
// statement. A pooler passes the request on only while the client is connected.
const cancelWait = 100 * time.Millisecond

var errRevoked = errors.New("the call ignored its context and has lost its transaction")

// Supervise runs calls, which uses [Tx.Call] or [Tx.CallBatch], under the watchdog. It
// may be used once. A call that is abandoned keeps the Tx, with its connection closed.
func (t *Tx) Supervise(ctx context.Context, watchdog *Watchdog, calls func() error) error {
	t.watch.OnAbandon = t.revoke
	return watchdog.Run(ctx, &t.watch, calls)
}

// revoke ends the transaction under a call that is still running. That call may be using
// the Tx and the pgx.Conn, so only the socket and the pool's entry are touched.
func (t *Tx) revoke() {
	conn := t.pooled.Hijack().PgConn()
	// The server does not notice a closed socket, or free its locks, until its statement ends.
	cancelled := make(chan struct{})
	go func() {
		defer close(cancelled)
		ctx, cancel := context.WithTimeout(context.Background(), pg.Timeout)
		defer cancel()
		_ = conn.CancelRequest(ctx)
	}()
	select {
	case <-cancelled:
	case <-time.After(cancelWait):
	}
	socket := conn.Conn()
	if encrypted, is := socket.(*tls.Conn); is {
		socket = encrypted.NetConn() // closing TLS writes to the peer, which can block
	}
	_ = socket.Close()
}

// gone returns why the user's code no longer has the transaction, or nil.
func (t *Tx) gone() error {
	switch {
	case t.watch.isAbandoned():
		return errRevoked
	case t.closed:
		return pgx.ErrTxClosed
	}
	return nil
}
