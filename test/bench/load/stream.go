package load

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/test/bench/lab"
)

// Stream is more commands than could be remembered. It keeps only what they add up to.
type Stream struct {
	Topic *lab.Topic
	Sent  int

	commands *Commands
	totals   *Audit
}

// NewStream creates the topic.
func NewStream(ctx context.Context, l *lab.Lab) (*Stream, error) {
	commands, err := NewCommands(ctx, l, Clean(0))
	if err != nil {
		return nil, err
	}
	return &Stream{Topic: commands.Topic, commands: commands, totals: commands.Audit()}, nil
}

// Send adds n commands that will apply.
func (s *Stream) Send(ctx context.Context, n int) error {
	sent := kgo.AbortingFirstErrPromise(s.Topic.Kafka.Client)
	for range n {
		next := s.commands.randomCommand(randomCredit())
		total := s.totals.accounts[Account(next.account)]
		total.balance, total.version = total.balance+next.delta, total.version+1
		s.Topic.Kafka.Produce(ctx, s.commands.record(next), sent.Promise())
	}
	s.Sent += n
	return sent.Err()
}

// Check compares every account's balance and version with the commands, and the count of events with theirs.
func (s *Stream) Check(ctx context.Context, db *lab.Database, events *lab.Topic) error {
	count, err := events.Count(ctx)
	if err != nil {
		return err
	}
	if count != s.Sent {
		return fmt.Errorf("%d commands caused %d events", s.Sent, count)
	}
	return s.totals.Close(ctx, db)
}
