package kit

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
)

// handlerMark is in the first round trip of each transaction that runs a
// handler, and of no other.
const handlerMark = "oncepost_guard"

// scope is which round trips of a pool can be made to fail.
type scope int

const (
	// handlerTransactions leaves out the background work of the consumer and the runner, which never ends.
	handlerTransactions scope = iota
	// everyStatement includes those outside a transaction, and in one that the user's code began.
	everyStatement
)

// faultyPool is a way to the database, which the kit can break.
type faultyPool struct {
	pool   *pgxpool.Pool
	proxy  *pgproxy.Proxy
	cutter *cutter
}

func newFaultyPool(t testing.TB, config *pgxpool.Config, scope scope) (*faultyPool, error) {
	conn := config.ConnConfig
	if strings.HasPrefix(conn.Host, "/") {
		return nil, fmt.Errorf("the pool uses the Unix socket in %s; connect by TCP, as to 127.0.0.1", conn.Host)
	}
	server := url.URL{Scheme: "postgres", Host: net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port)))}
	proxy, err := pgproxy.Start(server.String())
	if err != nil {
		return nil, err
	}
	t.Cleanup(proxy.Close)
	through, err := pgx.ParseConfig(proxy.URL())
	if err != nil {
		return nil, err
	}
	f := &faultyPool{proxy: proxy, cutter: &cutter{scope: scope}}
	conn.Host, conn.Port, conn.TLSConfig, conn.Fallbacks = through.Host, through.Port, nil, nil
	if conn.Tracer == nil {
		conn.Tracer = f.cutter
	} else {
		conn.Tracer = multitracer.New(conn.Tracer, f.cutter)
	}
	if f.pool, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return nil, err
	}
	t.Cleanup(f.pool.Close)
	if err := f.pool.Ping(t.Context()); err != nil {
		return nil, fmt.Errorf("connect to %s without TLS: %w", server.Host, err)
	}
	return f, nil
}

// loseCommitReply loses the reply to the nth COMMIT from now, and calls then before that is sent.
// Its result withdraws the fault, and reports whether it fired.
func (f *faultyPool) loseCommitReply(nth int, then func()) (disarm func() bool) {
	var fault *pgproxy.Fault
	withdraw := f.cutter.beforeCommit(nth, func() {
		// The proxy takes the next transaction that has this text. Background work has no handlerMark.
		text := handlerMark
		if f.cutter.scope == everyStatement {
			text = "commit"
		}
		fault = f.proxy.LoseCommitReply(text)
		then()
	})
	return func() bool {
		if withdraw(); fault == nil {
			return false
		}
		fault.Disarm()
		return fault.Fired()
	}
}

// cutter closes the connection in place of a chosen round trip. It is a pgx tracer,
// since it counts calls, whatever their text and however the driver prepares them.
type cutter struct {
	scope scope
	// down cuts every round trip, as after a crash.
	down atomic.Bool

	// mu is held while atCut and atCommit run.
	mu sync.Mutex
	// left counts down to the round trip to cut. At 0 nothing is cut.
	left  int
	atCut func()
	// cutStatement is the statement that was not sent.
	cutStatement string
	// commitsLeft counts down to the transaction for which atCommit is called.
	commitsLeft int
	atCommit    func()
}

// cut loses the connection before the nth round trip from now, and calls then. Its result
// withdraws the fault, and returns the statement that was cut, or "" if there were too few.
func (c *cutter) cut(nth int, then func()) (disarm func() string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left, c.atCut, c.cutStatement = nth, then, ""
	return func() string {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.left = 0
		return c.cutStatement
	}
}

// beforeCommit calls call for the nth transaction from now: as it begins if the
// scope is handlerTransactions, and else just before its COMMIT.
func (c *cutter) beforeCommit(nth int, call func()) (withdraw func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitsLeft, c.atCommit = nth, call
	return func() { c.beforeCommit(0, nil) }
}

func (c *cutter) before(conn *pgx.Conn, statements ...string) {
	const key = "oncepost.kit"
	server := conn.PgConn()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case len(statements) == 0:
		return
	case c.scope == everyStatement:
		if isCommit(statements) && countDown(&c.commitsLeft) {
			c.atCommit()
		}
	case server.TxStatus() == 'I':
		runsHandler := slices.ContainsFunc(statements, func(s string) bool { return strings.Contains(s, handlerMark) })
		if server.CustomData()[key] = runsHandler; runsHandler && countDown(&c.commitsLeft) {
			c.atCommit()
		}
		return
	case server.CustomData()[key] != true:
		return
	}
	if countDown(&c.left) {
		c.cutStatement = fmt.Sprintf("%.60q", strings.Join(strings.Fields(statements[0]), " "))
		_ = server.Conn().Close()
		c.atCut()
	}
}

func isBegin(statements []string) bool {
	return len(statements) > 0 && strings.HasPrefix(strings.ToLower(strings.TrimSpace(statements[0])), "begin")
}

func isCommit(statements []string) bool {
	return slices.ContainsFunc(statements, func(s string) bool { return strings.EqualFold(strings.Trim(s, "; \t\n"), "commit") })
}

// countDown reports whether this step takes the count to 0, where it then stays.
func countDown(left *int) bool {
	if *left == 0 {
		return false
	}
	*left--
	return *left == 0
}

func (c *cutter) TraceQueryStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	c.trace(ctx, conn, data.SQL)
	return ctx
}

func (c *cutter) TraceBatchStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	var statements []string
	for _, query := range data.Batch.QueuedQueries {
		statements = append(statements, query.SQL)
	}
	c.trace(ctx, conn, statements...)
	return ctx
}

func (c *cutter) TraceCopyFromStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceCopyFromStartData) context.Context {
	c.trace(ctx, conn, "copy "+data.TableName.Sanitize())
	return ctx
}

func (*cutter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)       {}
func (*cutter) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData)   {}
func (*cutter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)       {}
func (*cutter) TraceCopyFromEnd(context.Context, *pgx.Conn, pgx.TraceCopyFromEndData) {}

// trace sees a round trip before it is sent.
func (c *cutter) trace(ctx context.Context, conn *pgx.Conn, statements ...string) {
	if watch, watched := ctx.Value(watchKey{}).(func([]string)); watched {
		watch(statements)
	}
	if c.down.Load() {
		_ = conn.PgConn().Conn().Close()
		return
	}
	c.before(conn, statements...)
}

type watchKey struct{}

// watching returns a context under which watch is called, and may wait, before each round trip of a faultyPool.
func watching(ctx context.Context, watch func(statements []string)) context.Context {
	return context.WithValue(ctx, watchKey{}, watch)
}
