package scenario

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const (
	steadyRate = 300
	// These commands go first, untimed, to open connections and prepare statements.
	warmUp = 150
)

var (
	eventP50  = measure.Figure{Name: "p50 to the event", Unit: " ms"}
	eventP99  = measure.Figure{Name: "p99 to the event", Unit: " ms"}
	commitP50 = measure.Figure{Name: "p50 to the commit", Unit: " ms"}
	commitP99 = measure.Figure{Name: "p99 to the commit", Unit: " ms"}

	// The server notes when each transaction commits, so no contender needs a probe.
	timingServer = lab.Server{Setting: "track_commit_timestamp=on"}
)

// steady is commands arriving on schedule, whether or not earlier ones are done.
type steady struct {
	contender contender
	publishes bool
}

func (st steady) run(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	if err := warmBroker(ctx, l); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, l.Patience)
	defer cancel()
	timed := int(l.Span(5*time.Second).Seconds() * steadyRate)
	commands, err := load.NewCommands(ctx, l, load.Clean(1+warmUp+timed))
	if err != nil {
		return nil, err
	}
	records := make([]*kgo.Record, commands.Records)
	for n := range records {
		records[n] = commands.Next()
	}
	st.contender.relayed = st.contender.relayed && st.publishes
	s, err := startService(ctx, l, timingServer, st.contender, commands)
	if err != nil {
		return nil, err
	}
	kafka := commands.Topic.Kafka
	if err := kafka.ProduceSync(ctx, records[0]).FirstErr(); err != nil {
		return nil, err
	}
	if err := l.AwaitSQL(ctx, s.db, "the consumer to join its group", "select exists (select from "+st.contender.inbox+")"); err != nil {
		return nil, err
	}

	sent, received := make([]time.Time, len(records)), make([]time.Time, len(records))
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return sendSteadily(running, kafka, records[1:], sent[1:]) })
	if st.publishes {
		group.Go(func() error { return s.receive(running, received) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	committed, err := s.commitTimes(ctx, l)
	if err != nil {
		return nil, err
	}
	figures := measure.Figures{}
	figures[commitP50], figures[commitP99] = percentiles(sent[1+warmUp:], committed[1+warmUp:])
	if !st.publishes {
		return figures, errors.Join(s.stop(), st.contender.auditOutbox(ctx, s.db, commands))
	}
	figures[eventP50], figures[eventP99] = percentiles(sent[1+warmUp:], received[1+warmUp:])
	_, err = s.stopAndAudit(ctx)
	return figures, err
}

func sendSteadily(ctx context.Context, kafka *lab.Kafka, records []*kgo.Record, sent []time.Time) error {
	acknowledged := kgo.AbortingFirstErrPromise(kafka.Client)
	began := time.Now()
	for n, record := range records {
		if err := outage.Sleep(ctx, time.Until(began.Add(time.Duration(n)*time.Second/steadyRate))); err != nil {
			return err
		}
		sent[n] = time.Now()
		kafka.Produce(ctx, record, acknowledged.Promise())
	}
	return acknowledged.Err()
}

// receive notes when a consumer of the events gets each command's.
func (s *service) receive(ctx context.Context, received []time.Time) error {
	reader, err := s.events.Reader()
	if err != nil {
		return err
	}
	defer reader.Close()
	audit := s.commands.Audit()
	for missing := len(received); missing > 0; {
		fetches := reader.PollFetches(ctx)
		now := time.Now()
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			n, err := audit.Event(record.Value)
			if err != nil {
				return err
			}
			received[n] = now
			missing--
		}
	}
	return nil
}

func (s *service) commitTimes(ctx context.Context, l *lab.Lab) ([]time.Time, error) {
	if err := l.AwaitSQL(ctx, s.db, "the commands to apply", "select count(*) >= $1 from "+s.contender.inbox, s.commands.Records); err != nil {
		return nil, err
	}
	committed := make([]time.Time, s.commands.Records)
	var id string
	var at time.Time
	rows, _ := s.db.Query(ctx, "select message_id, pg_xact_commit_timestamp(xmin) from "+s.contender.inbox)
	_, err := pgx.ForEachRow(rows, []any{&id, &at}, func() error {
		n, err := s.commands.Find(id)
		committed[n] = at
		return err
	})
	return committed, err
}

func percentiles(from, to []time.Time) (p50, p99 float64) {
	waits := make([]float64, len(from))
	for n := range waits {
		waits[n] = to[n].Sub(from[n]).Seconds() * 1000
	}
	slices.Sort(waits)
	return waits[len(waits)/2], waits[len(waits)*99/100]
}
