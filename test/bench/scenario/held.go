package scenario

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const heldEvents = 1_000_000

var relayBesideHeld = &measure.Trial{Name: "oncepost, a million held", Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	db, err := lab.Shared(l, "a million held events", func(l *lab.Lab) (*lab.Database, error) { return holdEvents(ctx, l) })
	if err != nil {
		return nil, err
	}
	figures, err := publish{events: relayBacklog}.from(ctx, l, db)
	if err != nil {
		return nil, err
	}
	left, err := lab.Value[int](ctx, db, `select count(*) from oncepost.outbox`)
	if want := l.Scaled(heldEvents); err == nil && left != want {
		return nil, fmt.Errorf("%d events were held, but %d are left", want, left)
	}
	return figures, vacuum(ctx, db, "oncepost.outbox")
}}

var heldScenario = measure.Scenario{
	Name: "held",
	Rows: []measure.Row{
		{Label: "relay beside a million held events / relay", Of: relayBesideHeld.Rate(), Over: relayPlain.Rate(), Target: measure.AtLeast(0.7)},
	},
}

// holdEvents has a relay find that the events' topic is missing.
func holdEvents(ctx context.Context, l *lab.Lab) (*lab.Database, error) {
	db, err := newOutbox(ctx, l)
	if err != nil {
		return nil, err
	}
	if err := enqueue(ctx, db, lab.Name(), l.Scaled(heldEvents)); err != nil {
		return nil, err
	}
	relay, err := l.Serve(ctx, db.URL, "oncepost", "relay")
	if err != nil {
		return nil, err
	}
	if err := l.AwaitSQL(ctx, db, "the events to be held", nothingSendable); err != nil {
		return nil, err
	}
	if _, err := relay.Stop(); err != nil {
		return nil, err
	}
	return db, vacuum(ctx, db, "oncepost.outbox")
}

// vacuum does now what autovacuum would otherwise do during some other trial.
func vacuum(ctx context.Context, db *lab.Database, tables string) error {
	if _, err := db.Exec(ctx, "vacuum (analyze) "+tables); err != nil {
		return err
	}
	_, err := db.Exec(ctx, "checkpoint")
	return err
}
