package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const (
	sustainedFor = 30 * time.Minute
	// Receipts and delivery records last for one period, and the run has this many.
	retentionPeriods = 10
	// The topic always has this many commands waiting, so that the worker never does.
	waitingCommands = 80_000
)

var (
	shareOfFirstRate = measure.Figure{Name: "share of the rate before anything expired"}
	inboxGrowth      = measure.Figure{Name: "inbox at the end / at half time"}
	schemaGrowth     = measure.Figure{Name: "all tables at the end / at half time"}
	settledBytes     = measure.Figure{Name: "inbox a stored receipt", Unit: " B"}

	sustained = &measure.Trial{Name: "oncepost, half an hour at full load", Once: true, Run: runSustained}
)

var sustainedScenario = measure.Scenario{
	Name: "sustained",
	Rows: []measure.Row{
		{Label: "end to end for 30 minutes, while receipts expire", Of: sustained.Rate()},
		{Label: "the same / before the first had expired", Of: sustained.Get(shareOfFirstRate), Target: measure.AtLeast(0.7)},
		{Label: "receipts pruned meanwhile, for each written", Of: sustained.Get(pruned), Target: measure.AtLeast(0.95)},
		{Label: "inbox's size after 30 minutes / after 15", Of: sustained.Get(inboxGrowth), Target: measure.AtMost(1.1)},
		{Label: "all of oncepost's tables, likewise", Of: sustained.Get(schemaGrowth), Target: measure.AtMost(1.1)},
		{Label: "inbox bytes a stored receipt at the end, free space included", Of: sustained.Get(settledBytes)},
	},
}

const (
	appliedCommands = `(select coalesce(sum(next_offset), 0)::bigint from oncepost.consumer_position)`
	selectProgress  = `
		select ` + appliedCommands + `, (select coalesce(sum(cardinality(refused)), 0) from oncepost.inbox_batch),
		       pg_total_relation_size('oncepost.consumer_inbox') + pg_total_relation_size('oncepost.inbox_batch'),
		       (select sum(pg_total_relation_size(oid)) from pg_class where relnamespace = 'oncepost'::regnamespace and relkind = 'r')`
)

type progress struct {
	at                                       time.Time
	applied, stored, inboxBytes, schemaBytes float64
}

func (p progress) rateSince(earlier progress) float64 {
	return (p.applied - earlier.applied) / p.at.Sub(earlier.at).Seconds()
}

// runSustained keeps a worker and a relay as busy as they can be, with a retention short enough to reach a steady state.
func runSustained(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	period := time.Duration(float64(sustainedFor) * l.Scale / retentionPeriods)
	commands, err := load.NewStream(ctx, l)
	if err != nil {
		return nil, err
	}
	events, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	db, err := newLedger(ctx, l, lab.Server{})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(commands.Topic.Bound(ctx), events.Bound(ctx), commands.Send(ctx, waitingCommands)); err != nil {
		return nil, err
	}
	relay, err := l.Serve(ctx, db.URL, "oncepost", "relay", "--delivery-retention", period.String())
	if err != nil {
		return nil, err
	}
	worker, err := ledgerWorker.with("--retention", period.String()).start(ctx, l, db.URL, commands.Topic.Name, events.Name)
	if err != nil {
		return nil, err
	}
	if err := l.AwaitSQL(ctx, db, "the first commands", `select `+appliedCommands+` > 0`); err != nil {
		return nil, err
	}

	var after [retentionPeriods + 1]progress
	for n, began := 0, time.Now(); n < len(after); n++ {
		if err := feed(ctx, l, db, commands, began.Add(time.Duration(n)*period)); err != nil {
			return nil, err
		}
		p := &after[n]
		if err := db.QueryRow(ctx, selectProgress).Scan(&p.applied, &p.stored, &p.inboxBytes, &p.schemaBytes); err != nil {
			return nil, err
		}
		if p.at = time.Now(); n > 0 {
			l.Logger.Info("sustained", "period", n, "rate", int(p.rateSince(after[n-1])), "receipts", int(p.stored),
				"inbox_mb", int(p.inboxBytes/1e6), "all_mb", int(p.schemaBytes/1e6))
		}
	}
	// The events count only once they are in Kafka, so the time that the relay needs to finish is added.
	if err := l.AwaitRecords(ctx, events, int(after[retentionPeriods].applied)); err != nil {
		return nil, err
	}
	after[retentionPeriods].at = time.Now()
	if err := l.AwaitRecords(ctx, events, commands.Sent); err != nil {
		return nil, err
	}
	_, workerErr := worker.Stop()
	_, relayErr := relay.Stop()
	first, half, end := after[1], after[retentionPeriods/2], after[retentionPeriods]
	return measure.Figures{
		measure.Rate: end.rateSince(first), shareOfFirstRate: end.rateSince(first) / first.rateSince(after[0]),
		pruned:      1 - (end.stored-first.stored)/(end.applied-first.applied),
		inboxGrowth: end.inboxBytes / half.inboxBytes, schemaGrowth: end.schemaBytes / half.schemaBytes, settledBytes: end.inboxBytes / end.stored,
	}, errors.Join(workerErr, relayErr, commands.Check(ctx, db, events))
}

// feed keeps commands waiting until the time has come.
func feed(ctx context.Context, l *lab.Lab, db *lab.Database, commands *load.Stream, until time.Time) error {
	for time.Now().Before(until) {
		var applied int
		err := l.Await(ctx, fmt.Sprint("the worker to go on from ", commands.Sent-waitingCommands), 50*time.Millisecond, func() (_ bool, err error) {
			applied, err = lab.Value[int](ctx, db, `select `+appliedCommands)
			return commands.Sent-applied < waitingCommands, err
		})
		if err == nil {
			err = commands.Send(ctx, waitingCommands/10+waitingCommands-(commands.Sent-applied))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
