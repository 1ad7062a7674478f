package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/due"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/sqltx"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
	"github.com/oncepost/oncepost/internal/txn"
)

// Timer is an event that the relay enqueues at a time, unless it is cancelled first.
// It fires once, and never early by the database's clock.
type Timer struct {
	// Name is what moves and cancels it, such as "expire-o-1": 1 to 1,024 bytes. Each tenant has names of its own.
	Name string
	// Set At or After, to within 100 years of now. After counts on the database's clock. A time that has passed is due at once.
	At    time.Time
	After time.Duration
	// Event gets its ID and its trace when it is scheduled.
	Event Event
}

// ForTenant returns an outbox whose timers are that tenant's. A handler does not need it: its timers
// belong to the tenant of its message or request. Elsewhere they belong to the tenant "default".
func (o *Outbox) ForTenant(tenant string) *Outbox {
	scoped := *o
	scoped.tenant = &tenant
	return &scoped
}

// Schedule adds a timer to tx, in place of any that waits under its name. In a
// handler it takes no round trip. A batch handler passes the message's context.
func (o *Outbox) Schedule(ctx context.Context, tx pgx.Tx, timer Timer) error {
	operation, err := txn.OperationOf(ctx, tx)
	if err != nil && (o.tenant == nil || timer.Event.ID == "") {
		return fmt.Errorf("outbox: %w", err)
	}
	change, err := o.scheduling(ctx, timer, operation)
	if err != nil {
		return err
	}
	return timerError("schedule", o.timers.Apply(ctx, tx, change))
}

// Cancel stops the timer that waits under the name, and reports whether one did. If it
// returns true and tx commits, the timer never fires. If false, it has fired or was never there.
func (o *Outbox) Cancel(ctx context.Context, tx pgx.Tx, name string) (stopped bool, err error) {
	scoped, err := o.nameIn(ctx, tx, name)
	if err != nil {
		return false, err
	}
	stopped, err = o.timers.Cancel(ctx, tx, scoped)
	return stopped, timerError("cancel", err)
}

// Unschedule is [Outbox.Cancel] without the answer, so in a handler it takes no round trip.
func (o *Outbox) Unschedule(ctx context.Context, tx pgx.Tx, name string) error {
	scoped, err := o.nameIn(ctx, tx, name)
	if err != nil {
		return err
	}
	return timerError("cancel", o.timers.Apply(ctx, tx, &timerstore.Change{Name: scoped}))
}

// ScheduleSQL is [Outbox.Schedule] for database/sql, with any PostgreSQL driver.
func (o *Outbox) ScheduleSQL(ctx context.Context, tx *sql.Tx, timer Timer) error {
	if inHandler, err := sqltx.WithPgx(tx, func(tx pgx.Tx) error { return o.Schedule(ctx, tx, timer) }); inHandler {
		return err
	}
	change, err := o.scheduling(ctx, timer, nil)
	if err != nil {
		return err
	}
	return timerError("schedule", o.timers.ScheduleSQL(ctx, tx, change))
}

// CancelSQL is [Outbox.Cancel] for database/sql.
func (o *Outbox) CancelSQL(ctx context.Context, tx *sql.Tx, name string) (stopped bool, err error) {
	inHandler, err := sqltx.WithPgx(tx, func(tx pgx.Tx) (err error) {
		stopped, err = o.Cancel(ctx, tx, name)
		return err
	})
	if inHandler {
		return stopped, err
	}
	scoped, err := o.name(name, nil)
	if err != nil {
		return false, err
	}
	stopped, err = o.timers.CancelSQL(ctx, tx, scoped)
	return stopped, timerError("cancel", err)
}

func (o *Outbox) scheduling(ctx context.Context, timer Timer, operation *txn.Operation) (*timerstore.Change, error) {
	name, err := o.name(timer.Name, operation)
	if err != nil {
		return nil, err
	}
	if err := timer.checkTime(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if err := o.Check(timer.Event); err != nil {
		return nil, err
	}
	return &timerstore.Change{Name: name, At: timer.At, After: timer.After, Event: o.row(ctx, timer.Event, operation)}, nil
}

func (t Timer) checkTime() error {
	if t.At.IsZero() && t.After == 0 {
		return errors.New("a timer needs either At or After")
	}
	return due.Check(t.At, t.After)
}

func (o *Outbox) nameIn(ctx context.Context, tx pgx.Tx, name string) (timerstore.Name, error) {
	operation, err := txn.OperationOf(ctx, tx)
	if err != nil && o.tenant == nil {
		return timerstore.Name{}, fmt.Errorf("outbox: %w", err)
	}
	return o.name(name, operation)
}

// name adds the tenant. The operation is nil outside a handler.
func (o *Outbox) name(name string, operation *txn.Operation) (timerstore.Name, error) {
	tenant, err := txn.ChooseTenant(o.tenant, operation)
	scoped := timerstore.Name{Tenant: tenant, Name: name}
	if err = errors.Join(safetext.Check("the timer's name", name, identity.MaxID), err); err != nil {
		return scoped, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return scoped, nil
}

func timerError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("outbox: %s a timer: %w", action, err)
}
