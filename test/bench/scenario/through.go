package scenario

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

// through is a backlog of commands going all the way to events in Kafka.
type through struct {
	contender contender
	mix       load.Mix
}

func (t through) trial(name string) *measure.Trial { return &measure.Trial{Name: name, Run: t.run} }

// run times from the start of the first transaction until the broker has the last event.
func (t through) run(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	commands, err := backlog(ctx, l, t.mix)
	if err != nil {
		return nil, err
	}
	s, err := startService(ctx, l, lab.Server{}, t.contender, commands)
	if err != nil {
		return nil, err
	}
	if err := l.AwaitRecords(ctx, s.events, commands.Events()); err != nil {
		return nil, err
	}
	ended, err := s.stopAndAudit(ctx)
	if err != nil {
		return nil, err
	}
	began, err := t.contender.began(ctx, s.db, time.Time{})
	return measure.Figures{measure.Rate: float64(commands.Records) / ended.Sub(began).Seconds()}, err
}

// service is a contender running on a new ledger, with the relay if it needs one.
type service struct {
	contender contender
	commands  *load.Commands
	db        *lab.Database
	events    *lab.Topic
	processes []*lab.Process
}

func startService(ctx context.Context, l *lab.Lab, server lab.Server, c contender, commands *load.Commands) (s *service, err error) {
	s = &service{contender: c, commands: commands}
	if s.db, err = newLedger(ctx, l, server); err != nil {
		return nil, err
	}
	if s.events, err = l.Topic(ctx, commands.Partitions); err != nil {
		return nil, err
	}
	if c.relayed {
		relay, err := l.Serve(ctx, s.db.URL, "oncepost", "relay")
		if err != nil {
			return nil, err
		}
		s.processes = append(s.processes, relay)
	}
	consumer, err := c.start(ctx, l, s.db.URL, commands.Topic.Name, s.events.Name)
	s.processes = append(s.processes, consumer)
	return s, err
}

func (s *service) stop() (err error) {
	for _, process := range s.processes {
		_, stopErr := process.Stop()
		err = errors.Join(err, stopErr)
	}
	return err
}

// stopAndAudit checks the events in Kafka, and returns when the last one arrived.
func (s *service) stopAndAudit(ctx context.Context) (last time.Time, err error) {
	if err := s.stop(); err != nil {
		return last, err
	}
	audit := s.commands.Audit()
	audit.Unordered = s.contender.unordered
	err = s.events.Each(ctx, func(record *kgo.Record) error {
		if record.Timestamp.After(last) {
			last = record.Timestamp
		}
		_, err := audit.Event(record.Value)
		return err
	})
	if err != nil {
		return last, err
	}
	return last, audit.Close(ctx, s.db)
}
