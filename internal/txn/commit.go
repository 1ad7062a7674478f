package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/oncepost/oncepost/internal/pg"
)

// If a commit's wait for a synchronous standby is cancelled, PostgreSQL sends a warning
// and then reports success. pgx shows warnings only to the pool's OnNotice, which is the
// user's. So this file sends COMMIT, and reads its reply, as protocol messages.

const (
	commitSQL = "commit"

	// showWarnings is an SQL expression, for after the last statement that could hide them.
	showWarnings = `
		case when pg_catalog.current_setting('client_min_messages') = 'error'
			then pg_catalog.set_config('client_min_messages', 'warning', true) end`

	tracerKey = "oncepost.tracer"
)

var errWaitCancelled = errors.New("its wait for a synchronous standby was cancelled, so only the primary is known to have it")

// commitOn commits the connection's transaction, with the errors of [pendingCommit.await].
func commitOn(ctx context.Context, conn *pgx.Conn) error {
	if conn.IsClosed() {
		return pg.Blame(pg.Outage, pgconn.ErrConnClosed)
	}
	return startCommit(ctx, conn).await()
}

// pendingCommit is a COMMIT whose reply has not been read.
type pendingCommit struct {
	ctx     context.Context
	conn    *pgx.Conn
	tracer  pgx.QueryTracer
	sendErr error
}

// startCommit reads nothing, so it may follow a batch whose results are still to come.
func startCommit(ctx context.Context, conn *pgx.Conn) pendingCommit {
	c := pendingCommit{ctx: ctx, conn: conn, tracer: tracerOf(conn)}
	if c.tracer != nil {
		c.ctx = c.tracer.TraceQueryStart(ctx, conn, pgx.TraceQueryStartData{SQL: commitSQL})
	}
	frontend := conn.PgConn().Frontend()
	frontend.SendQuery(&pgproto3.Query{String: commitSQL})
	c.sendErr = frontend.Flush()
	return c
}

// tracerOf keeps the pool's tracer with the connection, since each call of Config copies all of it.
func tracerOf(conn *pgx.Conn) pgx.QueryTracer {
	data := conn.PgConn().CustomData()
	if _, known := data[tracerKey]; !known {
		data[tracerKey] = conn.Config().Tracer
	}
	tracer, _ := data[tracerKey].(pgx.QueryTracer)
	return tracer
}

// await returns nil if the commit is as durable as its transaction asked for. Unless
// the error wraps [ErrUnknown], nothing was committed.
func (c pendingCommit) await() (err error) {
	var reply commitReply
	if c.tracer != nil {
		defer func() { c.tracer.TraceQueryEnd(c.ctx, c.conn, pgx.TraceQueryEndData{CommandTag: reply.tag, Err: err}) }()
	}
	conn, broken := c.conn.PgConn(), c.sendErr
	if broken == nil {
		reply, broken = readCommitReply(c.ctx, conn)
	}
	if broken != nil {
		cancelAndClose(conn)
	}
	switch {
	case pgconn.SafeToRetry(c.sendErr):
		return pg.Blame(pg.Outage, c.sendErr)
	case reply.waitCancelled:
		return unknown(errWaitCancelled)
	case errors.Is(broken, context.DeadlineExceeded):
		return unknown(fmt.Errorf("COMMIT got no answer, as happens while a synchronous standby is down: %w", broken))
	case broken != nil:
		return unknown(broken)
	case pg.Code(reply.refusal) == "40003":
		return unknown(reply.refusal)
	case reply.refusal != nil:
		return fmt.Errorf("commit: %w", reply.refusal)
	case reply.tag.String() != "COMMIT":
		return errAborted
	}
	return nil
}

func unknown(cause error) error {
	return pg.Blame(pg.Outage, fmt.Errorf("%w: %w", ErrUnknown, cause))
}

type commitReply struct {
	tag           pgconn.CommandTag
	refusal       error
	waitCancelled bool
}

func readCommitReply(ctx context.Context, conn *pgconn.PgConn) (reply commitReply, err error) {
	for {
		message, err := conn.ReceiveMessage(ctx)
		if err != nil {
			return reply, err
		}
		switch message := message.(type) {
		case *pgproto3.NoticeResponse:
			// The text is translated, and the SQLSTATE is that of any warning, as a deferred trigger's.
			// The place in the server's source is neither.
			fromWait := message.Routine == "SyncRepWaitForLSN" || message.File == "syncrep.c"
			reply.waitCancelled = reply.waitCancelled || fromWait && message.SeverityUnlocalized == "WARNING"
		case *pgproto3.ErrorResponse:
			reply.refusal = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CommandComplete:
			reply.tag = pgconn.NewCommandTag(string(message.CommandTag))
		case *pgproto3.ReadyForQuery:
			return reply, nil
		}
	}
}

// cancelAndClose gives up a connection whose reply is outstanding. A backend that waits for a standby
// does not notice a closed socket, so it must be cancelled too. pgx does both, in the
// background, when a statement times out, and has no other call for it.
func cancelAndClose(conn *pgconn.PgConn) {
	if !conn.IsClosed() {
		_ = conn.Conn().SetDeadline(time.Now())
		_ = conn.Ping(context.Background())
	}
}
