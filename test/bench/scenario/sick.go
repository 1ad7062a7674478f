package scenario

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var sickScenario = measure.Scenario{
	Name: "sick",
	Rows: []measure.Row{
		sickRow("relay", "--no-transactional"),
		sickRow("relay --transactional", "--transactional"),
	},
}

// sickRow compares the rate of partitions 1 to 7, with partition 0 sick and with it well.
func sickRow(name, mode string) measure.Row {
	trial := func(condition string, sick bool) *measure.Trial {
		return &measure.Trial{Name: name + ", " + condition, Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
			return publishBesidePartition0(ctx, l, mode, sick)
		}}
	}
	return measure.Row{
		Label: name + ", other partitions with one sick / with none",
		Of:    trial("one partition sick", true).Rate(), Over: trial("no partition sick", false).Rate(), Target: measure.AtLeast(0.7),
	}
}

// publishBesidePartition0 makes that partition sick by leaving it one in-sync replica.
func publishBesidePartition0(ctx context.Context, l *lab.Lab, mode string, sick bool) (measure.Figures, error) {
	replicas := make([][]int32, load.Partitions)
	for i := range replicas {
		replicas[i] = [][]int32{{1, 2}, {2, 1}}[i%2]
	}
	if sick {
		replicas[0][1] = lab.StoppedBroker
	}
	topic, err := l.ReplicatedTopic(ctx, replicas)
	if err != nil {
		return nil, err
	}
	db, err := newOutbox(ctx, l)
	if err != nil {
		return nil, err
	}
	n := l.Scaled(2 * relayBacklog)
	if err := enqueue(ctx, db, topic.Name, n); err != nil {
		return nil, err
	}
	relay, err := l.Serve(ctx, db.URL, "oncepost", "relay", mode, "--brokers", strings.Join(topic.Kafka.Brokers, ","))
	if err != nil {
		return nil, err
	}
	if err := l.AwaitSQL(ctx, db, "the events to be sent or held", nothingSendable); err != nil {
		return nil, err
	}
	usage, stopErr := relay.Stop()
	held, err := lab.Value[int](ctx, db, `select count(*) from oncepost.outbox`)
	if err == nil && sick != (held > 0) {
		err = fmt.Errorf("%d events were held", held)
	}
	if err != nil {
		return nil, err
	}
	rate, err := load.DeliveredBeside(ctx, topic, n, 0, held)
	return measure.Figures{measure.Rate: rate, peakMemory: usage.PeakMB}, errors.Join(stopErr, err)
}
