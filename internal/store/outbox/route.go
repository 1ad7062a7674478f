package outboxstore

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

const (
	// For each topic: its own hold, whether any key has one, and its partitions' holds in the order of their stages.
	selectHoldsOfTopics = `
		select t.topic,
			coalesce((select id from {schema}.outbox_hold where topic = t.topic and scope = 'topic'), 0),
			(select key_hash from {schema}.outbox_hold where topic = t.topic order by key_hash limit 1) is not null,
			p.ids, p.counts, p.partitions
		from unnest($1::text[]) t(topic), lateral (
			select array_agg(id) as ids, array_agg(partition_count) as counts, array_agg(partition) as partitions
			from (select * from {schema}.outbox_hold where topic = t.topic and scope = 'partition' order by partition_count, partition) ordered
		) p`
	selectKeyHolds = `select key_hash, id from {schema}.outbox_hold where topic = $1 and key_hash = any($2)`

	// A discard can end the hold after it was looked up. The lock makes one of the
	// two wait, so either the discard sees these events or they see no hold.
	joinHold = `
		with hold as (select id from {schema}.outbox_hold where id = $3 for key share),
		joined as (update {schema}.outbox set held = true, hold = $3 where held = $1 and seq = any($2) and exists (select from hold))
		select exists (select from hold)`
)

// Partitioner returns the partition of a key, out of count.
type Partitioner func(key []byte, count int32) int32

// Routed is what is left of some events once those that must wait are in their holds.
type Routed struct {
	Free []*Event
	// HeldPartitions has, by topic, the partitions that have a hold. An event with no key keeps away from them.
	HeldPartitions map[string][]int32
}

// topicHolds are the holds that an event of one topic may have to join.
type topicHolds struct {
	own        int64 // 0 if the topic has none
	counts     []int32
	partitions map[[2]int32]int64 // by count and partition
	anyKey     bool
}

// MoveToHolds moves those events that must wait into the first hold, after the stage from, that takes them.
func (l *Lease) MoveToHolds(ctx context.Context, from Stage, events []*Event, partitioner Partitioner) (Routed, error) {
	// A discard can end a hold between the look-up and the move. Its events are
	// then looked up again, since they may have to wait in another hold.
	routed := Routed{Free: events}
	for len(routed.Free) > 0 {
		holdOf, err := l.findHolds(ctx, from, &routed, partitioner)
		if err != nil || len(holdOf) == 0 {
			return routed, err
		}
		joined, err := l.joinHolds(ctx, from, holdOf)
		if err != nil {
			return routed, err
		}
		before := len(routed.Free)
		routed.Free = slices.DeleteFunc(slices.Clone(routed.Free), func(event *Event) bool { return joined[holdOf[event.Seq]] })
		if before-len(routed.Free) == len(holdOf) {
			break
		}
	}
	return routed, nil
}

// findHolds returns, by seq, the hold of each free event that must wait. It also sets routed.HeldPartitions.
func (l *Lease) findHolds(ctx context.Context, from Stage, routed *Routed, partitioner Partitioner) (map[int64]int64, error) {
	topics, err := l.holdsOfTopics(ctx, from, routed)
	if err != nil {
		return nil, err
	}
	holdOf, byKey := map[int64]int64{}, map[string][]*Event{}
	for _, event := range routed.Free {
		holds := topics[event.Topic]
		if hold := holds.widest(event.Key, partitioner); hold != 0 {
			holdOf[event.Seq] = hold
		} else if holds.anyKey && event.Key != nil {
			byKey[event.Topic] = append(byKey[event.Topic], event)
		}
	}
	if len(byKey) == 0 {
		return holdOf, nil
	}
	return holdOf, l.findKeyHolds(ctx, byKey, holdOf)
}

func (h *topicHolds) widest(key []byte, partitioner Partitioner) int64 {
	if h.own != 0 || key == nil {
		return h.own
	}
	for _, count := range h.counts {
		if hold := h.partitions[[2]int32{count, partitioner(key, count)}]; hold != 0 {
			return hold
		}
	}
	return 0
}

func (l *Lease) holdsOfTopics(ctx context.Context, from Stage, routed *Routed) (map[string]*topicHolds, error) {
	topics := map[string]*topicHolds{}
	for _, event := range routed.Free {
		if topics[event.Topic] == nil {
			topics[event.Topic] = &topicHolds{partitions: map[[2]int32]int64{}}
		}
	}
	routed.HeldPartitions = map[string][]int32{}
	return topics, l.queryByIndex(ctx, func(batch *pgx.Batch) {
		batch.Queue(l.schema.SQL(selectHoldsOfTopics), slices.Collect(maps.Keys(topics))).Query(func(rows pgx.Rows) error {
			var (
				topic              string
				own                int64
				anyKey             bool
				ids                []int64
				counts, partitions []int32
			)
			_, err := pgx.ForEachRow(rows, []any{&topic, &own, &anyKey, &ids, &counts, &partitions}, func() error {
				holds := topics[topic]
				if holds.anyKey = anyKey && from.Before(Stage{Scope: ScopeKey}); from.Before(Stage{Scope: ScopeTopic}) {
					holds.own = own
				}
				for i, id := range ids {
					if from.Before(Stage{ScopePartition, counts[i]}) {
						holds.counts, holds.partitions[[2]int32{counts[i], partitions[i]}] = append(holds.counts, counts[i]), id
					}
				}
				holds.counts, routed.HeldPartitions[topic] = slices.Compact(holds.counts), slices.Clone(partitions)
				return nil
			})
			return err
		})
	})
}

// findKeyHolds adds to holdOf the events whose key has a hold.
func (l *Lease) findKeyHolds(ctx context.Context, byTopic map[string][]*Event, holdOf map[int64]int64) error {
	return l.queryByIndex(ctx, func(batch *pgx.Batch) {
		for topic, events := range byTopic {
			hashes := make([][]byte, len(events))
			for i, event := range events {
				hashes[i] = keyHash(event.Key)
			}
			batch.Queue(l.schema.SQL(selectKeyHolds), topic, hashes).Query(func(rows pgx.Rows) error {
				var hash []byte
				var hold int64
				byHash := map[string]int64{}
				_, err := pgx.ForEachRow(rows, []any{&hash, &hold}, func() error {
					byHash[string(hash)] = hold
					return nil
				})
				for i, event := range events {
					if hold, waits := byHash[string(hashes[i])]; waits {
						holdOf[event.Seq] = hold
					}
				}
				return err
			})
		}
	})
}

// joinHolds moves events into their holds, and reports which holds were still there to take them.
func (l *Lease) joinHolds(ctx context.Context, from Stage, holdOf map[int64]int64) (joined map[int64]bool, err error) {
	joining := map[int64][]int64{}
	for seq, hold := range holdOf {
		joining[hold] = append(joining[hold], seq)
	}
	joined = make(map[int64]bool, len(joining))
	err = l.fenced(ctx, func(batch *pgx.Batch) {
		for hold, seqs := range joining {
			slices.Sort(seqs)
			batch.Queue(l.schema.SQL(joinHold), from.held(), seqs, hold).QueryRow(func(row pgx.Row) error {
				var exists bool
				err := row.Scan(&exists)
				joined[hold] = exists
				return err
			})
		}
	})
	return joined, err
}
