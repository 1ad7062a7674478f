package location

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
)

// comparison is one attempt to confirm that the database is the sender's, and is whole.
type comparison struct {
	*Monitor
	kafka    Kafka
	standing locationstore.Standing
	// remembered is this process's last beat. A process that has one was led to
	// this database by the address that led to the original, so it is on no stray clone.
	remembered int64
	// stored has this sender's row first.
	stored []locationstore.Heartbeat
	// inKafka is the highest count that Kafka has shown for each group.
	inKafka map[string]int64
}

func (m *Monitor) confirm(ctx context.Context, kafka Kafka) (err error) {
	c := comparison{Monitor: m, kafka: kafka, inKafka: map[string]int64{}}
	if c.standing, err = m.announce(ctx); err != nil {
		return err
	}
	if last := m.Last(); last.Installation == c.standing.ID {
		c.remembered = last.Beat
	} else {
		m.last.Store(&Heartbeat{Installation: c.standing.ID})
	}
	if err := c.readStored(ctx); err != nil {
		return err
	}
	if c.own().Confirmed && c.remembered > 0 && c.own().Beat >= c.remembered {
		m.confirmedOn = c.standing.Server
		return nil
	}
	if err := c.letOriginalBeat(ctx); err != nil {
		return err
	}
	if err := c.readCounts(ctx); err != nil {
		return err
	}
	if i := slices.IndexFunc(c.stored, c.isBehind); i >= 0 {
		if err := c.explainLoss(ctx, c.stored[i]); err != nil {
			return err
		}
	}
	if !c.own().Confirmed && kafka.Check != nil {
		if err := kafka.Check(ctx); err != nil {
			return err
		}
	}
	if err := m.store.Confirm(ctx, m.sender, c.standing.Server); err != nil {
		return err
	}
	m.confirmedOn = c.standing.Server
	return nil
}

func (c *comparison) readStored(ctx context.Context) error {
	stored, err := c.store.Heartbeats(ctx, c.sender)
	if err == nil {
		c.stored = stored
	}
	return err
}

func (c *comparison) own() locationstore.Heartbeat { return c.stored[0] }

// reached is the highest count that a sender is known to have made.
func (c *comparison) reached(h locationstore.Heartbeat) int64 {
	if h.Name == c.sender {
		return max(c.inKafka[h.Group], c.remembered)
	}
	return c.inKafka[h.Group]
}

func (c *comparison) isBehind(h locationstore.Heartbeat) bool { return c.reached(h) > h.Beat }

// mayBeClone is true on a server that no process of the sender has worked on.
func (c *comparison) mayBeClone() bool { return !c.own().Confirmed && c.remembered == 0 }

// letOriginalBeat waits until an original that is still running would have left this database behind.
func (c *comparison) letOriginalBeat(ctx context.Context) error {
	beatElsewhere := func(h locationstore.Heartbeat) bool { return h.Beat > 0 && !h.Confirmed && h.Age < freshFor }
	// The limit is for a clone whose clock is behind its original's.
	for limit := time.Now().Add(freshFor); c.mayBeClone() && slices.ContainsFunc(c.stored, beatElsewhere) && time.Until(limit) > 0; {
		if err := outage.Sleep(ctx, lookEvery); err != nil {
			return err
		}
		if err := c.readStored(ctx); err != nil {
			return err
		}
	}
	return nil
}

// readCounts reads Kafka first. The other way round, a beat in between would look like one that the database had lost.
// On what may be a clone it reads the other senders' counts too, since the original's own such sender may be stopped.
func (c *comparison) readCounts(ctx context.Context) error {
	senders := slices.DeleteFunc(slices.Clone(c.stored), func(h locationstore.Heartbeat) bool {
		return h.Name != c.sender && (h.Confirmed || !c.mayBeClone())
	})
	metadata := make([][]string, len(senders))
	var reading errgroup.Group
	for i, h := range senders {
		reading.Go(func() (err error) {
			metadata[i], err = c.readMetadata(ctx, h)
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return err
	}
	for i, h := range senders {
		for _, text := range metadata[i] {
			switch heartbeat, _ := ParseHeartbeat(text); heartbeat.Installation {
			case uuid.Nil:
			case c.standing.ID:
				c.inKafka[h.Group] = max(c.inKafka[h.Group], heartbeat.Beat)
			case c.standing.OriginalID:
				if h.Name == c.sender {
					return fmt.Errorf("%s cannot be used: %w; choose another", c.sender, ErrOriginalsGroup)
				}
			}
		}
	}
	return c.readStored(ctx)
}

// readMetadata fails only where the count is needed to be safe. Elsewhere, a group's
// coordinator that is down must not stop a relay that is known to be in the right place.
func (c *comparison) readMetadata(ctx context.Context, h locationstore.Heartbeat) ([]string, error) {
	required := c.isBehind(h) && c.remembered == 0 || h.Name == c.sender && c.mayBeClone() && h.InKafka != nil && *h.InKafka
	limit := optionalRead
	switch {
	case required:
		limit = pg.Timeout
	case c.mayBeClone() && h.Beat > 0 && (h.InKafka == nil || *h.InKafka):
		limit = doubtfulRead
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	metadata, err := c.kafka.Read(ctx, h.Group)
	if err != nil && required {
		return nil, fmt.Errorf("read the heartbeats of %s from Kafka: %w", h.Name, err)
	}
	return metadata, nil
}

// explainLoss watches Kafka's counts, to tell a restored database from a copy of one that is still running.
func (c *comparison) explainLoss(ctx context.Context, first locationstore.Heartbeat) error {
	why := fmt.Sprintf("the database went back in time: %s had made %d heartbeats, and it has %d", first.Name, c.reached(first), first.Beat)
	// If this server once had the lost heartbeats, it has gone back without a restart, as a virtual machine can.
	wasWhole := c.confirmedOn == c.standing.Server || c.remembered == 0 && first.Confirmed
	paused, err := c.store.SuspectLoss(ctx, why, !wasWhole)
	if err != nil {
		return err
	}
	// A count that is no higher than this process's own memory needs no other database to explain it.
	unexplained := func(h locationstore.Heartbeat) bool { return c.inKafka[h.Group] > max(h.Beat, c.remembered) }
	rises := map[string]int{}
	for until := time.Now().Add(watchFor); slices.ContainsFunc(c.stored, unexplained) && time.Until(until) > 0; {
		before := maps.Clone(c.inKafka)
		if err := outage.Sleep(ctx, lookEvery); err != nil {
			return err
		}
		if err := c.readCounts(ctx); err != nil {
			return err
		}
		for _, h := range c.stored {
			if c.inKafka[h.Group] > before[h.Group] && unexplained(h) {
				rises[h.Group]++
			}
			if rises[h.Group] == 2 {
				return c.markCopy(ctx, h.Name+" is at work on another database with this installation's ID")
			}
		}
	}
	if paused {
		c.logger.Warn(why + ". Effects are paused until: " + c.schema.Command("effect resume"))
	} else {
		c.logger.Info(why + ". Effects have already been resumed after this restore")
	}
	for _, h := range c.stored {
		if c.isBehind(h) {
			if err := c.store.RecordLoss(ctx, h.Name, c.reached(h), why); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *comparison) markCopy(ctx context.Context, cause string) error {
	if err := c.store.MarkCopy(ctx, c.standing.Server, cause); err != nil {
		return err
	}
	return CopyError(c.schema, cause)
}
