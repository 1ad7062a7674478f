package kit

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/outage"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// Deliver hands the consumer the records in the order given, across topics too, and returns
// once each has an outcome or is postponed. A record with no Topic goes to the first of the
// config's. It fails the test if the partition pauses, or the handler reports outages for two minutes.
func (k *Kit) Deliver(records ...*kgo.Record) Result {
	k.t.Helper()
	return k.mustObserve(func(ctx context.Context, _ *Result) error { return k.deliverOnce(ctx, records) })
}

// delivery sends records, perhaps with repeats, and waits for their outcomes.
type delivery func(context.Context, []*kgo.Record) error

func (k *Kit) deliverOnce(ctx context.Context, records []*kgo.Record) error {
	return k.eachRun(ctx, records, func(run []*kgo.Record) error { return k.produce(ctx, run) })
}

func (k *Kit) deliverTwiceTogether(ctx context.Context, records []*kgo.Record) error {
	return k.eachRun(ctx, records, func(run []*kgo.Record) error { return k.produce(ctx, slices.Concat(run, copiesToRepeat(run))) })
}

func (k *Kit) deliverAgain(ctx context.Context, records []*kgo.Record) error {
	if err := k.deliverOnce(ctx, records); err != nil {
		return err
	}
	return k.deliverOnce(ctx, copiesToRepeat(records))
}

// copiesToRepeat leaves out tombstones, which seldom have an ID, so that a second one is a new message.
func copiesToRepeat(records []*kgo.Record) []*kgo.Record {
	return convert(slices.DeleteFunc(slices.Clone(records), isTombstone), func(r *kgo.Record) *kgo.Record { return copyTo(r.Topic, r) })
}

func isTombstone(r *kgo.Record) bool { return r.Key != nil && r.Value == nil }

func copyTo(topic string, r *kgo.Record) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}
}

// deliverAndReread then makes the consumer read the same offsets again, as an operator's seek does.
func (k *Kit) deliverAndReread(ctx context.Context, records []*kgo.Record) error {
	var runs [][]*kgo.Record
	err := k.eachRun(ctx, records, func(run []*kgo.Record) error {
		runs = append(runs, run)
		return k.produce(ctx, run)
	})
	ends := map[string]int64{}
	for _, run := range runs {
		ends[run[0].Topic] = run[len(run)-1].Offset + 1
	}
	for _, run := range runs {
		if end, due := ends[run[0].Topic]; due && err == nil {
			delete(ends, run[0].Topic)
			err = k.reread(ctx, run[0].Topic, run[0].Offset, end)
		}
	}
	return err
}

func (k *Kit) reread(ctx context.Context, topic string, from, end int64) error {
	positions, key := positionstore.NewStore(k.schema), positionstore.Key{Consumer: k.config.Name, Topic: topic}
	err := pgx.BeginFunc(ctx, k.pool, func(tx pgx.Tx) error {
		_, err := positions.Seek(ctx, tx, key, from)
		return err
	})
	isBehind := func(p positionstore.Position) bool { return p.Key == key && p.NextOffset < end }
	for err == nil { // Kafka's offset is at the end already, so this goes by the stored position
		k.watcher.wake()
		var stored []positionstore.Position
		if stored, err = positions.List(ctx, k.pool, k.config.Name); err != nil || !slices.ContainsFunc(stored, isBehind) {
			break
		}
		err = errors.Join(k.checkNotPaused(ctx, isBehind), outage.Sleep(ctx, checkEvery))
	}
	return cmp.Or(context.Cause(ctx), err)
}

// eachRun gives send copies of the records, a run of one topic at a time. Topics are read
// independently, so only waiting for one run before sending the next keeps their order.
func (k *Kit) eachRun(ctx context.Context, records []*kgo.Record, send func(run []*kgo.Record) error) error {
	var runs [][]*kgo.Record
	for i, r := range records {
		if k.client == nil {
			return errors.New("there is no consumer to deliver records to; make the kit with New")
		}
		topic := cmp.Or(r.Topic, k.config.Topics[0])
		if !slices.Contains(k.config.Topics, topic) {
			return fmt.Errorf("record %d is for the topic %q, and the config's Topics are %q", i+1, topic, k.config.Topics)
		}
		if i == 0 || runs[len(runs)-1][0].Topic != topic {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], copyTo(topic, r))
	}
	for _, run := range runs {
		if err := send(run); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

// produce sends records of one topic, sets their offsets, and waits for their outcomes.
func (k *Kit) produce(ctx context.Context, run []*kgo.Record) error {
	outcome, last := kgo.AbortingFirstErrPromise(k.client), run[len(run)-1]
	for _, r := range run {
		k.client.Produce(ctx, r, outcome.Promise())
	}
	if err := errors.Join(k.client.Flush(ctx), outcome.Err()); err != nil {
		return fmt.Errorf("produce to %s: %w", last.Topic, err)
	}
	// This goes by Kafka's offsets, which move only once an unknown commit is settled.
	isStuck := func(p positionstore.Position) bool { return p.Topic == last.Topic && p.NextOffset <= last.Offset }
	for {
		offsets, _ := kadm.NewClient(k.client).FetchOffsets(ctx, k.config.Group) // fails until the group exists
		if offset, found := offsets.Lookup(last.Topic, 0); found && offset.At > last.Offset {
			return nil
		}
		if err := errors.Join(k.checkNotPaused(ctx, isStuck), outage.Sleep(ctx, 10*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (k *Kit) checkNotPaused(ctx context.Context, matters func(positionstore.Position) bool) error {
	positions, err := positionstore.NewStore(k.schema).List(ctx, k.pool, k.config.Name)
	for _, p := range positions {
		if p.Pause != "" && matters(p) {
			return fmt.Errorf("%s is paused: %s", p.Key, p.PauseDetail)
		}
	}
	return err
}

// identifiesByOffset reports whether the receipts are those of [consumer.Offset], whose IDs end in their topic's.
func (k *Kit) identifiesByOffset(receipts []Receipt) (bool, error) {
	positions, err := positionstore.NewStore(k.schema).List(k.t.Context(), k.pool, k.config.Name)
	return slices.ContainsFunc(positions, func(p positionstore.Position) bool {
		topicID := base64.RawURLEncoding.EncodeToString(p.TopicID[:])
		return slices.ContainsFunc(receipts, func(r Receipt) bool { return strings.HasSuffix(r.MessageID, topicID) })
	}), err
}
