package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

// [Consumer.Run] fails with one of these rather than apply messages a second
// time under another name. The error's text gives the ways on.
var (
	// ErrNewName means that [Config.Name] was left to default to a group that is
	// new, while another name has consumed one of the topics in this schema.
	ErrNewName = namestore.ErrNewName
	// ErrGroupBound means that [Config.Group] works under another name.
	ErrGroupBound = namestore.ErrGroupBound
	// ErrRenamed means that an operator has given this consumer another name.
	ErrRenamed = namestore.ErrRenamed
)

// siblingWait is how long a refused new name waits for the other name to be
// made too, since a program may start each consumer in a goroutine of its own.
const siblingWait = time.Second

// firstName is the name that event IDs, effect keys and offset metadata derive from.
func (c *Consumer) firstName() string {
	if name := c.registeredAs.Load(); name != nil {
		return *name
	}
	return c.config.Name
}

func (c *Consumer) member(firstName string) namestore.Member {
	return namestore.Member{
		Name: c.config.Name, Group: c.config.Group, Topics: c.config.Topics, First: firstName,
		Defaulted: c.nameDefaulted, Siblings: c.presence.knownSiblings(),
	}
}

// awaitRegistration comes before the group is joined, so that a refused
// consumer disturbs nobody. It waits out outages.
func (s *session) awaitRegistration(ctx context.Context, topics map[string]topicShape, first bool) (refusal error) {
	err := s.workOutage.Waiter().Until(ctx, func() error {
		err := s.register(ctx, topics)
		if errors.Is(err, ErrNewName) && outage.Sleep(ctx, siblingWait) == nil {
			err = s.register(ctx, topics)
		}
		if namestore.Refused(err) || first && pg.Code(err) == "42501" { // a missing grant
			refusal = err
			return nil
		}
		return err
	})
	return errors.Join(err, refusal)
}

// register stores the name, its group and its first positions together, or nothing.
func (s *session) register(ctx context.Context, topics map[string]topicShape) error {
	var name namestore.Name
	err := pg.Bounded(ctx, s.pool, pg.Timeout, func(ctx context.Context) (err error) {
		name, err = s.names.Read(ctx, s.pool, s.config.Name)
		return err
	})
	if err != nil {
		return err
	}
	member := s.member(name.First)
	if known := s.registeredAs.Load(); known != nil {
		member.First = *known
	}
	offsets, err := s.groupOffsets(ctx, s.config.Group)
	if err != nil {
		return err
	}
	offsets.Each(func(offset kadm.OffsetResponse) {
		if _, digest, ok := parseMark(offset.At, offset.Metadata); ok {
			member.Digests = append(member.Digests, digest)
		}
	})
	var starts []positionstore.Position
	for topic, shape := range topics {
		if !slices.Contains(name.Topics, topic) {
			positions, err := s.startPositions(ctx, topic, shape, offsets, identity.DigestOf(member.First))
			if err != nil {
				return err
			}
			starts = append(starts, positions...)
		}
	}
	err = txn.RunInternal(ctx, s.pool, func(ctx context.Context, tx pgx.Tx) error {
		newTopics, err := s.names.Register(ctx, tx, member)
		if err != nil {
			return err
		}
		// Of two members that start at once, the first to register decides.
		return s.partitions.Create(ctx, tx, slices.DeleteFunc(starts, func(p positionstore.Position) bool { return !slices.Contains(newTopics, p.Topic) })...)
	})
	if err != nil {
		return err
	}
	s.registeredAs.Store(&member.First)
	s.formerGroups = slices.DeleteFunc(name.LastGroups, func(group string) bool { return group == s.config.Group })
	return nil
}
