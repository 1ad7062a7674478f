package outboxstore

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
	"github.com/oncepost/oncepost/internal/txn"
)

// ErrDeposed means that the lease is gone, and that nothing was written.
var ErrDeposed = errors.New("the relay's lease has run out or passed to another, or PostgreSQL restarted")

// HeartbeatSender is the relay's name in the table of heartbeats.
const HeartbeatSender = "the relay"

const (
	// A restart or a failover ends the lease too: the sequence may have gone back,
	// and a [Reader] would miss new events below its floor.
	leaseIsOurs = `token = $1 and server_started_at = pg_postmaster_start_time() and {schema}.is_original()`

	// The relay's heartbeat has been compared with Kafka's on this server, if it has one.
	isConfirmed = `{schema}.is_original() and not exists (
		select from {schema}.heartbeat where sender = '` + HeartbeatSender + `' and server is distinct from {schema}.server_key())`

	acquire = `
		update {schema}.relay_lease set token = $1, token_v2 = $1, holder = $2, acquired_at = now(), expires_at = now() + $3::interval,
			server_started_at = pg_postmaster_start_time(),
			delivery_retention = coalesce(nullif($4::interval, '0'), delivery_retention), transactional = coalesce($5, transactional)
		where (token is null or token = $1 or expires_at < now()) and ` + isConfirmed + `
		returning transactional`
	renew   = `update {schema}.relay_lease set expires_at = now() + $2::interval where ` + leaseIsOurs
	release = `update {schema}.relay_lease set token = null, expires_at = now() where token = $1`

	// A transaction is sent in one round trip, commit included, so only an error
	// can stop it. Without the lease, this first statement divides by zero.
	fence = `
		select 1 / count(*), ` + pg.ByIndex + `
		from (select from {schema}.relay_lease where ` + leaseIsOurs + ` for key share) lease`
	divisionByZero = "22012"
)

// Lease is one relay's right to be the active one, from [Lease.Acquire] until it is released or runs out.
type Lease struct {
	*Queue
	token         string
	duration      time.Duration
	transactional bool
	heldLimit     readLimit
}

// NewLease returns a lease, with a random token, that is not yet acquired. It does no I/O.
func (q *Queue) NewLease(duration time.Duration) *Lease {
	return &Lease{Queue: q, token: uuid.NewString(), duration: duration}
}

// Settings are what the relays of an outbox share. A zero field keeps what is stored.
type Settings struct {
	DeliveryRetention time.Duration
	Transactional     *bool
}

// Acquire reports whether the lease was free and is now ours. If so, it has
// stored the settings, for later relays and every pruner to follow.
func (l *Lease) Acquire(ctx context.Context, holder string, settings Settings) (bool, error) {
	var modes []bool
	var confirmed bool
	err := txn.Transact(ctx, l.pool, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(acquire), l.token, holder, l.duration, settings.DeliveryRetention, settings.Transactional).
			Query(collectInto(&modes, pgx.RowTo[bool]))
		batch.Queue(l.schema.SQL(`select ` + isConfirmed)).QueryRow(scanInto(&confirmed))
	})
	if err == nil && len(modes) == 0 && !confirmed {
		err = locationstore.ErrUnconfirmed
	}
	if err != nil || len(modes) == 0 {
		return false, err
	}
	l.transactional = modes[0]
	return true, nil
}

// Transactional reports whether the holder of an acquired lease must publish in Kafka transactions.
func (l *Lease) Transactional() bool { return l.transactional }

// Renew extends the lease from now, on the database's clock.
func (l *Lease) Renew(ctx context.Context) error {
	renewed, err := l.update(ctx, renew, l.token, l.duration)
	if err == nil && !renewed {
		return ErrDeposed
	}
	return err
}

// Release lets a standby take over at once.
func (l *Lease) Release(ctx context.Context) error {
	_, err := l.update(ctx, release, l.token)
	return err
}

func (l *Lease) update(ctx context.Context, statement string, arguments ...any) (matched bool, err error) {
	err = l.transact(ctx, func(batch *pgx.Batch) {
		noteMatched(batch.Queue(l.schema.SQL(statement), arguments...), &matched)
	})
	return matched && err == nil, err
}

// fenced runs a transaction that commits only while the lease is ours, and waits for a synchronous standby.
func (l *Lease) fenced(ctx context.Context, statements func(*pgx.Batch)) error {
	err := txn.Transact(ctx, l.pool, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(fence), l.token)
		statements(batch)
	})
	if pg.Code(err) == divisionByZero {
		return ErrDeposed
	}
	return err
}
