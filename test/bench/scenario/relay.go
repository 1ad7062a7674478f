package scenario

import (
	"context"

	"github.com/oncepost/oncepost/test/bench/debezium"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

// Debezium reads a log, so the length of its backlog does not change its rate.
const debeziumBacklog = 200_000

var (
	relayMillion = publish{events: 1_000_000}.trial("oncepost, a million pending")
	relayBare    = publish{events: 1_000_000, flags: []string{"--archive-size", "0"}}.trial("oncepost, a million pending, archive off")
	relayTenth   = publish{events: 100_000}.trial("oncepost, 100,000 pending")
	debeziumWarm = &measure.Trial{Name: "Debezium, tuned and warm", Run: func(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
		connector, err := warmDebezium(ctx, l)
		if err != nil {
			return nil, err
		}
		return capture(ctx, l, connector, l.Scaled(debeziumBacklog))
	}}
)

var relayScenario = measure.Scenario{
	Name: "relay", Chart: "Publishing an outbox: events a second",
	Rows: []measure.Row{
		{Label: "relay, a million pending / Debezium", Of: relayMillion.Rate(), Over: debeziumWarm.Rate(), Target: measure.AtLeast(2)},
		{Label: "the same, with the archive off", Of: relayBare.Rate(), Over: debeziumWarm.Rate(), Target: measure.AtLeast(3)},
		{Label: "relay, a million pending / 100,000 pending", Of: relayMillion.Rate(), Over: relayTenth.Rate(), Target: measure.AtLeast(0.8)},
	},
}

// warmDebezium returns a stopped connector, whose JVM has compiled the hot path.
func warmDebezium(ctx context.Context, l *lab.Lab) (*debezium.Connector, error) {
	return lab.Shared(l, "Debezium, warmed up", func(l *lab.Lab) (*debezium.Connector, error) {
		connector, err := debezium.Start(ctx, l)
		if err != nil {
			return nil, err
		}
		_, err = capture(ctx, l, connector, l.Scaled(2*debeziumBacklog))
		return connector, err
	})
}

// capture has Debezium publish n events, written a thousand to a transaction as a worker would.
func capture(ctx context.Context, l *lab.Lab, connector *debezium.Connector, n int) (measure.Figures, error) {
	topic, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	for from := 1; from <= n; from += 1000 {
		_, err := connector.DB.Exec(ctx, `
			insert into outbox select id::uuid, $3, key, type, value::json from (`+load.PendingEvents+`) e`, from, min(from+999, n), topic.Name)
		if err != nil {
			return nil, err
		}
	}
	if err := connector.Publish(ctx, topic, n); err != nil {
		return nil, err
	}
	rate, err := load.Delivered(ctx, topic, n)
	return measure.Figures{measure.Rate: rate}, err
}
