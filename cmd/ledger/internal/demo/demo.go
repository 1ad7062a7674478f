// Package demo runs the ledger's whole path on throwaway servers, kills the
// worker midway, and checks the result against what it sent.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/internal/harness/fakeprovider"
	"github.com/oncepost/oncepost/internal/outage"
)

// Config shapes a run.
type Config struct {
	Commands int
	Keep     bool
	// Console is the path of the oncepost command, if a console is to be kept running too.
	Console string
	Out     io.Writer
	Logger  *slog.Logger
}

const (
	// The commands are sent in this many parts, a tick apart, so that a person can follow.
	parts = 20
	tick  = 200 * time.Millisecond
	// stallLimit is how long the demo waits with no progress.
	stallLimit = time.Minute
)

type demo struct {
	Config
	*stack
	script *script
	sent   int
	shown  time.Time
}

// Run fails if any balance, event, quarantined record or charge is not as it should be.
func Run(ctx context.Context, config Config) error {
	d := &demo{Config: config, stack: &stack{}, script: newScript(config.Commands)}
	defer d.close()
	d.say("Starting a throwaway PostgreSQL (the real server, fsync on) and kfake, franz-go's in-process stand-in for Kafka.")
	d.say("For the same on real Apache Kafka, run: make test")
	if err := d.start(ctx, config.Logger); err != nil {
		return err
	}
	if _, err := books.Open(ctx, d.pool, tenant, d.script.accounts...); err != nil {
		return err
	}
	d.provider.Script(fakeprovider.Fault{DropReply: true})
	d.say("\nSending %d commands to %d accounts, with %d duplicates, a conflict, a broken record,", config.Commands, len(d.script.accounts), d.script.duplicates)
	d.say("an overdraft, and a payout whose provider takes the money and then drops its reply.\n")
	if err := d.runScript(ctx); err != nil {
		return errors.Join(err, d.logs())
	}
	if err := d.reconcile(ctx); err != nil {
		return err
	}
	if config.Keep {
		return d.keepRunning(ctx)
	}
	return nil
}

func (d *demo) runScript(ctx context.Context) error {
	worker, err := d.startWorker()
	if err != nil {
		return err
	}
	for part := range parts {
		records := d.script.records[d.sent : len(d.script.records)*(part+1)/parts]
		if err := d.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return fmt.Errorf("send commands: %w", err)
		}
		d.sent += len(records)
		if part == parts/2 {
			if worker, err = d.crash(ctx, worker); err != nil {
				return err
			}
		}
		if err := outage.Sleep(ctx, tick); err != nil {
			return err
		}
		if _, err := d.progress(ctx); err != nil {
			return err
		}
	}
	return d.await(ctx, worker, d.finished)
}

func (d *demo) crash(ctx context.Context, worker *child) (*child, error) {
	if err := d.await(ctx, worker, func(p progress) bool { return p.handled > 0 }); err != nil {
		return nil, err
	}
	worker.kill()
	p, err := d.progress(ctx)
	if err != nil {
		return nil, err
	}
	d.say("  SIGKILL to the worker (pid %d), with %d of %d records handled. Starting another.", worker.pid(), p.handled, len(d.script.records))
	return d.startWorker()
}

type progress struct{ handled, receipts, pending, openPayouts int }

// progress reads the counts, and now and then prints them. It uses one statement,
// because work moves between these tables and separate reads could miss it.
func (d *demo) progress(ctx context.Context) (p progress, err error) {
	err = d.pool.QueryRow(ctx, `
		select (select coalesce(sum(next_offset), 0) from oncepost.consumer_position), (select count(*) from oncepost.consumer_inbox),
		       (select count(*) from oncepost.outbox), (select count(*) from oncepost.effect where finished_at is null)`,
	).Scan(&p.handled, &p.receipts, &p.pending, &p.openPayouts)
	if err == nil && (time.Since(d.shown) > 2*tick || d.finished(p)) {
		d.shown = time.Now()
		d.say("  sent %7d   handled %7d   receipts %7d   events waiting %6d", d.sent, p.handled, p.receipts, p.pending)
	}
	return p, err
}

func (d *demo) finished(p progress) bool {
	return p.handled == len(d.script.records) && p.pending == 0 && p.openPayouts == 0
}

func (d *demo) await(ctx context.Context, worker *child, done func(progress) bool) error {
	var last progress
	for moved := time.Now(); time.Since(moved) < stallLimit; {
		p, err := d.progress(ctx)
		if err != nil {
			return err
		}
		if done(p) {
			return nil
		}
		if p != last {
			last, moved = p, time.Now()
		}
		select {
		case <-worker.ended:
			return errors.New("the worker ended by itself")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tick):
		}
	}
	return fmt.Errorf("nothing moved for %s", stallLimit)
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }
