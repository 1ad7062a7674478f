// Package admin is all that an operator can see or do, as typed calls with typed
// results. It prints nothing and asks nothing: that is for its callers.
//
// A repair takes two calls. PlanX changes nothing, and returns what would happen.
// The caller shows that plan, and hands it to X, which carries it out and writes
// the audit entry in the same transaction. No lock is held in between. The two
// actions that only change when work runs, [Admin.RetryHolds] and
// [Admin.PauseEffects], have no plan.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/admin/doctor"
	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	storystore "github.com/oncepost/oncepost/internal/store/story"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
	"github.com/oncepost/oncepost/internal/txn"
)

// Admin works on one installation. It is safe for concurrent use.
type Admin struct {
	pool    *pgxpool.Pool
	schema  pg.Schema
	brokers *kgo.Client // nil without Kafka

	positions *positionstore.Store
	names     *namestore.Store
	outbox    *outboxstore.Queue
	timers    *timerstore.Store
	effects   *effectstore.Store
	location  *locationstore.Store
	stories   *storystore.Store
}

// New does no I/O. If client is nil, reports leave out what only Kafka knows,
// and [Admin.PlanSeek] fails with [ErrNoKafka].
func New(pool *pgxpool.Pool, schema pg.Schema, client *kgo.Client) *Admin {
	return &Admin{
		pool: pool, schema: schema, brokers: client,
		positions: positionstore.NewStore(schema), names: namestore.NewStore(schema), timers: timerstore.New(schema),
		outbox: outboxstore.New(pool, schema), effects: effectstore.New(schema), location: locationstore.New(pool, schema),
		stories: storystore.New(pool, schema),
	}
}

// SchemaVersion returns the version that is installed, or 0.
func (a *Admin) SchemaVersion(ctx context.Context) (int, error) {
	version, _, err := installstore.Installed(ctx, a.pool, a.schema)
	return version, err
}

// AwaitReady waits out an outage of PostgreSQL, and fails on what waiting cannot mend, such as the wrong schema version.
func (a *Admin) AwaitReady(ctx context.Context, logger *slog.Logger) error {
	return installstore.AwaitReady(ctx, a.pool, a.schema, logger)
}

// Doctor checks the settings of PostgreSQL and Kafka. It also works on a replica,
// and on a schema that is missing or of the wrong version.
func (a *Admin) Doctor(ctx context.Context, options doctor.Options) doctor.Report {
	return doctor.Examine(ctx, a.pool, a.schema, a.brokers, options)
}

// Progress is told how many things a long repair has done so far. It may be nil.
type Progress func(done int64)

func (p Progress) report(done int64) {
	if p != nil {
		p(done)
	}
}

// command writes a command line that a person can paste.
func (a *Admin) command(format string, args ...any) string {
	return a.schema.Command(fmt.Sprintf(format, args...))
}

// transact is for a repair that is one transaction, whose audit entry therefore
// settles a commit that went unanswered.
func (a *Admin) transact(ctx context.Context, change func(context.Context, pgx.Tx) error) error {
	err := txn.RunInternal(ctx, a.pool, change)
	if errors.Is(err, txn.ErrUnknown) {
		return fmt.Errorf("%w; to see whether it happened, run: %s", err, a.command("audit"))
	}
	return err
}
