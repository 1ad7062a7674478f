package scenario

import (
	"context"
	"fmt"
	"maps"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

var (
	alike      = measure.Figure{Name: "events alike", Unit: " events"}
	sideBySide = &measure.Trial{Name: "oncepost and Debezium, side by side", Once: true, Run: compareFormats}
)

var formatScenario = measure.Scenario{
	Name: "format",
	Rows: []measure.Row{
		{Label: "--format debezium: key, id, value and partition as Debezium's", Of: sideBySide.Get(alike), Target: measure.AtLeast(float64(len(samples)))},
	},
}

var samples = []struct{ key, value *string }{
	{new("order-1"), new(`{"total": 30}`)},
	{new("order-1"), new("{\n\t\"total\" : 3e1 }")},
	{new("42"), new(`[1, "two", null]`)},
	{new("naïve 名前 🙂"), new(`{"note": "naïve 名前 🙂 \u00e9 \"quoted\" \\"}`)},
	{new(`"quoted"`), new(`"a string"`)},
	{new(""), new(`{}`)},
	{nil, new(`{"key": null}`)},
	{new("no value"), nil},
}

func compareFormats(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	connector, err := warmDebezium(ctx, l)
	if err != nil {
		return nil, err
	}
	db, err := newOutbox(ctx, l)
	if err != nil {
		return nil, err
	}
	ours, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	theirs, err := l.Topic(ctx, load.Partitions)
	if err != nil {
		return nil, err
	}
	for _, sample := range samples {
		id := uuid.NewString()
		if _, err := connector.DB.Exec(ctx, `insert into outbox values ($1, $2, $3, 'Sampled', $4::text::json)`, id, theirs.Name, sample.key, sample.value); err != nil {
			return nil, err
		}
		_, err := db.Exec(ctx, `
			insert into oncepost.outbox (id, topic, key, type, value)
			values ($1, $2, convert_to($3, 'UTF8'), 'Sampled', convert_to($4, 'UTF8'))`, id, ours.Name, sample.key, sample.value)
		if err != nil {
			return nil, err
		}
	}
	if _, err := l.Serve(ctx, db.URL, "oncepost", "relay", "--format", "debezium"); err != nil {
		return nil, err
	}
	if err := connector.Publish(ctx, theirs, len(samples)); err != nil {
		return nil, err
	}
	got, err := sentByID(ctx, l, ours)
	if err != nil {
		return nil, err
	}
	want, err := sentByID(ctx, l, theirs)
	if err == nil && !maps.Equal(got, want) {
		err = fmt.Errorf("the relay sent\n%+v\nand Debezium sent\n%+v", got, want)
	}
	return measure.Figures{alike: float64(len(want))}, err
}

type sent struct {
	key, value         string
	nullKey, nullValue bool
	partition          int32
}

func sentByID(ctx context.Context, l *lab.Lab, topic *lab.Topic) (map[string]sent, error) {
	if err := l.AwaitRecords(ctx, topic, len(samples)); err != nil {
		return nil, err
	}
	events := map[string]sent{}
	return events, topic.Each(ctx, func(record *kgo.Record) error {
		event := sent{key: string(record.Key), value: string(record.Value), nullKey: record.Key == nil, nullValue: record.Value == nil}
		if !event.nullKey {
			event.partition = record.Partition
		}
		for _, header := range record.Headers {
			if header.Key == "id" {
				events[string(header.Value)] = event
			}
		}
		return nil
	})
}
