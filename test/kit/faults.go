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
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/harness/pgproxy"
)

// handlerMark is in the first round trip of each transaction that runs a
// handler, and of no other.
const handlerMark = "oncepost_guard"

// faultyPool is the consumer's way to the database, which the kit can break.
type faultyPool struct {
	pool   *pgxpool.Pool
	proxy  *pgproxy.Proxy
	cutter *cutter
}

func newFaultyPool(t testing.TB, config *pgxpool.Config) (*faultyPool, error) {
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
	f := &faultyPool{proxy: proxy, cutter: &cutter{}}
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

// loseCommitReply loses the reply to the first COMMIT from the handler's nth transaction on.
// Its result withdraws the fault, and reports whether it fired.
func (f *faultyPool) loseCommitReply(nth int) (disarm func() bool) {
	var fault *pgproxy.Fault
	f.cutter.beforeTransaction(nth, func() { fault = f.proxy.LoseCommitReply(handlerMark) })
	return func() bool {
		f.cutter.beforeTransaction(0, nil)
		if fault == nil {
			return false
		}
		fault.Disarm()
		return fault.Fired()
	}
}

// cutter closes the connection in place of a chosen round trip of the
// handler's transactions. It is a pgx tracer, since it counts calls, whatever
// their text and however the driver prepares them.
type cutter struct {
	mu sync.Mutex
	// left counts down to the round trip to cut. At 0 nothing is cut.
	left int
	// cutStatement is the statement that was not sent.
	cutStatement string
	// beginsLeft counts down to the transaction before which atBegin is called.
	beginsLeft int
	atBegin    func()
}

func (c *cutter) arm(nth int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left, c.cutStatement = nth, ""
}

// disarm returns the statement that was cut, or "" if there were too few.
func (c *cutter) disarm() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left = 0
	return c.cutStatement
}

func (c *cutter) beforeTransaction(nth int, call func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beginsLeft, c.atBegin = nth, call
}

func (c *cutter) before(conn *pgx.Conn, statements ...string) {
	const key = "oncepost.kit"
	server := conn.PgConn()
	c.mu.Lock()
	defer c.mu.Unlock()
	if server.TxStatus() == 'I' {
		runsHandler := slices.ContainsFunc(statements, func(s string) bool { return strings.Contains(s, handlerMark) })
		if server.CustomData()[key] = runsHandler; runsHandler && c.beginsLeft > 0 {
			if c.beginsLeft--; c.beginsLeft == 0 {
				c.atBegin()
			}
		}
		return
	}
	if server.CustomData()[key] != true || c.left == 0 || len(statements) == 0 {
		return
	}
	if c.left--; c.left == 0 {
		c.cutStatement = fmt.Sprintf("%.60q", strings.Join(strings.Fields(statements[0]), " "))
		_ = server.Conn().Close()
	}
}

func (c *cutter) TraceQueryStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	c.before(conn, data.SQL)
	return ctx
}

func (c *cutter) TraceBatchStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	var statements []string
	for _, query := range data.Batch.QueuedQueries {
		statements = append(statements, query.SQL)
	}
	c.before(conn, statements...)
	return ctx
}

func (c *cutter) TraceCopyFromStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceCopyFromStartData) context.Context {
	c.before(conn, "copy "+data.TableName.Sanitize())
	return ctx
}

func (*cutter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)       {}
func (*cutter) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData)   {}
func (*cutter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)       {}
func (*cutter) TraceCopyFromEnd(context.Context, *pgx.Conn, pgx.TraceCopyFromEndData) {}
