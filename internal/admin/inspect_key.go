package admin

import (
	"context"

	"github.com/jackc/pgx/v5"

	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// KeyQuery names a Kafka key. An empty Consumer or Tenant matches all. Events have neither, and timers no consumer.
type KeyQuery struct{ Key, Consumer, Tenant string }

// KeyStory is all that waits under one key, on any topic. Receipts and delivery
// records have no key, so it lacks the messages that applied and the events that went out.
type KeyStory struct {
	Key positionstore.NullBytes `json:"key_base64"`
	// Messages are those that are quarantined, postponed or held.
	Messages []Record `json:"messages"`
	// Events are those that are pending or held.
	Events []Event `json:"events"`
	Timers []Timer `json:"timers"`
	// Truncated says that one of the lists stops at [StoryLimit].
	Truncated bool `json:"truncated,omitzero"`
}

// InspectKey reads whole tables, since none is indexed by key.
func (a *Admin) InspectKey(ctx context.Context, query KeyQuery) (KeyStory, error) {
	if query.Key == "" {
		return KeyStory{}, invalidf("the key is empty")
	}
	s := KeyStory{Key: []byte(query.Key)}
	// One snapshot, or a timer that fires between two of the reads would be in neither.
	err := pgx.BeginTxFunc(ctx, a.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) (err error) {
		for r, err := range a.positions.Records(ctx, tx, RecordFilter{Key: query.Key, Consumer: query.Consumer, Tenant: query.Tenant}, 0) {
			if err != nil {
				return err
			}
			if s.Messages = append(s.Messages, r); len(s.Messages) > StoryLimit {
				break
			}
		}
		if s.Events, err = a.outbox.WaitingWithKey(ctx, tx, s.Key, StoryLimit+1); err != nil {
			return err
		}
		s.Timers, err = a.timers.List(ctx, tx, TimerFilter{Key: query.Key, Tenant: query.Tenant}, StoryLimit+1)
		return err
	})
	s.Truncated = max(len(s.Messages), len(s.Events), len(s.Timers)) > StoryLimit
	s.Messages, s.Events, s.Timers = withinStoryLimit(s.Messages), withinStoryLimit(s.Events), withinStoryLimit(s.Timers)
	return s, err
}

func withinStoryLimit[T any](list []T) []T { return list[:min(len(list), StoryLimit)] }
