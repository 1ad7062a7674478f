package consumer

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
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

// siblingWait is the wait before a second try after [ErrNewName]. A program may
// make each consumer in a goroutine of its own, so the one with the other name
// may be about to become a sibling.
const siblingWait = time.Second

// registration is the consumer's name, as it is presented to the database and accepted by it.
type registration struct {
	config *Config
	names  *namestore.Store
	// nameDefaulted says that Config.Name was left empty.
	nameDefaulted bool
	local         *localConsumer
	// acceptedFirstName is nil until the database has accepted the consumer.
	acceptedFirstName atomic.Pointer[string]
}

// firstName is the consumer's name before any rename. Event IDs, effect keys and offset metadata derive from it.
func (r *registration) firstName() string {
	if name := r.acceptedFirstName.Load(); name != nil {
		return *name
	}
	return r.config.Name
}

func (r *registration) member(firstName string) namestore.Member {
	return namestore.Member{
		Name: r.config.Name, Group: r.config.Group, Topics: r.config.Topics, First: firstName,
		Defaulted: r.nameDefaulted, Siblings: r.local.knownSiblings(),
	}
}

// awaitRegistration comes before the group is joined, so that a refused
// consumer causes no rebalance. It waits out outages.
func (s *session) awaitRegistration(ctx context.Context, topics map[string]topicInfo, first bool) (refusal error) {
	err := s.consumer.workOutage.Waiter().Until(ctx, func() error {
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
func (s *session) register(ctx context.Context, topics map[string]topicInfo) error {
	pool, registration := s.consumer.pool, s.consumer.registration
	if err := s.consumer.location.CheckLocation(ctx); err != nil {
		return err
	}
	var name namestore.Name
	err := pg.Bounded(ctx, pool, pg.Timeout, func(ctx context.Context) (err error) {
		name, err = registration.names.Read(ctx, pool, s.config.Name)
		return err
	})
	if err != nil {
		return err
	}
	member := registration.member(name.First)
	if known := registration.acceptedFirstName.Load(); known != nil {
		member.First = *known
	}
	offsets, err := s.cluster.groupOffsets(ctx, s.config.Group, s.config.Topics)
	if err != nil {
		return err
	}
	offsets.Each(func(offset kadm.OffsetResponse) {
		if _, digest, ok := parseMetadata(offset.Metadata); ok {
			member.Digests = append(member.Digests, digest)
		}
	})
	var starts []positionstore.Position
	for topic, info := range topics {
		if !slices.Contains(name.Topics, topic) {
			positions, err := s.startPositions(ctx, topic, info, offsets, identity.DigestOf(member.First))
			if err != nil {
				return err
			}
			starts = append(starts, positions...)
		}
	}
	err = txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error {
		newTopics, err := registration.names.Register(ctx, tx, member)
		if err != nil {
			return err
		}
		// Of two members that start at once, the first to register decides.
		return s.consumer.positions.Create(ctx, tx, slices.DeleteFunc(starts, func(p positionstore.Position) bool { return !slices.Contains(newTopics, p.Topic) })...)
	})
	if err != nil {
		return err
	}
	registration.acceptedFirstName.Store(&member.First)
	s.checkpoints.formerGroups = slices.DeleteFunc(name.LastGroups, func(group string) bool { return group == s.config.Group })
	return nil
}
