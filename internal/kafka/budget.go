package kafka

import (
	"container/list"
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// SmallBytes is the most that a stream decompresses at a time from the small pool.
const SmallBytes = 2 << 20

// The process's budget for decompressed bytes, shared by all its consumers. It
// has two pools so that ordinary records never wait behind large ones.
var (
	smallPool = newPool(64<<20, 16<<20)
	largePool = newPool(64<<20, 64<<20)
)

// collectAfter is how many bytes of large records may be garbage when the next is read.
const collectAfter = 32 << 20

// Reserve takes room for a large record that does not come from a stream. It
// waits, so the caller must hold nothing that a holder of room may be waiting for.
func Reserve(ctx context.Context, bytes int64) (release func(), err error) {
	l, err := acquireLarge(ctx, bytes)
	if err != nil {
		return nil, err
	}
	return l.release, nil
}

func acquireLarge(ctx context.Context, bytes int64) (*lease, error) {
	l, err := largePool.acquire(ctx, bytes)
	// Left alone, the collector lets the heap double, and it would do so on top
	// of the last large record and the copies that were made of it.
	if err == nil && largePool.released.Load() >= collectAfter {
		largePool.released.Store(0)
		debug.FreeOSMemory()
	}
	return l, err
}

// pool hands out bytes in order of arrival. A request for more than its size gets all of it.
type pool struct {
	size, maxIdle int64
	room          *semaphore.Weighted
	released      atomic.Int64

	mu        sync.Mutex
	waiters   int
	idle      list.List // of *lease, oldest first
	idleBytes int64
}

func newPool(size, maxIdle int64) *pool {
	return &pool{size: size, maxIdle: maxIdle, room: semaphore.NewWeighted(size)}
}

// lease is bytes of a pool, and the records that fill them. Between transactions it
// is idle, and the pool takes it back if it needs the room. So a partition that
// waits, for whatever reason, keeps nothing from the others.
type lease struct {
	pool  *pool
	bytes int64
	// While the lease is idle, the pool's lock guards these.
	section section
	idle    *list.Element
}

// tryAcquire returns nil if it would have to wait.
func (p *pool) tryAcquire(bytes int64) *lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.takeFree(bytes)
}

func (p *pool) takeFree(bytes int64) *lease {
	bytes = min(bytes, p.size)
	for !p.room.TryAcquire(bytes) {
		if p.idle.Len() == 0 {
			return nil
		}
		p.evictOldest()
	}
	return &lease{pool: p, bytes: bytes}
}

func (p *pool) acquire(ctx context.Context, bytes int64) (*lease, error) {
	p.mu.Lock()
	if l := p.takeFree(bytes); l != nil {
		p.mu.Unlock()
		return l, nil
	}
	p.waiters++
	p.mu.Unlock()

	l := &lease{pool: p, bytes: min(bytes, p.size)}
	err := p.room.Acquire(ctx, l.bytes)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiters--; err != nil {
		return nil, err
	}
	return l, nil
}

func (p *pool) evictOldest() {
	if l, ok := p.idle.Front().Value.(*lease); ok {
		l.free()
	}
}

// shrink gives back all but so many bytes.
func (l *lease) shrink(bytes int64) {
	if spare := l.bytes - max(bytes, 1); spare > 0 {
		l.bytes -= spare
		l.pool.room.Release(spare)
	}
}

// setIdle keeps the section for the next transaction, unless someone is waiting for room.
func (l *lease) setIdle() {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case l.idle != nil:
	case p.waiters > 0 || l.bytes == 0:
		l.free()
	default:
		l.idle, p.idleBytes = p.idle.PushBack(l), p.idleBytes+l.bytes
		for p.idleBytes > p.maxIdle {
			p.evictOldest()
		}
	}
}

// resume ends the idleness, and reports whether the lease still has its section.
func (l *lease) resume() bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.leaveIdle()
	return l.bytes > 0
}

// release may be called more than once.
func (l *lease) release() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.free()
}

func (l *lease) free() {
	l.leaveIdle()
	l.pool.released.Add(l.bytes)
	l.section = section{}
	l.pool.room.Release(l.bytes)
	l.bytes = 0
}

func (l *lease) leaveIdle() {
	if l.idle != nil {
		l.pool.idle.Remove(l.idle)
		l.idle, l.pool.idleBytes = nil, l.pool.idleBytes-l.bytes
	}
}
