package pg

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// A connection that nobody waits for may keep its place in the pool for this long.
const detachAfter = time.Second

// ReleaseAfter runs finish, the last use of conn, in the background, and then releases conn.
//
// On a silent connection that can take 25 s, during which the pool could neither replace
// it nor close. So a connection that is slow to finish is taken out of the pool.
func ReleaseAfter(pool *pgxpool.Pool, conn *pgxpool.Conn, finish func()) {
	finished, raw := make(chan struct{}), conn.Conn()
	go func() {
		defer close(finished)
		if finish(); raw.IsClosed() {
			<-raw.PgConn().CleanupDone()
		}
	}()
	go func() {
		defer conn.Release()
		select {
		case <-finished:
			return
		case <-time.After(detachAfter):
		}
		testIdle(pool)
		if !detached.add(pool) {
			<-finished
			return
		}
		defer detached.remove(pool)
		conn.Hijack()
		<-finished
		ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
		defer cancel()
		_ = raw.Close(ctx)
	}()
}

// detached counts the connections that were taken out of each pool and are still open. It
// stops at the pool's size, or a server that is slow to commit would get ever more connections.
var detached = detachedCounts{byPool: map[*pgxpool.Pool]int32{}}

type detachedCounts struct {
	mu     sync.Mutex
	byPool map[*pgxpool.Pool]int32
}

func (d *detachedCounts) add(pool *pgxpool.Pool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byPool[pool] >= pool.Stat().MaxConns() {
		return false
	}
	d.byPool[pool]++
	return true
}

func (d *detachedCounts) remove(pool *pgxpool.Pool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byPool[pool]--; d.byPool[pool] == 0 {
		delete(d.byPool, pool)
	}
}
