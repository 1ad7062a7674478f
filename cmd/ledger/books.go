package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/effect"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	"github.com/oncepost/oncepost/outbox"
)

// BooksFlags are those that workers and servers must agree on.
type BooksFlags struct {
	Consumer    string        `default:"ledger" help:"The name that receipts are kept under. An operation applies once among all that share it."`
	EventsTopic string        `default:"ledger.events" help:"The topic that events go to."`
	Retention   time.Duration `placeholder:"DURATION" help:"How long receipts last (default: what is stored, at first 720h)."`
	Isolation   isolation     `placeholder:"LEVEL" help:"read-committed, repeatable-read or serializable (default: the database's)."`
}

func (f *BooksFlags) books(ctx context.Context, service *cli.Service) (*books.Books, error) {
	events, err := outbox.New(outbox.Config{Schema: service.Schema})
	if err != nil {
		return nil, err
	}
	if err := events.Check(outbox.Event{Type: "AccountCredited", Topic: f.EventsTopic}); err != nil {
		return nil, fmt.Errorf("--events-topic: %w", err)
	}
	effects, err := effect.NewQueue(effect.QueueConfig{Schema: service.Schema})
	if err != nil {
		return nil, err
	}
	return &books.Books{Effects: effects, Events: events, EventsTopic: f.EventsTopic}, books.CheckTables(ctx, service.Pool)
}

// receiptRetention is --retention, or else what is stored. It waits out an
// outage, and its result means nothing if ctx has ended.
func (f *BooksFlags) receiptRetention(ctx context.Context, app *cli.App, service *cli.Service) time.Duration {
	retention := f.Retention
	if retention == 0 {
		receipts := inboxstore.NewStore(app.Schema, f.Consumer)
		_ = outage.NewLog(service.Logger, "PostgreSQL").Waiter().Until(ctx, func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, pg.Timeout)
			defer cancel()
			retention, err = receipts.StoredRetention(ctx, service.Pool)
			return err
		})
	}
	return retention
}

type isolation pgx.TxIsoLevel

func (i *isolation) UnmarshalText(text []byte) error {
	*i = isolation(strings.NewReplacer("-", " ", "_", " ").Replace(cli.Word(text)))
	return nil
}
