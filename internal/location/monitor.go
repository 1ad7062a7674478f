// Package location keeps a copy of the database from working on Kafka in its original's
// name, and notices a database that has lost work. It knows no Kafka client.
//
// The database's own marks show a dump or a template. A clone of its files looks like
// the original, so each sender also raises a count in the database and then stores it in
// Kafka. A count in Kafka that is ahead shows a restore, or a copy if it goes on rising.
package location

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
)

const (
	beatEvery = 2 * time.Second
	// A clone that was made just now is not behind yet. It is once the original has had this long to beat.
	freshFor = 2 * beatEvery
	// A count that rises twice within this time is another database's. Once could be a commit that was on its way.
	watchFor  = 4 * beatEvery
	lookEvery = 250 * time.Millisecond
	// How long Kafka's count is waited for where that is not needed to be safe, and where it is not known that Kafka has one.
	optionalRead, doubtfulRead = 2 * time.Second, 15 * time.Second
)

// ErrCopy means that the database is a copy, about which an operator has to decide.
var ErrCopy = pg.Blame(pg.Outage, errors.New("this database is a copy"))

// ErrOriginalsGroup means that Kafka's heartbeats are from the installation that this one was detached from.
var ErrOriginalsGroup = errors.New("it belongs to the installation that this database was copied from")

// CopyError says why the database is taken for a copy, and what to do.
func CopyError(schema pg.Schema, cause string) error {
	return fmt.Errorf("%w, so nothing leaves it: %s; %s", ErrCopy, cause, CopyRemedy(schema))
}

// CopyRemedy gives the operator's two choices.
func CopyRemedy(schema pg.Schema) string {
	return "if it takes the original's place, run: " + schema.Command("database replace") +
		"; if it is a new installation, run: " + schema.Command("database detach")
}

// Kafka is where a sender keeps its heartbeats.
type Kafka struct {
	// Read returns the metadata of a group's offsets, or none if Kafka forbids it.
	Read func(ctx context.Context, group string) (metadata []string, err error)
	// Check, if set, is a finer comparison, which runs before the database is confirmed on a new server.
	Check func(ctx context.Context) error
	// Write stores a heartbeat, or sets that off. It reports whether heartbeats reach Kafka, or nil if it cannot tell.
	Write func(ctx context.Context, heartbeat Heartbeat) (inKafka *bool)
}

// Monitor is one process's part in a sender's heartbeats. Await and Run must not be called at once.
type Monitor struct {
	store    *locationstore.Store
	schema   pg.Schema
	sender   string
	group    func(installation uuid.UUID) string
	logger   *slog.Logger
	failures *outage.Log

	// last is the latest heartbeat that this process made. Its Beat is 0 before the first.
	last atomic.Pointer[Heartbeat]
	// confirmedOn is the server on which this process last found the counts to agree.
	confirmedOn string
}

// NewMonitor does no I/O. The sender is the relay, or a consumer group, as a person would name it, and group gives the Kafka group for its heartbeats.
func NewMonitor(pool *pgxpool.Pool, schema pg.Schema, sender string, group func(installation uuid.UUID) string, logger *slog.Logger) *Monitor {
	m := &Monitor{
		store: locationstore.New(pool, schema), schema: schema, sender: sender, group: group,
		logger: logger, failures: outage.NewLog(logger, "the database's location"),
	}
	m.last.Store(&Heartbeat{})
	return m
}

// Last is this process's latest heartbeat. It is safe for concurrent use.
func (m *Monitor) Last() Heartbeat { return *m.last.Load() }

// CheckLocation looks at the database's own marks alone, and fails with [ErrCopy]. It is safe for concurrent use.
func (m *Monitor) CheckLocation(ctx context.Context) error {
	_, err := m.checkLocation(ctx)
	return err
}

func (m *Monitor) checkLocation(ctx context.Context) (locationstore.Standing, error) {
	standing, err := m.store.Check(ctx)
	if err == nil && standing.CopyCause != "" {
		err = CopyError(m.schema, standing.CopyCause)
	}
	return standing, err
}

// Announce needs no Kafka, and tells effect runners that a comparison is on its way. Await repeats it, and reports any error.
func (m *Monitor) Announce(ctx context.Context) { _, _ = m.announce(ctx) }

func (m *Monitor) announce(ctx context.Context) (locationstore.Standing, error) {
	standing, err := m.checkLocation(ctx)
	if err == nil {
		err = m.store.Announce(ctx, locationstore.Sender{Name: m.sender, Group: m.group(standing.ID)})
	}
	return standing, err
}

// Await returns once the sender may work on Kafka. It waits out outages, and on a copy it waits
// for the operator. It fails only when ctx ends, for a missing grant, or with [ErrOriginalsGroup].
func (m *Monitor) Await(ctx context.Context, kafka Kafka) error {
	for waiting := m.failures.Waiter(); ; {
		err := m.confirm(ctx, kafka)
		if err == nil {
			waiting.Succeeded()
			return nil
		}
		if errors.Is(err, ErrOriginalsGroup) || pg.Code(err) == "42501" && m.Last().Beat == 0 {
			return err
		}
		if err := waiting.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// Run makes heartbeats until ctx ends, or the database is no longer the one that Await confirmed.
func (m *Monitor) Run(ctx context.Context, kafka Kafka) error {
	var inKafka *bool
	for wait := time.Duration(0); outage.Sleep(ctx, wait) == nil; {
		last := m.Last()
		beat, err := m.store.Beat(ctx, m.sender, last.Beat, inKafka)
		if errors.Is(err, locationstore.ErrUnconfirmed) {
			return err
		}
		// The sender's own work meets the same outages, and reports them.
		if wait = beatEvery; err == nil {
			m.last.Store(&Heartbeat{Installation: last.Installation, Beat: beat})
			inKafka = kafka.Write(ctx, m.Last())
		}
	}
	return ctx.Err()
}

// Maintain is Run for a sender that can go on through a restore. It returns only when ctx ends, or with [ErrCopy].
func (m *Monitor) Maintain(ctx context.Context, kafka Kafka) error {
	for waiting := m.failures.Waiter(); ; waiting.Succeeded() {
		_ = m.Run(ctx, kafka)
		for err := m.confirm(ctx, kafka); err != nil; err = m.confirm(ctx, kafka) {
			if errors.Is(err, ErrCopy) || errors.Is(err, ErrOriginalsGroup) || waiting.Wait(ctx, err) != nil {
				return err
			}
		}
	}
}
