package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/kafka"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// kafkaTimeout keeps a report quick when the brokers are down.
const kafkaTimeout = 5 * time.Second

// positionReport is a stored position beside what Kafka says. Lag and Workers
// are nil if Kafka was not asked or did not answer.
type positionReport struct {
	Consumer    string              `json:"consumer"`
	Group       string              `json:"group"`
	Topic       string              `json:"topic"`
	Partition   int32               `json:"partition"`
	NextOffset  int64               `json:"next_offset"`
	Lag         *int64              `json:"lag"`
	Workers     *int                `json:"workers"`
	Pause       positionstore.Pause `json:"pause,omitzero"`
	PauseDetail string              `json:"pause_detail,omitzero"`
	PausedAt    *time.Time          `json:"paused_at,omitzero"`
	Stall       *stallReport        `json:"stall,omitzero"`
	UpdatedAt   time.Time           `json:"updated_at"`
}

// stallReport is a failure that the partition's worker retries without limit.
type stallReport struct {
	Seconds float64 `json:"seconds"`
	// Offset is nil if the failure came before any record was read.
	Offset       *int64 `json:"offset"`
	MessageID    string `json:"message_id,omitzero"`
	QuarantineID int64  `json:"quarantine_id,omitzero"`
	Cause        string `json:"cause"`
}

func (s stallReport) age() time.Duration { return time.Duration(s.Seconds * float64(time.Second)) }

func (s stallReport) String() string {
	switch {
	case s.Offset == nil:
		return s.Cause
	case s.MessageID == "":
		return fmt.Sprintf("the record at offset %d: %s", *s.Offset, s.Cause)
	}
	return fmt.Sprintf("message %q at offset %d: %s", s.MessageID, *s.Offset, s.Cause)
}

func (p positionReport) key() positionstore.Key {
	return positionstore.Key{Consumer: p.Consumer, Topic: p.Topic, Partition: p.Partition}
}

// brokerView is what Kafka said of the positions' topics and groups.
type brokerView struct {
	ends    kadm.ListedOffsets
	workers map[string]int // by group
	err     error
}

// optionalAdmin returns nil if no brokers are set.
func optionalAdmin(app *cli.App) (admin *kadm.Client, closeAdmin func(), err error) {
	if !app.Kafka.Configured() {
		return nil, func() {}, nil
	}
	client, err := app.Kafka.Client()
	if err != nil {
		return nil, nil, err
	}
	return kadm.NewClient(client), client.Close, nil
}

// readPositions measures lag from the stored positions, not from Kafka's
// committed offsets, which only follow them. A failure of Kafka is kept in the
// view: the database's half is still worth having.
func readPositions(ctx context.Context, app *cli.App, pool *pgxpool.Pool, admin *kadm.Client, filter positionFilter) ([]positionReport, brokerView, error) {
	positions, err := filter.positions(ctx, app, pool)
	var view brokerView
	if err == nil && admin != nil && len(positions) > 0 {
		view = askBrokers(ctx, admin, positions)
		// Read again, or what was handled meanwhile would count as lag.
		positions, err = filter.positions(ctx, app, pool)
	}
	if err != nil {
		return nil, view, err
	}
	stalls, err := readStalls(ctx, app, pool)
	reports := make([]positionReport, len(positions))
	for i, p := range positions {
		reports[i] = positionReport{
			Consumer: p.Consumer, Group: p.Group, Topic: p.Topic, Partition: p.Partition, NextOffset: p.NextOffset,
			Pause: p.Pause, PauseDetail: p.PauseDetail, PausedAt: p.PausedAt, Stall: stalls[p.Key], UpdatedAt: p.UpdatedAt,
		}
		if end, ok := view.ends.Lookup(p.Topic, p.Partition); ok && end.Err == nil {
			// ResumeOffset is NextOffset unless the records there are gone.
			from := p.NextOffset
			if p.Pause.LosesRecords() {
				from = p.ResumeOffset
			}
			reports[i].Lag = new(max(end.Offset-from, 0))
		}
		if workers, ok := view.workers[p.Group]; ok {
			reports[i].Workers = &workers
		}
	}
	return reports, view, err
}

func readStalls(ctx context.Context, app *cli.App, pool *pgxpool.Pool) (map[positionstore.Key]*stallReport, error) {
	stalls, err := positionstore.NewStore(app.Schema).Stalls(ctx, pool)
	reports := map[positionstore.Key]*stallReport{}
	for _, s := range stalls {
		reports[s.Key] = &stallReport{Seconds: s.Age.Seconds(), Offset: s.Offset, MessageID: s.MessageID, QuarantineID: s.Row, Cause: s.Cause}
	}
	return reports, err
}

func askBrokers(ctx context.Context, admin *kadm.Client, positions []positionstore.Position) (view brokerView) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	var topics, groups []string
	for _, p := range positions {
		topics, groups = append(topics, p.Topic), append(groups, p.Group)
	}
	// The last stable offset: a read_committed consumer can go no further.
	if view.ends, view.err = admin.ListCommittedOffsets(ctx, distinct(topics)...); view.err != nil {
		view.err = kafkaFailure(view.err)
		return view
	}
	view.ends.Each(func(end kadm.ListedOffset) {
		if end.Err != nil {
			view.err = fmt.Errorf("topic %s: %w", end.Topic, end.Err)
		}
	})
	// Describing a group takes a right that an operator may lack, and is only an extra.
	described, _ := admin.DescribeGroups(ctx, distinct(groups)...)
	view.workers = map[string]int{}
	for name, group := range described {
		if group.Err == nil || errors.Is(group.Err, kerr.GroupIDNotFound) {
			view.workers[name] = len(group.Members)
		}
	}
	return view
}

func kafkaFailure(err error) error {
	if refused := kafka.Refused(err); refused != nil {
		return refused
	}
	return fmt.Errorf("no answer from Kafka; check --brokers and the TLS and SASL settings: %w", err)
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
